//! Messages on stderr, limited so that a repeating fault cannot fill a disk.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use emberwire_core::pacing::TokenBucket;

/// How many messages one place in the code may print in a row.
const BURST: u32 = 20;
/// After a burst, that place may print one message in this time.
const MESSAGE_COST: Duration = Duration::from_secs(60);

/// Prints a line on stderr, like `eprintln!`, unless this call site has been printing too much.
macro_rules! say {
    ($($format:tt)*) => {{
        static LIMIT: std::sync::Mutex<$crate::log::RateLimit> =
            std::sync::Mutex::new($crate::log::RateLimit::new());
        $crate::log::write_limited(&LIMIT, format_args!($($format)*))
    }};
}
pub(crate) use say;

/// Prints a line on stderr if `limit` allows it. [`say!`] expands to this.
pub fn write_limited(limit: &Mutex<RateLimit>, message: Arguments<'_>) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let admitted = limit.lock().unwrap_or_else(PoisonError::into_inner).admit(START.elapsed());
    match admitted {
        Some(0) => write(message),
        Some(count) => write(format_args!("{message} ({count} like this were not shown)")),
        None => {}
    }
}

/// Prints a line on stderr, without any limit.
pub fn write(message: Arguments<'_>) {
    // One write keeps the line whole. If it fails, there is nowhere left to say so.
    let _ = io::stderr().write_all(format!("emberwire-agent: {message}\n").as_bytes());
}

/// What one place in the code may still print.
pub struct RateLimit {
    bucket: TokenBucket,
    /// The messages that were not shown since the last one that was.
    suppressed: u64,
}

impl RateLimit {
    /// A limit that allows a whole burst.
    pub const fn new() -> Self {
        Self { bucket: TokenBucket::new(MESSAGE_COST.saturating_mul(BURST)), suppressed: 0 }
    }

    /// If a message may be printed at `now`, returns how many were suppressed before it.
    fn admit(&mut self, now: Duration) -> Option<u64> {
        if self.bucket.try_take(MESSAGE_COST, now) {
            return Some(std::mem::take(&mut self.suppressed));
        }
        self.suppressed += 1;
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_to_a_burst_and_then_counted() {
        let mut limit = RateLimit::new();
        assert_eq!((0..1000).filter_map(|_| limit.admit(Duration::ZERO)).count(), 20);
        assert_eq!(limit.admit(MESSAGE_COST), Some(980));
        assert_eq!(limit.admit(MESSAGE_COST), None);
    }
}
