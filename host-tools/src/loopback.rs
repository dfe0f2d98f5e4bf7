//! The rule that nothing listens beyond loopback without a key, unless it is told to.

use anyhow::{Result, bail};
use emberwire_host::{Endpoint, Link, udp};

use crate::usage::Usage;

/// Refuses a link on which other machines could send frames that nobody checks.
pub(crate) fn check(link: &Link, has_key: bool, insecure: bool) -> Result<()> {
    if let (Endpoint::Udp(target), false) = (&link.endpoint, has_key || insecure)
        && udp::resolve(target)?.iter().any(|address| !address.ip().to_canonical().is_loopback())
    {
        bail!(Usage(format!(
            "anyone who can reach {link} could forge frames; give --key-file, or --insecure to accept that"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_free_without_a_key_or_the_flag() {
        for (text, is_free) in [
            ("udp://127.0.0.1:7355", true),
            ("udp://[::1]:7355", true),
            ("udp://[::ffff:127.0.0.1]:7355", true),
            ("serial:///dev/ttyS0", true),
            ("udp://0.0.0.0:7355", false),
            ("udp://[::]:7355", false),
            ("udp://192.0.2.1:7355", false),
        ] {
            let link = text.parse().unwrap();
            assert_eq!(check(&link, false, false).is_ok(), is_free, "{text}");
            assert!(check(&link, true, false).is_ok() && check(&link, false, true).is_ok());
        }
    }
}
