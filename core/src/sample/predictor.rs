//! The ways to predict a metric's next value.

/// How a channel's next value is predicted. The order is part of the wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Predictor {
    /// The value stays the same.
    Last,
    /// The value equals that of the metric before it, as the hottest sensor often equals the GPU's.
    Equal,
    /// The value moves as far as that of the metric before it.
    Follow,
    /// The value moves as far as it moved last time, as a counter does.
    Trend,
}

impl Predictor {
    pub const ALL: [Self; 4] = [Self::Last, Self::Equal, Self::Follow, Self::Trend];
}
