//! Puts the libraries' typed notices and errors into words, with the options that mend them.

use emberwire_host::{Error, Notice};

/// What happened, and what the user can do about it.
pub(crate) fn notice(notice: &Notice) -> String {
    match notice {
        Notice::NoKey { .. } => format!("{notice}; give a --key-file that has one"),
        Notice::NameClash { .. } => {
            format!("{notice}; give each box a name and a spool of its own")
        }
        _ => notice.to_string(),
    }
}

/// Why a source cannot be read, and what the user can do about it.
pub(crate) fn read_error(error: Error) -> anyhow::Error {
    match error {
        Error::Rejected { input, reason } => anyhow::anyhow!("{input}: {}", notice(&reason)),
        other => other.into(),
    }
}
