//! Sending a spool's unacknowledged frames again on one link, behind the context that they need.

use std::collections::VecDeque;

use emberwire_core::Millis;
use emberwire_core::delivery::{Permit, Window};
use emberwire_host::{Disk, Heap};

use crate::spool::{Entry, Need, Spool};

/// Catalogs and keyframes that the collector is taken to have. It keeps eight for each device.
const KNOWN: usize = 6;
/// After this many tries that the collector ignored while it answered others, a frame is taken as
/// refused. At 50% loss, that is wrong for one frame in 10^12.
const REFUSED: u8 = 40;
/// Milliseconds between further tries, while the frame cannot be set aside.
const REFUSED_PAUSE: u32 = 60_000;

/// A boot's catalog, or one of its keyframes.
type Context = (u32, Option<u32>);

/// What to send next.
#[derive(Default)]
pub(super) struct Resend {
    /// Bytes and spool numbers.
    pub frames: Vec<(Vec<u8>, u64)>,
    /// Whether a floor should follow.
    pub probe: bool,
    /// Whether the collector seems to refuse the last of the frames.
    pub refused: bool,
}

#[derive(Default)]
pub(super) struct Backlog {
    pub window: Window<Heap>,
    /// What was sent lately, the oldest first.
    known: VecDeque<Context>,
    paused_until: Option<Millis>,
}

impl Backlog {
    /// Notes a frame on its way out for the first time.
    pub fn note(&mut self, entry: &Entry) {
        self.learn((entry.boot, None));
        if let Need::Samples { epoch } = entry.need {
            self.learn((entry.boot, Some(epoch)));
        }
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.window.deadline().into_iter().chain(self.paused_until).min()
    }

    /// `elsewhere` says whether a frame is in flight on another link.
    pub fn next(
        &mut self,
        spool: &mut Spool<impl Disk>,
        elsewhere: impl Fn(u64) -> bool,
        now: Millis,
    ) -> Resend {
        self.window.handle_timeout(now);
        self.paused_until.take_if(|until| *until <= now);
        let permit = self.window.permit(now);
        let probe = permit == Permit::Probe;
        if permit == Permit::Wait || spool.is_empty() || self.paused_until.is_some() {
            return Resend::default();
        }
        let mut resend = Resend { probe, ..Resend::default() };
        let copy = |entry: &Entry| (entry.bytes.clone(), entry.number());
        if probe {
            self.known.clear();
            self.learn((spool.id().boot, None));
            resend.frames.extend(spool.catalog().map(copy));
        }
        let busy = |number| !probe && self.window.is_in_flight(number) || elsewhere(number);
        let Some(pending) = spool.head.next(busy) else { return resend };
        pending.tries = pending.tries.saturating_add(u8::from(!probe));
        let (entry, tries) = (pending.entry.clone(), pending.tries);
        if tries >= REFUSED && !probe {
            (resend.refused, self.paused_until) = (true, Some(now.after(REFUSED_PAUSE)));
        }

        let epoch = if let Need::Samples { epoch } = entry.need { Some(Some(epoch)) } else { None };
        for epoch in [None].into_iter().chain(epoch) {
            // A frame that keeps failing may lack its context, whatever was sent before.
            let fresh = self.learn((entry.boot, epoch));
            let context =
                spool.head.context(epoch).filter(|context| context.number() != entry.number());
            let wanted = |context: &&Entry| {
                fresh || tries > 1 && !self.window.is_in_flight(context.number())
            };
            resend.frames.extend(context.filter(wanted).map(copy));
        }
        resend.frames.push(copy(&entry));
        resend
    }

    /// Ends the pause after a refusal.
    pub fn resume(&mut self) {
        self.paused_until = None;
    }

    /// Returns whether the context was not known.
    fn learn(&mut self, context: Context) -> bool {
        let before = self.known.len();
        self.known.retain(|&known| known != context);
        let fresh = self.known.len() == before;
        if self.known.len() == KNOWN {
            self.known.pop_front();
        }
        self.known.push_back(context);
        fresh
    }
}
