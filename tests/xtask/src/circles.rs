//! Checks that no two source files import each other, directly or in a longer circle.
//!
//! A circle is allowed if it holds a module and otherwise only what is nested in that module.

mod modules;
mod names;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use emberwire_e2e::root;

use self::modules::{ModuleId, Modules};

/// For the module of each file, the files that it imports from, with one imported name of each.
type Imports = BTreeMap<ModuleId, BTreeMap<ModuleId, String>>;

/// Each file imports the name beside it from the next, and the last from the first.
type Circle = Vec<(PathBuf, String)>;

pub fn check() -> Result<()> {
    let circles = find(root())?;
    for circle in &circles {
        eprintln!("These files import each other:");
        for (file, name) in circle {
            eprintln!("  {} imports {name}", file.strip_prefix(root())?.display());
        }
    }
    ensure!(circles.is_empty(), "import circles: {}", circles.len());
    Ok(())
}

/// The forbidden circles in all the crates under `folder`.
fn find(folder: &Path) -> Result<Vec<Circle>> {
    let modules = Modules::read(folder)?;
    let imports = imports(&modules);
    let mut circles = Vec::new();
    let mut reported = BTreeSet::new();
    // A forbidden circle lacks the innermost module around all its files, so at some point it
    // crosses from one child of that module to another.
    for (&from, targets) in &imports {
        for &to in targets.keys() {
            let around = modules.ancestors(from).find(|&outer| modules.is_within(to, outer));
            let Some(around) = around.filter(|&around| around != from && around != to) else {
                continue;
            };
            let is_inside = |module| module != around && modules.is_within(module, around);
            if !reported.contains(&(from, to))
                && let Some(files) = shortest_path(&imports, to, from, is_inside)
            {
                let steps = files.iter().copied().zip(files.iter().copied().cycle().skip(1));
                reported.extend(steps.clone());
                let describe =
                    |(file, next)| (modules[file].file.clone(), imports[&file][&next].clone());
                circles.push(steps.map(describe).collect());
            }
        }
    }
    Ok(circles)
}

fn imports(modules: &Modules) -> Imports {
    let mut imports = Imports::new();
    for module in modules.ids() {
        let importer = modules.file_module(module);
        for path in &modules[module].names.mentioned {
            for definer in modules.definers(module, path) {
                let definer = modules.file_module(definer);
                if definer != importer {
                    imports.entry(importer).or_default().entry(definer).or_insert(path.join("::"));
                }
            }
        }
    }
    imports
}

/// The fewest imports that lead from `start` to `end` through `allowed` files, with both ends.
fn shortest_path(
    imports: &Imports,
    start: ModuleId,
    end: ModuleId,
    allowed: impl Fn(ModuleId) -> bool,
) -> Option<Vec<ModuleId>> {
    let mut seen = BTreeSet::from([start]);
    let mut paths = VecDeque::from([vec![start]]);
    while let Some(path) = paths.pop_front() {
        let last = *path.last()?;
        if last == end {
            return Some(path);
        }
        for &next in imports.get(&last).into_iter().flat_map(BTreeMap::keys) {
            if allowed(next) && seen.insert(next) {
                paths.push_back([&path[..], &[next]].concat());
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Each circle as its files, sorted and separated by spaces.
    fn circles_under(folder: &Path) -> Vec<String> {
        let describe = |circle: Circle| {
            let files = circle.iter().map(|(file, _)| file.strip_prefix(folder).unwrap());
            let files: BTreeSet<_> = files.map(|file| file.to_str().unwrap()).collect();
            Vec::from_iter(files).join(" ")
        };
        find(folder).unwrap().into_iter().map(describe).collect()
    }

    fn circles(files: &[(&str, &str)]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        circles_under(folder.path())
    }

    #[test]
    fn every_way_of_naming_an_item_closes_a_circle() {
        for mention in [
            "use crate::a::A;",
            "use super::{a::{self, A as Other}};",
            "use crate::a::*;",
            "use crate::Exported;",
            "use crate::Globbed;",
            "use crate::a; fn f(_: a::A) {}",
            "fn f() { use crate::a::A; }",
            "fn f() { crate::a::A::new(); }",
            "fn f() { println!(\"{:?}\", (1, super::a::A)); }",
            "mod tests { use super::super::a::A; }",
        ] {
            let found = circles(&[
                ("lib.rs", "mod a; mod b; pub use a::A as Exported; pub use a::*;"),
                ("a.rs", "use crate::b::B; pub struct A; pub struct Globbed;"),
                ("b.rs", &format!("pub struct B; {mention}")),
            ]);
            assert_eq!(found, ["a.rs b.rs"], "{mention}");
        }
    }

    #[test]
    fn a_module_and_its_children_may_import_each_other() {
        let found = circles(&[
            ("main.rs", "mod a;"),
            ("a/mod.rs", "mod x; mod y; use x::X; pub struct A;"),
            ("a/x.rs", "use super::y::Y; pub struct X;"),
            ("a/y.rs", "use super::A; pub struct Y;"),
        ]);
        assert_eq!(found, [""; 0]);
    }

    #[test]
    fn a_longer_circle_may_not_pass_through_another_modules_child() {
        let found = circles(&[
            ("lib.rs", "mod a; mod b;"),
            ("a.rs", "mod x; use x::X; pub struct A;"),
            ("a/x.rs", "use crate::b::B; pub struct X;"),
            ("b.rs", "use crate::a::A; pub struct B;"),
        ]);
        assert_eq!(found, ["a.rs a/x.rs b.rs"]);
    }

    #[test]
    fn a_reexported_name_is_imported_from_the_file_that_defines_it() {
        let found = circles(&[
            ("lib.rs", "mod a; mod b;"),
            ("a.rs", "mod x; pub use x::X; use crate::b::B;"),
            ("a/x.rs", "pub struct X;"),
            ("b.rs", "use crate::a::X; pub struct B;"),
        ]);
        assert_eq!(found, [""; 0]);
    }

    #[test]
    #[ignore = "needs the first release"]
    fn the_known_circles_of_the_first_release_are_found() {
        let folder = tempfile::tempdir().unwrap();
        emberwire_e2e::released::extract(folder.path());
        let found = circles_under(folder.path());
        for pair in [
            ["agent/src/config.rs", "agent/src/devices/alerts.rs"],
            ["agent/src/cli.rs", "agent/src/run.rs"],
            ["host-tools/src/cli.rs", "host-tools/src/collect.rs"],
            ["agent/tvm/src/abi.rs", "agent/tvm/src/callback.rs"],
            ["core/src/receive/fragments.rs", "core/src/receive/repair.rs"],
            ["core/src/sample/channel.rs", "core/src/sample/keyframe.rs"],
        ] {
            let has_both = |circle: &String| pair.iter().all(|file| circle.contains(file));
            assert!(found.iter().any(has_both), "{pair:?} is not among {found:#?}");
        }
    }
}
