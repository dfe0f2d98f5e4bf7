//! Gathers the licence texts of the crates in a program, which must travel with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell;

const FILE_NAMES: [&str; 4] = ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"];

/// A list of the outside crates that `packages` link on `target`, and then each text once.
pub(super) fn of(packages: &[&str], target: &str) -> Result<String> {
    let mut tree = emberwire_e2e::cargo();
    tree.args(["tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none", "--no-dedupe"]);
    tree.args(["--target", target]).args(packages.iter().map(|name| format!("--package={name}")));
    let tree = String::from_utf8(shell::read(&mut tree)?)?;
    let linked: BTreeSet<_> = tree.lines().collect();

    let mut list = String::from("The programs contain these crates, with source at crates.io.\n\n");
    let mut texts: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for package in shell::cargo_packages(&["--filter-platform", target])? {
        let field = |name: &str| package.get(name).and_then(Value::as_str).unwrap_or_default();
        let title = format!("{} v{}", field("name"), field("version"));
        // Our own crates are listed with their paths, so they do not match.
        if !linked.contains(&*title) {
            continue;
        }
        list += &format!("{title}: {}\n", field("license"));
        let folder = Path::new(field("manifest_path")).parent().context("no manifest")?;
        for file in folder.read_dir()? {
            let file = file?;
            let name = file.file_name().to_string_lossy().to_uppercase();
            if FILE_NAMES.iter().any(|start| name.starts_with(start)) && file.path().is_file() {
                let text = String::from_utf8_lossy(&fs::read(file.path())?).trim().to_owned();
                texts.entry(text).or_default().insert(title.clone());
            }
        }
    }
    for (text, users) in texts {
        list += &format!("\n==== {}\n\n{text}\n", Vec::from_iter(users).join(", "));
    }
    Ok(list)
}
