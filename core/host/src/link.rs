//! Link URLs.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

const DEFAULT_BAUD: u32 = 115_200;

/// One end of a link: `udp://HOST:PORT`, `serial:///dev/ttyUSB0?baud=115200`, a path, or `-`.
///
/// A URL takes `rate=` to cap the bytes sent per second, and `ack=0` or `ack=1`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// What it connects to.
    pub endpoint: Endpoint,
    /// Most bytes to send per second. On serial the default is what the baud rate carries.
    pub rate: Option<u32>,
    /// Whether acknowledgements travel on it. By default they do on UDP only, because the far end
    /// of a serial line may be a login prompt or a half-duplex radio.
    pub ack: bool,
}

/// What a [`Link`] connects to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Endpoint {
    /// `HOST:PORT`, resolved when it is used.
    Udp(String),
    /// A serial port, at 8N1.
    Serial {
        /// The device file.
        path: PathBuf,
        /// Bits per second.
        baud: u32,
    },
    /// A capture file, or when reading also a store directory.
    File(PathBuf),
    /// Standard input or output.
    Stdio,
}

/// Why a text is no link.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}; a link is udp://HOST:PORT, serial:///dev/ttyUSB0?baud=115200, a file path, or -")]
pub struct LinkError(String);

impl From<PathBuf> for Link {
    fn from(path: PathBuf) -> Self {
        Self { endpoint: Endpoint::File(path), rate: None, ack: false }
    }
}

impl FromStr for Link {
    type Err = LinkError;

    fn from_str(text: &str) -> Result<Self, LinkError> {
        let Some((scheme, rest)) = text.split_once("://") else { return plain(text) };
        let (target, query) = rest.split_once('?').unwrap_or((rest, ""));
        let endpoint = match &*scheme.to_ascii_lowercase() {
            "udp" => Endpoint::Udp(host_and_port(target.trim_end_matches('/'))?),
            "serial" if target.starts_with('/') => {
                Endpoint::Serial { path: target.into(), baud: DEFAULT_BAUD }
            }
            "serial" => {
                return Err(LinkError(
                    "a serial port's path is absolute, so it follows three slashes".into(),
                ));
            }
            "file" if !target.is_empty() => Endpoint::File(target.into()),
            _ => return Err(LinkError(format!("unknown scheme {scheme:?}"))),
        };
        let mut link = Self { ack: matches!(endpoint, Endpoint::Udp(_)), endpoint, rate: None };
        for option in query.split('&').filter(|option| !option.is_empty()) {
            link.set(option)?;
        }
        if let Endpoint::Serial { baud, .. } = link.endpoint {
            // A start bit and a stop bit make ten bits per byte.
            link.rate.get_or_insert((baud / 10).max(1));
        }
        Ok(link)
    }
}

impl Link {
    fn set(&mut self, option: &str) -> Result<(), LinkError> {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let positive = || {
            let number = value.parse().ok().filter(|&number| number > 0);
            number.ok_or_else(|| {
                LinkError(format!("{name} must be a whole number above 0, not {value:?}"))
            })
        };
        match (name, &mut self.endpoint) {
            ("rate", _) => self.rate = Some(positive()?),
            ("baud", Endpoint::Serial { baud, .. }) => *baud = positive()?,
            ("ack", Endpoint::Udp(_) | Endpoint::Serial { .. }) if value == "0" || value == "1" => {
                self.ack = value == "1"
            }
            _ => {
                return Err(LinkError(format!(
                    "this link has no option {option:?} (there are rate=N, ack=0 or 1, and on serial baud=N)"
                )));
            }
        }
        Ok(())
    }
}

fn plain(text: &str) -> Result<Link, LinkError> {
    let scheme = ["udp:", "serial:"].into_iter().find(|scheme| text.starts_with(scheme));
    match (text, scheme) {
        ("", _) => Err(LinkError("the link is empty".into())),
        ("-", _) => Ok(Link { endpoint: Endpoint::Stdio, rate: None, ack: false }),
        (_, Some(scheme)) => Err(LinkError(format!("{scheme} must be followed by //"))),
        _ if text.parse::<std::net::SocketAddr>().is_ok() => {
            Err(LinkError(format!("write udp://{text}")))
        }
        _ => Ok(PathBuf::from(text).into()),
    }
}

fn host_and_port(target: &str) -> Result<String, LinkError> {
    let problem = match target.rsplit_once(':') {
        None => "has no port",
        Some(("", _)) => "has no host",
        Some((_, port)) if port.parse::<u16>().is_err() => "has no port from 0 to 65535",
        Some((host, _)) if host.contains(':') && !host.ends_with(']') => {
            "needs brackets around its IPv6 address"
        }
        Some(_) => return Ok(target.into()),
    };
    Err(LinkError(format!("{target:?} {problem}")))
}

/// Names the endpoint, without options.
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.endpoint {
            Endpoint::Udp(target) => write!(f, "udp://{target}"),
            Endpoint::Serial { path, .. } => write!(f, "serial://{}", path.display()),
            Endpoint::File(path) => path.display().fmt(f),
            Endpoint::Stdio => f.write_str("-"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serial_is_one_way_and_paced_by_its_baud_rate_unless_told_otherwise() {
        let link: Link = "serial:///dev/ttyS0?baud=9600".parse().unwrap();
        assert_eq!((link.rate, link.ack), (Some(960), false));
        let link: Link = "serial:///dev/ttyS0?rate=100&ack=1".parse().unwrap();
        assert_eq!((link.rate, link.ack), (Some(100), true));
        let link: Link = "udp://[::1]:7000".parse().unwrap();
        assert_eq!(
            (link.rate, link.ack, link.to_string()),
            (None, true, "udp://[::1]:7000".into())
        );
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("tcp://a:1", "unknown scheme \"tcp\""),
            ("udp://host", "has no port"),
            ("udp://:1", "has no host"),
            ("udp://host:70000", "no port from 0 to 65535"),
            ("udp://::1:7000", "needs brackets"),
            ("udp:host:1", "followed by //"),
            ("127.0.0.1:7000", "write udp://127.0.0.1:7000"),
            ("udp://a:1?baud=1", "no option \"baud=1\""),
            ("serial://dev/ttyS0", "three slashes"),
            ("serial:///dev/ttyS0?baud=fast", "baud must be a whole number"),
            ("", "empty"),
        ] {
            let message = text.parse::<Link>().unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
