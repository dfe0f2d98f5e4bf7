//! The settings of the links: where records go, and how they are framed, sealed and spooled.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use emberwire_core::{MAX_BATCH, MAX_FRAME, MAX_NAME, MIN_FRAME};
use emberwire_host::Link;
use serde::{Deserialize, Deserializer, de};

use super::value::{Period, Within, from_text};

/// How records leave the box.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct LinkSettings {
    /// Send here: udp://HOST:PORT, serial:///dev/ttyUSB0?baud=115200, a file, or -. May be repeated
    #[arg(long, value_name = "LINK", num_args = 1..)]
    #[serde(deserialize_with = "links")]
    pub to: Vec<Link>,

    /// This box's name [default: the name in the key file, or else the host name]
    #[arg(long, value_name = "NAME")]
    pub node: Option<NodeName>,

    /// Most samples in a frame [default: as many as come within --max-delay, up to 60]
    #[arg(long, value_name = "N")]
    pub batch: Option<Within<1, { MAX_BATCH as usize }>>,

    /// Longest that a record waits for its frame to fill [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub max_delay: Option<Period>,

    /// Most bytes in a frame [default: 1200 if every link is UDP, else 256]
    #[arg(long, value_name = "BYTES")]
    pub frame_size: Option<Within<MIN_FRAME, MAX_FRAME>>,

    /// Protect compile logs on one-way links with this share of parity frames
    #[arg(long, value_name = "PERCENT")]
    pub parity: Option<Within<0, 100>>,

    /// Seal every frame with this node's key
    #[arg(long, value_name = "FILE")]
    pub key_file: Option<PathBuf>,

    /// Keep frames here until a collector acknowledges them
    #[arg(long, value_name = "DIR")]
    pub spool: Option<PathBuf>,

    /// Most that the spool holds. Beyond that its oldest frames go [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    pub spool_limit: Option<SpoolSize>,

    /// Longest that an unacknowledged frame stays unsynced [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub spool_sync: Option<Period>,

    /// With several links that acknowledge: when a frame leaves the spool [default: any]
    #[arg(long, value_name = "WHEN")]
    pub spool_release: Option<SpoolRelease>,

    /// Pass on what a microcontroller sends on this link, under its name. May be repeated
    #[arg(long, value_name = "LINK")]
    #[serde(deserialize_with = "links")]
    pub relay: Vec<Link>,

    /// Whether a relay that has keys takes frames that are not sealed [default: allow]
    #[arg(long, value_name = "POLICY")]
    pub relay_unsealed: Option<RelayUnsealed>,

    /// Whether this box's wall clock is right [default: auto]
    #[arg(long)]
    pub clock: Option<ClockTrust>,
}

/// Whose acknowledgements a spool waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum SpoolRelease {
    /// When any collector has it, as suits several links to one collector
    #[default]
    Any,
    /// When the collector of every link has it, so that each gets all
    All,
}

/// What a relay that has keys does with frames that are not sealed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum RelayUnsealed {
    /// Take them from this box's own wires, under a name that has never sent sealed ones
    Allow,
    /// Drop them all
    Refuse,
}

/// How the agent learns whether its wall clock is right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ClockTrust {
    /// Ask the kernel whether NTP or the like has synchronised it
    #[default]
    Auto,
    /// Take it as synchronised, as in a virtual machine whose host keeps its time
    Synced,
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

/// Reads one link, or a list of them.
fn links<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Link>, D::Error> {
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
