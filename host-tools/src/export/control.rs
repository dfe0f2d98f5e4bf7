//! How the collector tells an exporter's thread to stop, or to use other keys.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use emberwire_host::Keys;

use crate::lock::lock;

/// The collector is stopping.
#[derive(Debug, thiserror::Error)]
#[error("stopped")]
pub(super) struct Stopped;

#[derive(Default)]
pub(super) struct Control {
    /// Keys that the thread has not taken yet.
    new_keys: Mutex<Option<Keys>>,
    stopping: AtomicBool,
}

impl Control {
    pub fn set_keys(&self, keys: Keys) {
        *lock(&self.new_keys) = Some(keys);
    }

    pub fn take_keys(&self) -> Option<Keys> {
        lock(&self.new_keys).take()
    }

    /// Asks `thread` to stop, wakes it if it is in [`sleep`](Self::sleep), and gives it `time`.
    pub fn stop_and_wait(&self, thread: &JoinHandle<()>, time: Duration) {
        self.stopping.store(true, Ordering::Relaxed);
        thread.thread().unpark();
        let started = Instant::now();
        while !thread.is_finished() && started.elapsed() < time {
            thread::sleep(Duration::from_millis(10));
        }
    }

    /// Fails if the collector is stopping.
    pub fn check(&self) -> Result<(), Stopped> {
        if self.stopping.load(Ordering::Relaxed) { Err(Stopped) } else { Ok(()) }
    }

    /// Waits for `time`, unless the collector stops first. Only the exporter's thread may call it.
    pub fn sleep(&self, time: Duration) -> Result<(), Stopped> {
        let end = Instant::now() + time;
        loop {
            self.check()?;
            let Some(left) = end.checked_duration_since(Instant::now()) else { return Ok(()) };
            thread::park_timeout(left);
        }
    }
}
