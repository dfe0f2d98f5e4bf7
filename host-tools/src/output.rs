//! Output files that replace an existing one only once they are complete.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use emberwire_host::Keys;

use crate::usage::Usage;

const BUFFER: usize = 128 * 1024;

/// Standard output behind a large buffer.
pub(crate) fn stdout() -> impl Write {
    // Rust's own handle would search everything for line ends, and write twice for each.
    let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    let sink: Box<dyn Write> = match handle {
        Ok(descriptor) => Box::new(File::from(descriptor)),
        Err(_) => Box::new(io::stdout()),
    };
    BufWriter::with_capacity(BUFFER, sink)
}

/// Fails if binary output would land on a terminal.
pub(crate) fn refuse_terminal(what: &str) -> Result<()> {
    if io::stdout().is_terminal() {
        bail!(Usage(format!("{what} is binary: send it to a file or a pipe")));
    }
    Ok(())
}

/// Fails if writing `output` would destroy `input`.
pub(crate) fn refuse_same_file(input: &str, output: &Path) -> Result<()> {
    match (fs::canonicalize(input), fs::canonicalize(output)) {
        (Ok(a), Ok(b)) if a == b && a.is_file() => {
            bail!(Usage(format!("{input} is both the input and the output")))
        }
        _ => Ok(()),
    }
}

/// Makes what `write` writes the content of `path`, or of standard output for `-`.
///
/// If anything fails, an existing file stays as it was, and no new one appears.
pub(crate) fn replace<T>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let context = || format!("cannot write {}", path.display());
    let run = |out: &mut dyn Write| {
        let value = write(out)?;
        out.flush().with_context(context)?;
        Ok(value)
    };
    if path == Path::new("-") {
        return run(&mut stdout());
    }
    let existing = fs::metadata(path).ok();
    if let Some(existing) = &existing {
        // Opening proves that it may be written. A device or a pipe cannot be swapped.
        let file = File::options().write(true).open(path).with_context(context)?;
        if !existing.is_file() {
            return run(&mut BufWriter::with_capacity(BUFFER, file));
        } else if Keys::load(path).is_ok() {
            bail!(Usage(format!("{} is a key file, and is never replaced", path.display())));
        }
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let folder =
        target.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    fs::metadata(folder).with_context(context)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".emberwire-").permissions(Permissions::from_mode(0o666));
    let draft = builder.tempfile_in(folder).with_context(context)?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions()).with_context(context)?;
    }
    let value = run(&mut BufWriter::with_capacity(BUFFER, draft.as_file()))?;
    draft.as_file().sync_all().with_context(context)?;
    draft.persist(&target).map_err(io::Error::from).with_context(context)?;
    Ok(value)
}
