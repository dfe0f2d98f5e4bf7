//! A defmt logger that queues lines, for the main loop to send as records.
//!
//! Any code may log, interrupt handlers too, while the sender stays with its one owner.

use core::cell::RefCell;

use critical_section::{Mutex, RestoreState};
use heapless::{Deque, Vec};

/// One defmt frame in raw encoding. A longer one is dropped.
pub type Line = Vec<u8, 64>;

struct LineQueue {
    lines: Deque<Line, 8>,
    /// The line being written, until it overflows.
    open: Option<Line>,
    /// What ends the critical section in which it is written.
    restore: RestoreState,
    /// Lines that were too long or found the queue full, and are not yet reported.
    dropped: u32,
}

static QUEUE: Mutex<RefCell<LineQueue>> = Mutex::new(RefCell::new(LineQueue {
    lines: Deque::new(),
    open: None,
    restore: RestoreState::invalid(),
    dropped: 0,
}));

fn with_queue<T>(job: impl FnOnce(&mut LineQueue) -> T) -> T {
    critical_section::with(|section| job(&mut QUEUE.borrow_ref_mut(section)))
}

/// Takes the oldest line. After the last comes one about any that were dropped.
pub fn next() -> Option<Line> {
    let dropped =
        with_queue(|queue| queue.lines.is_empty().then(|| core::mem::take(&mut queue.dropped)));
    if let Some(count @ 1..) = dropped {
        defmt::println!("dropped {=u32} log lines", count);
    }
    with_queue(|queue| queue.lines.pop_front())
}

#[defmt::global_logger]
struct Logger;

// SAFETY: interrupts are off from `acquire` to `release`, and a nested `acquire` panics.
unsafe impl defmt::Logger for Logger {
    fn acquire() {
        // SAFETY: defmt pairs this call with one of `release`, which ends the section.
        let restore = unsafe { critical_section::acquire() };
        with_queue(|queue| {
            assert!(queue.open.replace(Line::new()).is_none(), "logging while logging");
            queue.restore = restore;
        });
    }

    unsafe fn write(bytes: &[u8]) {
        with_queue(|queue| queue.open.take_if(|line| line.extend_from_slice(bytes).is_err()));
    }

    unsafe fn flush() {}

    unsafe fn release() {
        let restore = with_queue(|queue| {
            if queue.open.take().is_none_or(|line| queue.lines.push_back(line).is_err()) {
                queue.dropped = queue.dropped.saturating_add(1);
            }
            queue.restore
        });
        // SAFETY: this is the state that the matching `acquire` got.
        unsafe { critical_section::release(restore) }
    }
}
