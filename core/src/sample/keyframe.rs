//! The keyframe: the state from which every sample frame of one epoch starts.

use super::predictor::Predictor;
use super::rate::Rate;
use super::residual::ResidualKey;
use super::step::Step;
use super::value_code::{FLOAT, SCALED};
use crate::time::Millis;
use crate::value::Value;
use crate::wire::cursor::{Put, Reader};

/// Steps that a channel's head byte can name, in 16ths. The next code is an explicit step.
const COMMON_STEPS: [u16; 3] = [16, 10 * 16, 1000 * 16];
const EXPLICIT_STEP: u8 = COMMON_STEPS.len() as u8;
/// A further kind of base value, which only keyframes have: a scaled value, given in thousands.
const THOUSANDS: u8 = 6;
/// The level of the probability that a value lies on the grid, for each of the common steps.
const ON_COMMON_GRID: u8 = 15;

/// The fields of a channel's head byte.
mod head {
    /// Bits 2 to 0 are the kind of the base value.
    pub const KIND_BITS: u8 = 0b111;
    /// Bits 4 and 3 are the predictor.
    pub const PREDICTOR_SHIFT: u8 = 3;
    /// Bits 6 and 5 are the step's code.
    pub const STEP_SHIFT: u8 = 5;
    /// Bit 7 is set if the channel is quiet, and then its residual key is left out.
    pub const QUIET: u8 = 0x80;
}

/// What a keyframe says about its device as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Keyframe {
    /// The index of the epoch's first sample, whose values are the bases.
    pub first_index: u32,
    /// That sample's time.
    pub at: Millis,
    /// The usual time between samples, in milliseconds.
    pub period: i32,
    /// The usual number of samples in a frame.
    pub stride: u16,
    /// The starting state of the model of times.
    pub timing: ResidualKey,
}

impl Keyframe {
    /// What an encoder assumes until it has made its first keyframe.
    pub const NEW: Self =
        Self { first_index: 0, at: Millis(0), period: 0, stride: 1, timing: ResidualKey::NEW };

    /// How fast probabilities adapt within a frame. They adapt faster while the keyframe rests on
    /// few samples.
    pub fn rate(&self) -> Rate {
        match self.first_index {
            ..16 => 3,
            16..200 => 4,
            _ => 5,
        }
    }

    pub fn write(&self, out: &mut impl Put) {
        out.put_varint(self.first_index.into());
        out.put_signed(self.at.0);
        out.put_signed(self.period.into());
        let quiet = self.timing == ResidualKey::QUIET;
        out.put_varint(u64::from(self.stride) << 1 | u64::from(quiet));
        self.write_residual(&self.timing, out);
    }

    pub fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let (first_index, at) = (reader.narrow()?, Millis(reader.signed()?));
        let (period, stride) = (reader.signed()?.try_into().ok()?, reader.narrow::<u16>()?);
        let mut key = Self { first_index, at, period, stride: stride >> 1, ..Self::NEW };
        key.timing = key.read_residual(stride & 1 == 1, reader)?;
        Some(key)
    }

    /// Frames of one sample have no later samples, so the fields for those are left out.
    fn write_residual(&self, residual: &ResidualKey, out: &mut impl Put) {
        if *residual != ResidualKey::QUIET {
            out.put(residual.first);
            if self.stride > 1 {
                out.put_all(&residual.later);
            }
        }
    }

    fn read_residual(&self, quiet: bool, reader: &mut Reader<'_>) -> Option<ResidualKey> {
        if quiet {
            return Some(ResidualKey::QUIET);
        }
        let first = reader.byte()?;
        let later = if self.stride > 1 { reader.array()? } else { ResidualKey::NEW.later };
        Some(ResidualKey { first, later })
    }
}

/// What a keyframe says about one metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ChannelKey {
    /// The value in the epoch's first sample.
    pub base: Value,
    pub predictor: Predictor,
    pub residual: ResidualKey,
    /// The level of the probability that a value lies on the grid.
    pub on_grid: u8,
    pub step: Step,
    /// The move from one sample to the next. It travels only if the predictor needs it.
    pub trend: i32,
}

impl ChannelKey {
    /// What an encoder assumes until it has made its first keyframe.
    pub const NEW: Self = Self {
        base: Value::UNKNOWN,
        predictor: Predictor::Last,
        residual: ResidualKey::NEW,
        on_grid: ON_COMMON_GRID,
        step: Step::UNIT,
        trend: 0,
    };

    /// Drops what the wire form cannot carry, so that both ends start from the same state.
    pub fn rounded(mut self) -> Self {
        if self.step_code() != EXPLICIT_STEP {
            self.on_grid = ON_COMMON_GRID;
        }
        self
    }

    fn step_code(&self) -> u8 {
        let other = |&&common: &&u16| u32::from(common) != self.step.sixteenths();
        COMMON_STEPS.iter().take_while(other).count() as u8
    }

    pub fn write(&self, key: &Keyframe, out: &mut impl Put) {
        let (kind, bits) = match (self.base.kind(), i32::try_from(self.base.bits())) {
            (SCALED, Ok(small)) if small % 1000 == 0 => (THOUSANDS, (small / 1000).into()),
            (kind, _) => (kind, self.base.bits()),
        };
        let quiet = if self.residual == ResidualKey::QUIET { head::QUIET } else { 0 };
        let step_code = self.step_code();
        out.put(
            quiet
                | step_code << head::STEP_SHIFT
                | (self.predictor as u8) << head::PREDICTOR_SHIFT
                | kind,
        );
        match kind {
            SCALED | THOUSANDS => out.put_signed(bits),
            FLOAT => out.put_all(&bits.to_le_bytes()),
            _ => {}
        }
        if step_code == EXPLICIT_STEP {
            out.put_varint(u64::from(self.step.sixteenths()) << 4 | u64::from(self.on_grid));
        }
        if self.predictor == Predictor::Trend {
            out.put_signed(self.trend.into());
        }
        key.write_residual(&self.residual, out);
    }

    pub fn read(key: &Keyframe, reader: &mut Reader<'_>) -> Option<Self> {
        let head = reader.byte()?;
        let base = match head & head::KIND_BITS {
            SCALED => Value::Scaled(reader.signed()?),
            FLOAT => Value::Float(u64::from_le_bytes(reader.array()?)),
            THOUSANDS => Value::Scaled(reader.signed()?.checked_mul(1000)?),
            absence @ ..SCALED => Value::from_wire(absence, 0),
            _ => return None,
        };
        let (step, on_grid) = match COMMON_STEPS.get(usize::from(head >> head::STEP_SHIFT & 3)) {
            Some(&common) => (common.into(), ON_COMMON_GRID),
            None => reader.varint().map(|both| ((both >> 4) as u32, both as u8 & 15))?,
        };
        let predictor = Predictor::ALL[usize::from(head >> head::PREDICTOR_SHIFT & 3)];
        let trend =
            if predictor == Predictor::Trend { reader.signed()?.try_into().ok()? } else { 0 };
        let residual = key.read_residual(head & head::QUIET != 0, reader)?;
        Some(Self { base, step: Step::new(step), predictor, trend, residual, on_grid })
    }
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    use crate::testing::written;

    const FIRST: Keyframe = Keyframe {
        stride: 3,
        timing: ResidualKey { first: 0x83, later: [0x88, 0x83, 0x02] },
        ..Keyframe::NEW
    };

    #[test]
    fn keyframes_have_their_bytes() {
        let quiet = Keyframe {
            first_index: 300,
            at: Millis(2500),
            period: 1000,
            stride: 1,
            timing: ResidualKey::QUIET,
        };
        for (key, bytes) in
            [(FIRST, &hex!("00 00 00 06 83888302")[..]), (quiet, &hex!("ac02 8827 d00f 03"))]
        {
            assert_eq!(written(|out| key.write(out)), bytes);
            assert_eq!(Keyframe::read(&mut Reader(bytes)), Some(key));
        }
    }

    #[test]
    fn channel_keys_have_their_bytes() {
        let quiet = ChannelKey { residual: ResidualKey::QUIET, ..ChannelKey::NEW };
        let counter = ChannelKey {
            predictor: Predictor::Trend,
            trend: -1,
            step: Step::new(500),
            on_grid: 9,
            ..quiet
        };
        let cases: [(ChannelKey, &[u8]); 5] = [
            (
                ChannelKey { base: Value::Scaled(41_250), residual: FIRST.timing, ..quiet },
                &hex!("04 c48405 83888302"),
            ),
            (
                ChannelKey { base: Value::Scaled(2_000), step: Step::new(16_000), ..quiet },
                &hex!("c6 04"),
            ),
            (
                ChannelKey { base: Value::Float(0.5f64.to_bits()), ..quiet },
                &hex!("85 000000000000e03f"),
            ),
            (
                ChannelKey { base: Value::Absent(crate::value::Absence::NoPermission), ..quiet },
                &hex!("82"),
            ),
            (ChannelKey { base: Value::Scaled(1), ..counter }, &hex!("fc 02 c93e 01")),
        ];
        for (key, bytes) in cases {
            assert_eq!(written(|out| key.write(&FIRST, out)), bytes);
            assert_eq!(ChannelKey::read(&FIRST, &mut Reader(bytes)), Some(key));
        }
    }
}
