//! Files in memory, and the damage that a fuzzer does to them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};

use arbitrary::Arbitrary;
use emberwire_io::{Disk, append_frame};

use crate::{Splice, forge};

type Files = BTreeMap<String, Vec<u8>>;

/// A directory in memory. Its clones share its files.
#[derive(Clone, Debug, Default)]
pub struct Folder(Arc<Mutex<Files>>);

impl Folder {
    /// A copy of the files, with damage.
    pub fn damaged(&self, damage: &[Damage<'_>]) -> Self {
        let mut files = self.files().clone();
        damage.iter().take(8).for_each(|damage| damage.apply(&mut files));
        Self(Arc::new(Mutex::new(files)))
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().expect("a panic ends the fuzzer")
    }
}

impl Disk for Folder {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        Ok(self.files().iter().map(|(name, bytes)| (name.clone(), bytes.len() as u64)).collect())
    }

    fn read(&self, name: &str, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let files = self.files();
        let rest =
            files.get(name).ok_or(ErrorKind::NotFound)?.get(offset as usize..).unwrap_or_default();
        Ok(rest[..len.min(rest.len())].into())
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.files().entry(name.into()).or_default().extend(bytes);
        Ok(())
    }

    fn sync(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn replace(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.files().insert(name.into(), bytes.into());
        Ok(())
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.files().remove(name).map(drop).ok_or(ErrorKind::NotFound.into())
    }
}

/// Something that happens to one file.
#[derive(Arbitrary, Debug)]
pub struct Damage<'a> {
    file: u8,
    harm: Harm<'a>,
}

#[derive(Arbitrary, Debug)]
enum Harm<'a> {
    Overwrite(Splice<'a>),
    Truncate(u16),
    Remove,
    Rename {
        at: u8,
        digit: u8,
    },
    /// Changes one of its COBS frames behind a valid check.
    ForgeFrame(u8, Splice<'a>),
    /// Changes a file that has one check at its end.
    ForgeFile(Splice<'a>),
}

impl Damage<'_> {
    /// Whether a failing disk can do this. What no check can tell must only not crash its reader.
    pub fn is_accident(&self) -> bool {
        matches!(self.harm, Harm::Overwrite(_) | Harm::Truncate(_) | Harm::Remove)
    }

    fn apply(&self, files: &mut Files) {
        let name = files.keys().cycle().nth(self.file.into()).cloned();
        let Some((mut name, mut bytes)) = name.and_then(|name| files.remove_entry(&name)) else {
            return;
        };
        match &self.harm {
            Harm::Overwrite(splice) => splice.apply(&mut bytes),
            Harm::Truncate(len) => bytes.truncate(usize::from(*len) % (bytes.len() + 1)),
            Harm::Remove => return,
            Harm::Rename { at, digit } => {
                let at = usize::from(*at) % name.len();
                name.replace_range(at..=at, &format!("{:x}", digit % 16));
            }
            Harm::ForgeFrame(index, splice) => {
                let mut frames: Vec<_> =
                    bytes.split_inclusive(|&byte| byte == 0).map(Vec::from).collect();
                let index = usize::from(*index) % frames.len().max(1);
                if let Some(coded) = frames.get_mut(index)
                    && let Ok(len) = cobs::decode_in_place(coded)
                {
                    let frame = forge(&std::mem::take(coded)[..len], [splice]);
                    append_frame(coded, &frame);
                }
                bytes = frames.concat();
            }
            Harm::ForgeFile(splice) => bytes = forge(&bytes, [splice]),
        }
        files.insert(name, bytes);
    }
}
