//! The kernel's view of the devices, under `/sys` or another root.

mod card;
mod thermal;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use emberwire_schema::Absence;

pub use self::card::Card;

/// Where sysfs is mounted.
#[derive(Clone, Debug)]
pub struct Sysfs {
    root: PathBuf,
}

impl Sysfs {
    /// `/sys`, which need not exist, or the folder that the user named, which must.
    pub fn open(root: Option<&Path>) -> Result<Self> {
        let Some(root) = root else { return Ok(Self { root: "/sys".into() }) };
        ensure!(root.is_dir(), "the sysfs root `{}` is not a folder", root.display());
        Ok(Self { root: root.into() })
    }

    /// The entries of `class/CLASS` whose names start with `prefix`.
    fn class(&self, class: &str, prefix: &str) -> Vec<PathBuf> {
        entries(&self.root.join("class").join(class), prefix)
    }
}

/// The entries of `folder` whose names start with `prefix`, in order.
fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A file's one line.
fn word(path: &Path) -> Option<String> {
    fs::read_to_string(path).ok().map(|text| text.trim().to_owned())
}

/// A file's number, or why it cannot be read. `None` if there is no such file.
fn number(path: &Path) -> Option<Result<i64, Absence>> {
    Some(match fs::read_to_string(path) {
        Ok(text) => text.trim().parse().map_err(|_| Absence::DriverError),
        Err(error) => Err(match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => return None,
            ErrorKind::PermissionDenied => Absence::NoPermission,
            _ => Absence::DriverError,
        }),
    })
}

/// The highest of the numbers that could be read, or else why the first could not.
fn highest(numbers: impl Iterator<Item = Result<i64, Absence>>) -> Option<Result<i64, Absence>> {
    numbers.reduce(|best, next| match (best, next) {
        (Ok(best), Ok(next)) => Ok(best.max(next)),
        (Err(_), Ok(_)) => next,
        (_, Err(_)) => best,
    })
}
