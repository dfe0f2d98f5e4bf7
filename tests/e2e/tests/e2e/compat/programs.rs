//! The two sets of programs that the gates compare.

use std::path::PathBuf;
use std::process::Command;

use emberwire_e2e::{released, root};

use crate::host::Folder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Released,
    Current,
}

impl Version {
    /// A program with its arguments, separated by spaces, which runs in `folder`.
    pub fn command(self, folder: &Folder, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = match (self, words.next()) {
            (Self::Released, Some("emberwire")) => released::emberwire(),
            (Self::Released, Some("emberwire-agent")) => released::agent(),
            (Self::Current, Some("emberwire")) => emberwire_e2e::emberwire(),
            (Self::Current, Some("emberwire-agent")) => emberwire_e2e::agent(),
            _ => panic!("`{line}` starts with neither program"),
        };
        command.current_dir(folder.path("")).args(words);
        command
    }

    /// The top folder of this version's source.
    pub fn source(self) -> PathBuf {
        match self {
            Self::Released => released::source(),
            Self::Current => root().into(),
        }
    }
}
