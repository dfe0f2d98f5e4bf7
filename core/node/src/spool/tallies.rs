//! Which collectors are asked about dropped frames.
//!
//! If any collector's acknowledgement releases a frame, all links share one tally of dropped frames.
//! If each collector is to get every frame, each link has its own.

use std::ops::RangeInclusive;

use emberwire_core::Millis;
use serde::{Deserialize, Serialize};

use super::dropped::{Dropped, Gap};
use super::summary::CatalogCopy;

/// The catalogs that make the collectors of these links answer about the sessions of dropped frames.
pub(crate) struct Question {
    pub links: RangeInclusive<usize>,
    pub catalogs: Vec<CatalogCopy>,
}

/// One tally, or one for each link. There is none only until [`set_count`](Self::set_count).
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Tallies(Vec<Dropped>);

impl Tallies {
    /// If the number of tallies changes, it is not known which belongs to which link. Each link is
    /// then asked about the most frames that any was.
    pub fn set_count(&mut self, count: usize) {
        if count != self.0.len() {
            let fullest = self.0.drain(..).max_by_key(|it| (it.records_since(None), it.last()));
            self.0 = vec![fullest.unwrap_or_default(); count];
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn place_of(&self, link: usize) -> usize {
        link.min(self.0.len() - 1)
    }

    pub fn of(&self, link: usize) -> &Dropped {
        &self.0[self.place_of(link)]
    }

    pub fn of_mut(&mut self, link: usize) -> &mut Dropped {
        let place = self.place_of(link);
        &mut self.0[place]
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Dropped> {
        self.0.iter_mut()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Dropped::is_empty)
    }

    /// Adds the gaps to each tally. A collector that has the frames clears them with its next answer.
    pub fn add(&mut self, gaps: &[Gap], catalog: Option<&CatalogCopy>, detail: usize) {
        self.iter_mut().for_each(|tally| tally.add(gaps.to_vec(), catalog, detail));
    }

    /// When a collector is next asked about dropped frames, if there are any.
    pub fn ask_at(&self) -> Option<Millis> {
        self.0.iter().filter_map(Dropped::ask_at).min()
    }

    /// Takes the questions that are due.
    pub fn questions(&mut self, now: Millis) -> Vec<Question> {
        let is_shared = self.count() == 1;
        let is_due = |tally: &Dropped| tally.ask_at().is_some_and(|due| due <= now);
        let ask = |(link, tally): (usize, &mut Dropped)| Question {
            links: if is_shared { 0..=usize::MAX } else { link..=link },
            catalogs: tally.questions(now),
        };
        self.iter_mut().enumerate().filter(|(_, tally)| is_due(tally)).map(ask).collect()
    }

    /// The most records that any collector may lack, of those dropped after `time` or of all.
    pub fn records_since(&self, time: Option<Millis>) -> u64 {
        self.0.iter().map(|tally| tally.records_since(time)).max().unwrap_or(0)
    }
}
