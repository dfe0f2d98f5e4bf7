//! Standard error: messages that are safe to show, and the progress bar that they scroll above.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use emberwire_schema::text::printable;
use indicatif::{ProgressBar, ProgressStyle};

use crate::lock::lock;

/// Work that ends sooner than this shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(500);
/// The most distinct messages that [`say_once`] shows.
const MAX_ONCE: usize = 100;

struct Console {
    bar: Option<ProgressBar>,
    said: BTreeSet<String>,
    /// Holds the latest message while a full-screen view owns the terminal.
    muted: Option<String>,
}

fn console() -> MutexGuard<'static, Console> {
    static CONSOLE: Mutex<Console> =
        Mutex::new(Console { bar: None, said: BTreeSet::new(), muted: None });
    lock(&CONSOLE)
}

/// Writes one line to standard error, with any control characters spelled out.
macro_rules! say {
    ($($format:tt)*) => { $crate::console::line(format_args!("emberwire: {}", format_args!($($format)*))) };
}
pub(crate) use say;

/// What [`say!`] calls.
pub(crate) fn line(message: fmt::Arguments<'_>) {
    let message = printable(&message.to_string()).into_owned();
    // Nobody is left to tell if standard error is closed.
    let write = || drop(writeln!(io::stderr(), "{message}"));
    match &mut *console() {
        Console { muted: Some(latest), .. } => *latest = message,
        Console { bar: Some(bar), .. } => bar.suspend(write),
        _ => write(),
    }
}

/// Says `message` unless it has been said.
pub(crate) fn say_once(message: &str) {
    let new = {
        let said = &mut console().said;
        said.len() < MAX_ONCE && said.insert(message.into())
    };
    if new {
        say!("{message}");
    }
}

/// While this lives, messages are kept off the terminal.
pub(crate) struct Muted(());

impl Muted {
    pub fn begin() -> Self {
        console().muted = Some(String::new());
        Self(())
    }

    /// The latest message, or nothing.
    pub fn latest(&self) -> String {
        console().muted.clone().unwrap_or_default()
    }
}

impl Drop for Muted {
    fn drop(&mut self) {
        console().muted = None;
    }
}

/// How much of a source has been read, in bytes or in files.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub done: u64,
    pub total: u64,
}

/// A bar that appears on a terminal once the work has proved long.
pub(crate) struct ProgressDisplay {
    started: Instant,
    bar: Option<ProgressBar>,
}

impl ProgressDisplay {
    pub fn new() -> Self {
        Self { started: Instant::now(), bar: None }
    }

    pub fn set(&mut self, Progress { done, total }: Progress) {
        if self.bar.is_none() && self.started.elapsed() > BAR_DELAY {
            let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {eta} left");
            let bar = ProgressBar::new(total).with_position(done);
            self.bar = style.ok().map(|style| bar.with_style(style));
            console().bar.clone_from(&self.bar);
        }
        if let Some(bar) = &self.bar {
            bar.set_length(total);
            bar.set_position(done);
        }
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
            console().bar = None;
        }
    }
}
