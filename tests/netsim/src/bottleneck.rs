//! The slowest link of a route, and its queue.

/// A link that drops what its queue has no room for.
#[derive(Clone, Copy, Debug)]
pub struct Bottleneck {
    /// Its capacity.
    pub bytes_per_second: i64,
    queue_bytes: i64,
    /// When it will have sent all that it has, in microseconds.
    pub(crate) free_at: i64,
}

impl Bottleneck {
    /// A link whose queue is empty.
    pub fn new(bits_per_second: i64, queue_bytes: i64) -> Self {
        Self { bytes_per_second: bits_per_second / 8, queue_bytes, free_at: 0 }
    }

    /// The millisecond in which a packet that comes now leaves, unless it is dropped.
    pub(crate) fn pass(&mut self, now: i64, bytes: usize) -> Option<i64> {
        let micros = |bytes: i64| bytes * 1_000_000 / self.bytes_per_second;
        let leaves = self.free_at.max(now * 1000) + micros(bytes as i64);
        (leaves - now * 1000 <= micros(self.queue_bytes)).then(|| {
            self.free_at = leaves;
            leaves / 1000
        })
    }
}
