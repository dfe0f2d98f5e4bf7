//! A bounded set of numbers, kept as sorted ranges.

use crate::memory::List;

/// One end of a range, with something known about the number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge<T> {
    pub number: u64,
    pub mark: T,
}

/// The numbers from `start` up to, but without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span<T> {
    pub start: Edge<T>,
    pub end: Edge<T>,
}

impl Span<()> {
    pub fn new(start: u64, end: u64) -> Self {
        Self { start: Edge { number: start, mark: () }, end: Edge { number: end, mark: () } }
    }
}

pub(crate) fn contains<T>(spans: &[Span<T>], number: u64) -> bool {
    let after = spans.partition_point(|span| span.end.number <= number);
    spans.get(after).is_some_and(|span| span.start.number <= number)
}

/// Adds a span, joining those that it touches. Returns `false` if that needs more than `limit`.
pub(crate) fn insert<T: Copy>(spans: &mut impl List<Span<T>>, limit: usize, new: Span<T>) -> bool {
    let at = spans.partition_point(|span| span.end.number < new.start.number);
    let touching = spans[at..].partition_point(|span| span.start.number <= new.end.number);
    if touching == 0 {
        return spans.len() < limit && spans.insert(at, new).is_ok();
    }
    let end = spans[at + touching - 1].end;
    for _ in 1..touching {
        spans.remove(at + 1);
    }
    let joined = &mut spans[at];
    joined.end = if end.number >= new.end.number { end } else { new.end };
    if new.start.number < joined.start.number {
        joined.start = new.start;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_joins_all_that_it_touches_and_is_refused_only_when_it_needs_room() {
        let mut spans = heapless::Vec::<Span<()>, 8>::new();
        for (start, end) in [(10, 12), (2, 4), (6, 7)] {
            assert!(insert(&mut spans, 3, Span::new(start, end)));
        }
        assert!(!insert(&mut spans, 3, Span::new(20, 21)));
        assert!(insert(&mut spans, 3, Span::new(4, 6)));
        assert_eq!(spans, [Span::new(2, 7), Span::new(10, 12)]);
        assert!(contains(&spans, 6) && !contains(&spans, 7) && !contains(&spans, 1));
        assert!(insert(&mut spans, 3, Span::new(0, 11)));
        assert_eq!(spans, [Span::new(0, 12)]);
    }
}
