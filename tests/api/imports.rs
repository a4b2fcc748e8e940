//! The crate's modules, and those of `net`, import each other without a cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::{fs, path::Path, slice::from_ref};

/// Adds the paths of the use tree that `text` starts with to `found`, and returns what follows it.
fn read_tree<'a>(text: &'a str, mut path: Vec<String>, found: &mut Vec<Vec<String>>) -> &'a str {
    let mut text = text.trim_start();
    if text.starts_with('{') {
        while !text.starts_with('}') {
            text = read_tree(&text[1..], path.clone(), found);
            text = &text[text.find([',', '}']).unwrap()..];
        }
        return &text[1..];
    }
    let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    match &text[..text.len() - rest.len()] {
        "" => return rest,
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        name => path.push(name.to_owned()),
    }
    if let Some(rest) = rest.strip_prefix("::") {
        return read_tree(rest, path, found);
    }
    found.push(path);
    rest
}

/// Adds the paths that the file or folder `source` of `module` names to `found`, tests aside.
fn read_module(source: &Path, module: &[String], found: &mut Vec<Vec<String>>) {
    for entry in fs::read_dir(source).into_iter().flatten() {
        let source = entry.unwrap().path();
        match source.file_stem().unwrap().to_str().unwrap() {
            "loom" | "loom_models" | "tests" => {}
            "mod" => read_module(&source, module, found),
            name => read_module(&source, &[module, &[name.into()]].concat(), found),
        }
    }
    let text = fs::read_to_string(source).unwrap_or_default();
    let lines = text.lines().take_while(|&line| line != "mod tests {");
    let code = String::from_iter(lines.filter(|line| !line.trim().starts_with("//")));
    let starts = ["crate::", "super::"].map(|start| code.match_indices(start));
    for (at, _) in starts.into_iter().flatten() {
        if !code[..at].ends_with("::") {
            read_tree(&code[at..], module.to_vec(), found);
        }
    }
}

/// Fails if the modules that `file` declares for `parent` cannot be put in an order.
fn assert_no_cycle(file: &str, parent: &[String]) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let mut reexports = Vec::new();
    for tree in fs::read_to_string(&file).unwrap().split(" use ").skip(1) {
        read_tree(tree, Vec::new(), &mut reexports);
    }
    let mut imports = BTreeMap::new();
    for entry in fs::read_dir(file.parent().unwrap()).unwrap() {
        let source = entry.unwrap().path();
        let name = source.file_stem().unwrap().to_str().unwrap().to_owned();
        let mut paths = Vec::new();
        read_module(&source, &[parent, from_ref(&name)].concat(), &mut paths);
        let mut used = BTreeSet::new();
        for item in paths.iter().filter_map(|p| p.strip_prefix(parent)?.first()) {
            let reexport = reexports.iter().find(|path| path.last() == Some(item));
            used.insert(reexport.map_or(item, |path| &path[0]).clone());
        }
        used.remove(&name);
        imports.insert(name, used);
    }
    assert!(imports.values().any(|used| !used.is_empty()));
    for _ in 0..imports.len() {
        let left = BTreeSet::from_iter(imports.keys().cloned());
        imports.retain(|_, used| !used.is_disjoint(&left));
    }
    assert!(imports.is_empty(), "a cycle is among these: {imports:?}");
}

#[test]
fn no_module_imports_one_that_imports_it() {
    assert_no_cycle("src/lib.rs", &[]);
    assert_no_cycle("src/net/mod.rs", &["net".into()]);
}
