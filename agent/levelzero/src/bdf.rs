//! PCI addresses.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A PCI address. It prints as Linux writes it, `0000:03:00.0`, and parses in either case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Bdf {
    /// The PCI domain, also called segment.
    pub domain: u32,
    /// The bus in the domain.
    pub bus: u32,
    /// The device on the bus.
    pub device: u32,
    /// The function of the device.
    pub function: u32,
}

/// The text is no [`Bdf`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a PCI address such as 0000:03:00.0")]
#[non_exhaustive]
pub struct ParseBdfError;

impl fmt::Display for Bdf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

impl FromStr for Bdf {
    type Err = ParseBdfError;

    fn from_str(text: &str) -> Result<Self, ParseBdfError> {
        let hex = |digits| u32::from_str_radix(digits, 16).map_err(|_| ParseBdfError);
        let (domain, rest) = text.split_once(':').ok_or(ParseBdfError)?;
        let (bus, rest) = rest.split_once(':').ok_or(ParseBdfError)?;
        let (device, function) = rest.split_once('.').ok_or(ParseBdfError)?;
        Ok(Self {
            domain: hex(domain)?,
            bus: hex(bus)?,
            device: hex(device)?,
            function: hex(function)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upper_case_is_read_and_lower_case_is_written() {
        assert_eq!("0000:AF:1E.0".parse::<Bdf>().unwrap().to_string(), "0000:af:1e.0");
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "host", "03:00.0", "0000:03:00", "0000:03:00.0 ", "0000:0g:00.0"] {
            assert_eq!(text.parse::<Bdf>(), Err(ParseBdfError), "{text:?}");
        }
    }
}
