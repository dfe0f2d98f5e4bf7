//! The collector's own counters, as a scrape shows them.

use emberwire_collector::collector::Counts;

use super::drops::Drops;
use super::links::Links;
use crate::export::family;
use crate::export::prometheus::exposition::Page;

pub(super) fn page(counts: &Counts, links: &Links) -> Page {
    let mut page = Page::default();
    page.add(family::STORED, &[], counts.stored as f64);
    page.add(family::STORE_OK, &[], (!counts.failing).into());
    for dropped in Drops::new(counts, links.totals()).by_cause() {
        page.add(family::DROPPED, &[("cause", dropped.label)], dropped.frames as f64);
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
