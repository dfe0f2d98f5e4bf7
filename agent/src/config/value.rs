//! The values of settings. Each checks itself as it is read, so that a complaint can name its line.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use emberwire_core::MAX_NAME;
use emberwire_io::Link;
use serde::{Deserialize, Deserializer, de};

/// A length of time as people write it: `250ms`, `10s`, `1h 30m`. At most a year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The limit keeps every deadline that is worked out from a period in range.
        const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);
        match humantime::parse_duration(text) {
            Ok(period) if period <= YEAR => Ok(Self(period)),
            Ok(_) => Err("longer than a year"),
            Err(_) => Err("expected a number and a unit, such as 250ms, 10s or 5m"),
        }
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer)
    }
}

/// A spool's bytes as people write them: `500kB`, `64MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpoolSize(pub u64);

impl FromStr for SpoolSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<bytesize::ByteSize>() {
            Ok(size) if size.0 >= 16 << 10 => Ok(Self(size.0)),
            Ok(_) => Err("must be at least 16KiB"),
            Err(_) => Err("expected a size such as 500kB or 64MiB"),
        }
    }
}

impl<'de> Deserialize<'de> for SpoolSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer)
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Within<const MIN: usize, const MAX: usize>(pub usize);

impl<const MIN: usize, const MAX: usize> FromStr for Within<MIN, MAX> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.parse().ok().filter(|number| (MIN..=MAX).contains(number));
        number.map(Self).ok_or_else(|| format!("expected a whole number from {MIN} to {MAX}"))
    }
}

impl<'de, const MIN: usize, const MAX: usize> Deserialize<'de> for Within<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer)
    }
}

/// A name that fits in a catalog.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeName(pub String);

impl FromStr for NodeName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fits = (1..=MAX_NAME).contains(&text.len());
        fits.then(|| Self(text.into())).ok_or_else(|| format!("must have 1 to {MAX_NAME} bytes"))
    }
}

impl<'de> Deserialize<'de> for NodeName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_text(deserializer)
    }
}

/// Reads a string or a number of the file as its flag would be read.
pub fn from_text<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    struct Text;

    impl de::Visitor<'_> for Text {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string or a number")
        }

        fn visit_str<E>(self, text: &str) -> Result<String, E> {
            Ok(text.into())
        }

        fn visit_i64<E>(self, number: i64) -> Result<String, E> {
            Ok(number.to_string())
        }

        fn visit_f64<E>(self, number: f64) -> Result<String, E> {
            Ok(number.to_string())
        }
    }
    deserializer.deserialize_any(Text)?.parse().map_err(de::Error::custom)
}

/// Reads one link, or a list of them.
pub(super) fn links<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Link>, D::Error> {
    /// Parsed as an element, a bad link is blamed on its own line, not on the list's first.
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Element(#[serde(deserialize_with = "links")] Vec<Link>);

    struct Links;

    impl<'de> de::Visitor<'de> for Links {
        type Value = Vec<Link>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a link in quotes, or a list of them")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<Link>, E> {
            Ok(vec![text.parse().map_err(E::custom)?])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Link>, A::Error> {
            let mut all = Vec::new();
            while let Some(Element(links)) = list.next_element()? {
                all.extend(links);
            }
            Ok(all)
        }
    }
    deserializer.deserialize_any(Links)
}
