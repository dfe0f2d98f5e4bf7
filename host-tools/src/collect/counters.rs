//! The collector's own counters, as a scrape shows them.

use emberwire_io::collector::Counts;

use super::Links;
use super::report::Drops;
use crate::prometheus::{Page, family};

pub(super) fn page(counts: &Counts, links: &Links) -> Page {
    let mut page = Page::default();
    page.add(family::STORED, &[], counts.stored as f64);
    page.add(family::STORE_OK, &[], (!counts.failing).into());
    for (cause, frames) in Drops::of(counts, links).labelled() {
        page.add(family::DROPPED, &[("cause", cause)], frames as f64);
    }
    for link in links.iter() {
        let (name, counts) = (("link", link.name.as_str()), &link.counts);
        page.add(family::LINK_BYTES, &[name], counts.bytes as f64);
        page.add(family::LINK_ACKS, &[name], counts.acks as f64);
        for (outcome, frames) in [
            ("verified", counts.verified),
            ("held", counts.held),
            ("rejected", counts.rejected),
            ("junk", counts.junk),
            ("overflowed", link.overflowed()),
        ] {
            page.add(family::LINK_FRAMES, &[name, ("outcome", outcome)], frames as f64);
        }
    }
    page
}
