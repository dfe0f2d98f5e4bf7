//! The Python package's names and their parameters.

use emberwire_e2e::{Run, root, tools};

use super::{Lines, check};
use crate::compat::programs::Version::{self, Current, Released};

#[test]
#[ignore = "needs Python and the first release"]
fn every_released_call_is_possible() {
    let current = calls(Current);
    check("python.txt", &calls(Released), |call| current.contains(call));
}

fn calls(version: Version) -> Lines {
    let mut python = tools::python();
    python.env("PYTHONPATH", version.source().join("agent/python/src"));
    python.arg(root().join("tests/compat/surface/python_calls.py"));
    python.run().success().text().lines().map(String::from).collect()
}
