//! The source against what the docs say of it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

const LAYERS: [&[&str]; 8] = [
    &["model", "shim"],
    &["formats"],
    &["catalog", "policy", "host"],
    &["schedule", "sandbox", "store"],
    &["jobs"],
    &["service"],
    &["mcp", "web"],
    &["cli"],
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

#[test]
fn imports_point_down_the_layers() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let level = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    // `crate::name`, or a name at the first level of a `use crate::{` block as rustfmt lays it out.
    let single = Regex::new(r"crate::(\w+)").unwrap();
    let block = Regex::new(r"(?m)^use crate::\{(?:\n((?:    .*\n)*)|(.*))\};").unwrap();
    let member = Regex::new(r"(?m)(?:^(?:    )?|[\w}], )(\w+)(?:::|,|$)").unwrap();
    let mut imports = 0;
    for module in LAYERS.concat() {
        for path in sources(&source.join(module)) {
            let text = fs::read_to_string(&path).unwrap();
            let blocks =
                block.captures_iter(&text).filter_map(|found| found.get(1).or(found.get(2)));
            let found = single
                .captures_iter(&text)
                .chain(blocks.flat_map(|block| member.captures_iter(block.as_str())));
            for used in found
                .map(|found| found.get(1).unwrap().as_str())
                .filter(|used| level(used).is_some())
            {
                imports += 1;
                let allowed = used == module
                    || level(used) < level(module)
                    || (module, used) == ("web", "mcp");
                assert!(allowed, "{} imports {used}", path.display());
            }
        }
    }
    assert!(imports > 100, "only {imports} imports were recognised");
}

#[test]
fn every_security_promise_names_a_test_that_exists() {
    let tests = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it"));
    let tests: String = tests.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let named = Regex::new(r"(?m)\| `(\w+)` \|$").unwrap();
    let names: Vec<_> = named.captures_iter(include_str!("../../docs/security.md")).collect();
    assert!(names.len() > 30);
    for name in names {
        assert!(tests.contains(&format!("fn {}()", &name[1])), "no test is called {}", &name[1]);
    }
}
