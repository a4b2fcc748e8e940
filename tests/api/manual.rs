//! The pages of the manual are among the doc tests.

use std::fs;
use std::path::Path;

#[test]
fn every_page_with_rust_in_it_is_a_doc_test() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let tested = include_str!("../../src/manual.rs");
    // Rust that needs other crates is tested by the package in ecosystem/.
    let with_other_crates = ["docs/crates.md", "docs/databases.md"];
    let mut with_rust = 0;
    for folder in [root, &root.join("docs")] {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if with_other_crates.iter().any(|page| path.ends_with(page)) {
                continue;
            }
            if path.extension().is_some_and(|extension| extension == "md")
                && fs::read_to_string(&path).unwrap().contains("```rust")
            {
                let page = path.strip_prefix(root).unwrap().display();
                assert!(
                    tested.contains(&format!("include_str!(\"../{page}\")")),
                    "add {page} to src/manual.rs"
                );
                with_rust += 1;
            }
        }
    }
    assert_ne!(with_rust, 0);
}
