//! The table of modules in `docs/architecture.md` is true.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => fs::read_to_string(path).unwrap(),
        Err(_) => String::new(),
    }
}

#[test]
fn a_module_uses_only_those_below_it() {
    let manual = include_str!("../docs/architecture.md").lines().skip_while(|line| !line.starts_with("| Module"));
    let rows = manual.take_while(|line| line.starts_with('|')).map(|line| line.split('|').nth(1).unwrap());
    let depths: BTreeMap<&str, usize> = rows
        .enumerate()
        .flat_map(|(depth, row)| row.split('`').skip(1).step_by(2).map(move |name| (name, depth)))
        .collect();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let depth = depths.get(module).unwrap_or_else(|| panic!("the table lacks {module}"));
        for rest in sources(&path).split("crate::").skip(1) {
            let used = rest.split(|letter: char| !letter.is_ascii_lowercase()).next().unwrap();
            let mut used =
                if used.is_empty() { rest.split(';').next().unwrap() } else { used }.split(['{', ',', '}', ' ']);
            let above = used.find(|&used| used != module && depths.get(used).is_some_and(|other| other <= depth));
            assert_eq!(above, None, "{module} uses a module that is not below it");
        }
    }
}
