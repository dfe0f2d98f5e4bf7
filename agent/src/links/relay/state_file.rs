//! A node's checkpoint in a file of its own, for a box that has a state directory but no spool.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use emberwire_host::{Directory, Disk, checksum};

const NAME: &str = "checkpoint";
/// This is more than the largest checkpoint takes.
const MAX_LEN: usize = 32 << 20;

pub struct StateFile {
    directory: Directory,
    path: PathBuf,
}

impl StateFile {
    /// Takes the node's directory, and creates it if need be.
    pub fn open(directory: &Path) -> Result<Self> {
        let path = directory.join(NAME);
        let directory = Directory::claim(directory)
            .with_context(|| format!("cannot use {}", directory.display()))?;
        Ok(Self { directory, path })
    }

    /// The checkpoint, or nothing if none was saved.
    pub fn load(&self) -> Result<Vec<u8>> {
        let path = self.path.display();
        let bytes = match self.directory.read(NAME, 0, MAX_LEN) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.with_context(|| format!("cannot read {path}"))?,
        };
        checksum::verify(&bytes).map(Vec::from).with_context(|| format!("{path} is damaged"))
    }

    /// Replaces the checkpoint, and waits until the disk has it.
    pub fn save(&mut self, mut checkpoint: Vec<u8>) -> Result<()> {
        checksum::append(&mut checkpoint);
        let saved = self.directory.replace(NAME, &checkpoint);
        saved.with_context(|| format!("cannot write {}", self.path.display()))
    }
}
