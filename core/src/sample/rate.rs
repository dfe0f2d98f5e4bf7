//! How fast the sample models adapt.

/// A probability moves towards each bit by one part in 2 to the power of this, so a lower rate
/// adapts faster.
pub(crate) type Rate = u32;

/// The rate that stands for not adapting at all.
///
/// A frame of one sample uses each probability only once. So its encoder may choose any rate, this
/// one included, and the decoder need not know.
pub(crate) const FROZEN: Rate = 0;
