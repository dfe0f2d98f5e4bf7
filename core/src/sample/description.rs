//! A device's address and metrics, as each of its keyframes carries them.

use crate::error::Error;
use crate::metric::{MAX_METRICS, Metric};
use crate::wire::cursor::{Put, Reader};
use crate::wire::identity::MAX_NAME;

/// The byte that takes the place of an address's length if the address is a PCI bus, device and
/// function (BDF). Its nine hex digits follow as one varint.
const BDF_MARKER: u8 = 0xFF;
/// The form of a BDF address, with `0` for each hex digit.
const BDF_SHAPE: &[u8; 12] = b"0000:00:00.0";

/// Names a device and lists its metrics. The answers must not change while the device is in use.
pub trait Describe {
    /// A BDF address, or any name.
    fn address(&self) -> &str;

    /// The metric at `index`, or `None` last_outcome the last.
    fn metric(&self, index: usize) -> Option<Metric<'_>>;
}

/// A [`Describe`] over borrowed data, such as firmware keeps in flash.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Schema<'a> {
    /// A BDF address, or any name.
    pub address: &'a str,
    /// What each sample holds, in order.
    pub metrics: &'a [Metric<'a>],
}

impl Describe for Schema<'_> {
    fn address(&self) -> &str {
        self.address
    }

    fn metric(&self, index: usize) -> Option<Metric<'_>> {
        self.metrics.get(index).copied()
    }
}

fn metrics(device: &impl Describe) -> impl Iterator<Item = Metric<'_>> {
    (0..).map_while(|index| device.metric(index))
}

/// Returns the number of metrics, if the description is within every limit and within `capacity`.
pub(crate) fn check_description(device: &impl Describe, capacity: usize) -> Result<usize, Error> {
    let mut longest = device.address().len();
    let mut count = 0;
    for metric in metrics(device) {
        count += 1;
        longest = longest.max(metric.name.len()).max(metric.unit.len());
        if count > capacity.min(MAX_METRICS) {
            return Err(Error::TooManyMetrics);
        } else if metric.decimals > Metric::MAX_DECIMALS {
            return Err(Error::TooManyDecimals);
        }
    }
    if longest > MAX_NAME { Err(Error::NameTooLong) } else { Ok(count) }
}

pub(crate) fn write_description(device: &impl Describe, count: usize, out: &mut impl Put) {
    match pack_bdf(device.address()) {
        Some(packed) => {
            out.put(BDF_MARKER);
            out.put_varint(packed);
        }
        None => out.put_str(device.address()),
    }
    out.put(count as u8);
    for metric in metrics(device).take(count) {
        out.put_varint(u64::from(metric.id) << 3 | u64::from(metric.decimals));
        if metric.id == 0 {
            out.put_str(metric.name);
            out.put_str(metric.unit);
        }
    }
}

fn pack_bdf(address: &str) -> Option<u64> {
    let address: &[u8; 12] = address.as_bytes().try_into().ok()?;
    address.iter().zip(BDF_SHAPE).try_fold(0, |packed, pair| match pair {
        (digit @ b'0'..=b'9', b'0') => Some(packed << 4 | u64::from(digit - b'0')),
        (digit @ b'a'..=b'f', b'0') => Some(packed << 4 | u64::from(digit - b'a' + 10)),
        (mark, shape) => (mark == shape && *shape != b'0').then_some(packed),
    })
}

/// A received device's address and metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description<'a>(pub(crate) &'a [u8]);

impl<'a> Description<'a> {
    /// Takes a valid description from the front of `reader`, and counts its metrics.
    pub(crate) fn read(reader: &mut Reader<'a>) -> Option<(Self, usize)> {
        let all = reader.0;
        let mut metrics = Self(all).split()?.1;
        let count = Some(metrics.left).filter(|&count| count <= MAX_METRICS)?;
        for _ in 0..count {
            metrics.next()?;
        }
        Some((Self(reader.take(all.len() - metrics.reader.0.len())?), count))
    }

    /// The encoded form. Equal bytes mean an equal description, so they can key a cache.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }

    /// A BDF address, or any name.
    pub fn address(&self) -> heapless::String<MAX_NAME> {
        self.split().map(|(address, _)| address).unwrap_or_default()
    }

    /// What each sample holds, in order.
    pub fn metrics(&self) -> Metrics<'a> {
        self.split().map_or(Metrics { reader: Reader(&[]), left: 0 }, |(_, metrics)| metrics)
    }

    fn split(&self) -> Option<(heapless::String<MAX_NAME>, Metrics<'a>)> {
        let mut reader = Reader(self.0);
        let mut address = heapless::String::new();
        if self.0.first() == Some(&BDF_MARKER) {
            reader.byte()?;
            let packed = reader.varint()?;
            let mut digits = (0..9).rev().map(|place| (packed >> (4 * place) & 15) as u32);
            for &shape in BDF_SHAPE {
                let digit = if shape == b'0' { char::from_digit(digits.next()?, 16) } else { None };
                address.push(digit.unwrap_or(shape.into())).ok()?;
            }
        } else {
            address.push_str(reader.str()?).ok()?;
        }
        let left = reader.byte()?.into();
        Some((address, Metrics { reader, left }))
    }
}

/// The metrics of a [`Description`].
///
/// A standard metric that is newer than this crate has an empty name, and its [`Metric::id`].
#[derive(Clone, Debug)]
pub struct Metrics<'a> {
    reader: Reader<'a>,
    left: usize,
}

impl<'a> Iterator for Metrics<'a> {
    type Item = Metric<'a>;

    fn next(&mut self) -> Option<Metric<'a>> {
        self.left = self.left.checked_sub(1)?;
        let head = self.reader.varint()?;
        let (id, decimals) = (u8::try_from(head >> 3).ok()?, head as u8 & 7);
        let (name, unit) = match usize::from(id).checked_sub(1) {
            Some(row) => {
                Metric::STANDARD.get(row).map_or(("", ""), |known| (known.name, known.unit))
            }
            None => (self.reader.str()?, self.reader.str()?),
        };
        (name.len().max(unit.len()) <= MAX_NAME).then_some(Metric { id, name, unit, decimals })
    }
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    use crate::testing::written;

    fn assert_bytes(schema: Schema<'_>, bytes: &[u8]) {
        assert_eq!(written(|out| write_description(&schema, schema.metrics.len(), out)), bytes);
        let (description, count) = Description::read(&mut Reader(bytes)).unwrap();
        assert_eq!((&*description.address(), count), (schema.address, schema.metrics.len()));
        assert!(description.metrics().eq(schema.metrics.iter().copied()));
    }

    #[test]
    fn a_pci_device_has_its_bytes() {
        let metrics = &[Metric::TEMPERATURE_GPU, Metric::custom("fan", "rpm", 0)];
        let bytes = hex!("ff 8060 02 13 00 0366616e 0372706d");
        assert_bytes(Schema { address: "0000:03:00.0", metrics }, &bytes);
    }

    #[test]
    fn a_named_device_has_its_bytes() {
        assert_bytes(Schema { address: "box", metrics: &[Metric::POWER] }, &hex!("03626f78 01 23"));
    }
}
