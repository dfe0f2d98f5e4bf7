//! Messages on stderr, limited so that a repeating fault cannot fill a disk.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Messages that one place in the code may print in a row.
const BURST: u32 = 20;
/// After a burst, each further message needs this long.
const REFILL: Duration = Duration::from_secs(60);

/// Prints a line on stderr, like `eprintln!`, unless this call site has been printing too much.
macro_rules! say {
    ($($format:tt)*) => {{
        static SITE: $crate::log::Site = $crate::log::Site::new(None);
        $crate::log::limited(&SITE, format_args!($($format)*))
    }};
}
pub(crate) use say;

/// What one place in the code may still print.
pub type Site = Mutex<Option<Allowance>>;

/// What [`say!`] expands to.
pub fn limited(site: &Site, message: Arguments<'_>) {
    let now = Instant::now();
    let mut allowance = site.lock().unwrap_or_else(PoisonError::into_inner);
    let spent = allowance.get_or_insert(Allowance::new(now)).spend(now);
    drop(allowance);
    match spent {
        Some(0) => write(message),
        Some(held) => write(format_args!("{message} ({held} like this were not shown)")),
        None => {}
    }
}

/// Prints a line on stderr, whatever came before.
pub fn write(message: Arguments<'_>) {
    // One write keeps the line whole. If it fails, there is nowhere left to say so.
    let _ = io::stderr().write_all(format!("emberwire-agent: {message}\n").as_bytes());
}

/// A token bucket, kept as the time at which it will be full again.
pub struct Allowance {
    full_at: Instant,
    held_back: u64,
}

impl Allowance {
    fn new(now: Instant) -> Self {
        Self { full_at: now, held_back: 0 }
    }

    /// If a message may be printed, how many were held back before it.
    fn spend(&mut self, now: Instant) -> Option<u64> {
        let full_at = self.full_at.max(now) + REFILL;
        if full_at > now + REFILL * BURST {
            self.held_back += 1;
            return None;
        }
        self.full_at = full_at;
        Some(std::mem::take(&mut self.held_back))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_to_a_burst_and_then_counted() {
        let now = Instant::now();
        let mut allowance = Allowance::new(now);
        assert_eq!((0..1000).filter_map(|_| allowance.spend(now)).count(), 20);
        assert_eq!(allowance.spend(now + REFILL), Some(980));
        assert_eq!(allowance.spend(now + REFILL), None);
    }
}
