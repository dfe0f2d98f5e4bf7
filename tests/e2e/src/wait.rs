//! Waiting for a condition, with a deadline.

use std::thread;
use std::time::{Duration, Instant};

/// How long any wait may last. Only a failing test gets there, so it allows for a loaded machine.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Returns once `condition` holds. Panics at the [`DEADLINE`], naming `what` it waited for.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Returns the first value that `probe` gives. Panics at the [`DEADLINE`].
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(DEADLINE, probe) {
        Some(value) => value,
        None => panic!("waited {DEADLINE:?} for {what}"),
    }
}

pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        let expired = start.elapsed() > limit;
        match probe() {
            None if !expired => thread::sleep(pause),
            result => return result,
        }
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}
