//! Reading the key file again when it changes, so that denying and rotating need no restart.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use emberwire_host::Keys;

use super::report::Report;
use crate::console::say;

/// The metadata that differs after a file has been edited or replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed_seconds: i64,
    changed_nanos: i64,
}

pub(super) struct KeyFile {
    path: Option<PathBuf>,
    stamp: Option<Stamp>,
    hangup: Arc<AtomicBool>,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok()?;
    Some(Stamp {
        inode: file.ino(),
        size: file.size(),
        changed_seconds: file.ctime(),
        changed_nanos: file.ctime_nsec(),
    })
}

impl KeyFile {
    /// Reads the file, if there is one. From now on SIGHUP does not end the process.
    pub fn open(path: Option<&Path>) -> Result<(Self, Option<Keys>)> {
        let file = Self {
            path: path.map(Into::into),
            stamp: path.and_then(stamp),
            hangup: Arc::default(),
        };
        signal_hook::flag::register(signal_hook::consts::SIGHUP, file.hangup.clone())?;
        let Some(path) = path else { return Ok((file, None)) };
        let keys = Keys::load(path)?;
        say!("read {}: {keys}", path.display());
        if path.metadata().is_ok_and(|file| file.mode() & 0o004 != 0) {
            say!("anyone on this machine can read {}; give it mode 600", path.display());
        }
        Ok((file, Some(keys)))
    }

    /// The new keys, if the file has changed or SIGHUP has come, and the file is valid.
    pub fn reload(&mut self, report: &mut Report) -> Option<Keys> {
        let path = self.path.as_deref()?;
        let (asked, now) = (self.hangup.swap(false, Ordering::Relaxed), stamp(path));
        if std::mem::replace(&mut self.stamp, now) == now && !asked {
            return None;
        }
        let keys = Keys::load(path);
        report.keys(&match &keys {
            Ok(keys) => format!("read {} again: {keys}", path.display()),
            Err(error) => format!("{error}; the keys from before stay in force"),
        });
        keys.ok()
    }
}
