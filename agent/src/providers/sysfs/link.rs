//! A discrete card's PCIe link: what it runs at, and whether that is less than it should.

use std::path::Path;

use emberwire_levelzero::Bdf;
use emberwire_schema::Metric;

use super::Sysfs;
use super::card::Card;
use crate::providers::readings::{Missing, Provenance, Reading, Readings};

/// How sysfs begins the speed of each generation, from the first.
const SPEEDS: [&str; 6] = ["2.5", "5", "8", "16", "32", "64"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    generation: u32,
    width: u32,
}

/// What an Arc GPU's own function shows, whatever the card's real link is.
const INTERNAL: Link = Link { generation: 1, width: 1 };

impl Link {
    /// Gives `None` for "Unknown" and for a width of 0 or 255, which a device without a link has.
    pub fn parse(speed: &str, width: &str) -> Option<Self> {
        let speed = speed.split(' ').next()?.trim_end_matches(".0");
        let generation = (1..).zip(SPEEDS).find(|(_, known)| *known == speed)?.0;
        let width = width.parse().ok().filter(|lanes| (1..=32).contains(lanes))?;
        Some(Self { generation, width })
    }

    /// Adds its generation and width, as those of the port with this folder.
    pub fn fill(self, port: &Path, readings: &mut Readings) {
        for (metric, number) in
            [(Metric::PCIE_GENERATION, self.generation), (Metric::PCIE_WIDTH, self.width)]
        {
            readings.push(
                metric,
                Provenance::Kernel(port.into()),
                Ok(Reading::whole(number.into())),
            );
        }
    }
}

/// Adds the link's generation, width and health, if sysfs shows the real link.
pub fn fill(sysfs: &Sysfs, card: &Card, readings: &mut Readings) {
    // xe says so when a card has fallen back from PCIe 5 because that was unstable.
    let path = card.device.join("auto_link_downgrade_status");
    if sysfs.files.number(&path) == Some(Ok(1)) {
        readings.push(Metric::BUS_OK, Provenance::Kernel(path), Ok(Reading::flag(false)));
    }

    let Some(port) = slot_port(sysfs, &card.device) else { return };
    let text = |file| sysfs.files.text(&port.join(file));
    let Some((speed, width)) = text("current_link_speed").zip(text("current_link_width")) else {
        return;
    };
    let current =
        speed.and_then(|speed| Link::parse(&speed, &width?).ok_or_else(Missing::unsupported));
    let is_busy = sysfs.sleep().is_busy(&card.address.to_string());
    let is_healthy = current.clone().and_then(|current| judge(sysfs, port, current, is_busy));
    for (metric, outcome) in [
        (Metric::PCIE_GENERATION, current.clone().map(|link| link.generation)),
        (Metric::PCIE_WIDTH, current.map(|link| link.width)),
        (Metric::BUS_OK, is_healthy.map(u32::from)),
    ] {
        let outcome = outcome.map(|number| Reading::Number(number.into()));
        readings.push(metric, Provenance::Kernel(port.to_owned()), outcome);
    }
}

/// The port of the card that faces its slot. Intel's cards have a switch of their own, whose
/// upstream port lies two levels above the GPU and below another bridge.
fn slot_port<'a>(sysfs: &Sysfs, device: &'a Path) -> Option<&'a Path> {
    let own_most = most(sysfs, device);
    if own_most.is_some_and(|most| most != INTERNAL) {
        return Some(device);
    }
    let is_pci = |folder: &Path| {
        folder.file_name().and_then(|name| name.to_str()?.parse::<Bdf>().ok()).is_some()
    };
    let bridges: Vec<_> = device.ancestors().skip(1).take_while(|folder| is_pci(folder)).collect();
    let [_, upstream_port, _, ..] = bridges[..] else { return None };
    Some(upstream_port)
}

/// The most that a port can do.
fn most(sysfs: &Sysfs, port: &Path) -> Option<Link> {
    let text = |file| sysfs.files.constant(&port.join(file));
    Link::parse(&text("max_link_speed")?, &text("max_link_width")?)
}

/// Whether the link is all that both the card and its slot can do.
fn judge(sysfs: &Sysfs, port: &Path, current: Link, is_busy: bool) -> Result<bool, Missing> {
    let card = most(sysfs, port).ok_or_else(Missing::unsupported)?;
    let slot = port.parent().and_then(|bridge| most(sysfs, bridge)).unwrap_or(card);
    if current.width < card.width.min(slot.width) {
        Ok(false)
    } else if current.generation >= card.generation.min(slot.generation) {
        Ok(true)
    } else if is_busy {
        Ok(false)
    } else {
        Err(Missing::unknown("an idle card may slow its link to save power"))
    }
}
