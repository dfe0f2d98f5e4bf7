//! The lists in `tests/compat/surface`, of what users type and query. They may only grow.
//!
//! Today's programs must offer every line, and every name that the release offers must have a line.
//! So a break cannot be hidden by deleting one.

mod commands;
mod configuration;
mod prometheus;
mod python;

use std::collections::BTreeSet;
use std::fs;

use emberwire_e2e::root;

type Lines = BTreeSet<String>;

/// Checks one list against `released`, all that the release offers, and with `is_offered` today.
#[track_caller]
fn check(list: &str, released: &Lines, is_offered: impl Fn(&str) -> bool) {
    let path = format!("tests/compat/surface/{list}");
    let text = fs::read_to_string(root().join(&path)).unwrap();
    let listed: Vec<_> =
        text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    assert!(!released.is_empty(), "nothing for {path} was found in the release");

    let unlisted = released.iter().map(String::as_str).filter(|line| !listed.contains(line));
    let unlisted = Vec::from_iter(unlisted).join("\n");
    assert!(unlisted.is_empty(), "the release offers these, and {path} lacks them:\n{unlisted}\n");
    let broken = Vec::from_iter(listed.into_iter().filter(|line| !is_offered(line))).join("\n");
    assert!(broken.is_empty(), "{path} promises these, and they are not offered:\n{broken}\n");
}
