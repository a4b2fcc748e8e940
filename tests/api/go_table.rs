//! `docs/go-api.md` has all of Go's `net`, and names nothing in Rust that does not exist.

use std::collections::BTreeSet;

const PAGE: &str = include_str!("../../docs/go-api.md");
const GO_API: &str = include_str!("../data/api.txt");

fn in_backticks(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

fn rust_paths_in(text: &str) -> impl Iterator<Item = &str> {
    in_backticks(text).filter(|code| code.contains("::"))
}

/// The Go cell and the Rust cell of each row.
fn rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    let rows = PAGE.lines().filter(|line| line.starts_with("| `"));
    rows.map(|row| {
        let cells: Vec<_> = row.split('|').collect();
        (cells[1], cells[2])
    })
}

#[test]
fn each_of_gos_identifiers_is_in_exactly_one_row() {
    let mut unseen: BTreeSet<_> = GO_API
        .lines()
        .map(|line| line.trim_end_matches(" deprecated"))
        .collect();
    assert_eq!(unseen.len(), 369);
    for name in rows().flat_map(|(go, _)| in_backticks(go)) {
        assert!(unseen.remove(name), "{name} is repeated, or is not Go's");
    }
    assert!(unseen.is_empty(), "not in the table: {unseen:?}");
}

#[test]
fn every_row_has_a_counterpart() {
    for (go, rust) in rows() {
        assert_ne!(rust_paths_in(rust).count(), 0, "{go} has no Rust path");
    }
}

#[test]
#[cfg(feature = "dns")]
fn the_rust_paths_on_the_page_are_those_that_are_compiled() {
    let named: BTreeSet<_> = rust_paths_in(PAGE).map(str::to_owned).collect();
    let compiled = crate::rust_paths::compiled();
    let differing: Vec<_> = named.symmetric_difference(&compiled).collect();
    assert!(
        differing.is_empty(),
        "in only one of docs/go-api.md and rust_paths.rs: {differing:#?}"
    );
}
