//! Writing frames to a capture file, a pipe or standard output.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use emberwire_host::append_frame;

use super::handle::LinkHandle;
use crate::usage::Usage;

/// Opens a file, or else standard output, and starts its thread.
///
/// A file is appended to, so that a restart loses nothing: a capture may hold any number of sessions.
pub fn start(handle: LinkHandle, path: Option<&Path>) -> Result<()> {
    let Some(path) = path else {
        if io::stdout().is_terminal() {
            return Err(Usage(
                "frames are binary: pipe them into `emberwire decode -`, or into a file".into(),
            )
            .into());
        }
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        return handle.spawn(move |handle| write(handle, stdout));
    };
    let path = path.to_owned();
    let is_fifo = path.metadata().is_ok_and(|about| about.file_type().is_fifo());
    let is_text = is_text(&path);
    let open = move || {
        let file = File::options().append(true).create(true).open(&path);
        file.with_context(|| format!("cannot write to {}", path.display()))
    };
    if is_fifo {
        // Opening one waits for its reader.
        return handle.spawn(move |handle| {
            open().map_or_else(|error| handle.fail(error), |file| write(handle, file))
        });
    }
    let file = open()?;
    ensure!(!is_text, "{} is text, and no capture to add frames to", handle.link);
    handle.spawn(move |handle| write(handle, file))
}

/// Whether this is a file such as a key or a CSV. A capture has lower bytes from its start on.
fn is_text(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64 << 10).read_to_end(&mut start)).is_ok()
        && start.iter().min().is_some_and(|&least| least >= b'\t')
}

fn write(handle: &LinkHandle, mut file: File) {
    // A zero first ends any frame that a crash or a full disk cut short.
    let mut torn = file.metadata().is_ok_and(|about| about.len() > 0);
    loop {
        let Some(frame) = handle.next_frame(Duration::MAX) else { continue };
        let mut bytes = if torn { vec![0] } else { vec![] };
        append_frame(&mut bytes, &frame);
        let written = file.write_all(&bytes);
        torn = written.is_err();
        match written {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return handle.end(),
            Err(error) => handle
                .fail(anyhow!(error).context(format!("frames for {} are being lost", handle.link))),
        }
    }
}
