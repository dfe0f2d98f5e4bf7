//! Turns SIGINT and SIGTERM into a request to finish cleanly.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// While this is set, a signal ends the process at once.
static FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// A signal cut short work that has an end of its own.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub(crate) struct Interrupted;

/// Catches the first signal. A second one ends the process at once.
pub(crate) fn install() -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, FATAL.clone())?;
        flag::register(signal, REQUESTED.clone())?;
        flag::register(signal, FATAL.clone())?;
    }
    // A file at its `ulimit` then gives a write error, as a full disk does.
    flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

/// Whether a signal has come.
pub(crate) fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}

/// Runs work that may block for ever and has nothing to clean up, with signals left uncaught.
pub(crate) fn uncaught<T>(work: impl FnOnce() -> T) -> T {
    FATAL.store(true, Ordering::SeqCst);
    let result = work();
    FATAL.store(requested(), Ordering::SeqCst);
    result
}
