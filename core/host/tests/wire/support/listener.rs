//! A receiver that keeps all it yields, and checks it against what was sent.

use emberwire_core::{Deframer, Millis};
use emberwire_host::{Item, Keys, Now, Receiver, ReceiverOptions, Stats};
use emberwire_schema::pb::v1::{self, loss::Cause};
use emberwire_schema::{Body, Record, UnixMillis};

use super::{Medium, Sent, Setup, Timed};

pub struct Listener {
    pub receiver: Receiver,
    deframer: Box<Deframer>,
    pub now: Now,
    /// Everything but the losses.
    pub records: Vec<Record>,
    pub losses: Vec<Record>,
    pub text: String,
    pub notices: Vec<String>,
}

impl Listener {
    /// A listener that expects every session to close.
    pub fn new(keys: Option<Keys>) -> Self {
        let mut options = ReceiverOptions::default();
        (options.keys, options.complete) = (keys, true);
        let (deframer, now, records, losses, text, notices) = Default::default();
        Self { receiver: Receiver::new(options), deframer, now, records, losses, text, notices }
    }

    /// A listener that has had all of `frames`.
    pub fn of<'a>(setup: &Setup, frames: impl IntoIterator<Item = &'a Sent>) -> Self {
        let mut listener = Self::new(setup.keys());
        listener.frames(frames);
        listener.finish();
        listener
    }

    pub fn wait_until(&mut self, time: Millis) {
        if time > self.now.elapsed {
            self.now = Now { elapsed: time, wall: UnixMillis(time.0) };
            self.receiver.handle_timeout(self.now);
            self.collect();
        }
    }

    /// Takes frames at the times when they were sent.
    pub fn frames<'a>(&mut self, frames: impl IntoIterator<Item = &'a Sent>) {
        for frame in frames {
            self.wait_until(frame.at);
            self.take(Medium::Datagrams, &frame.bytes);
        }
    }

    pub fn take(&mut self, medium: Medium, mut bytes: &[u8]) {
        match medium {
            Medium::Datagrams => _ = self.receiver.handle_frame(bytes, self.now),
            Medium::Stream => {
                while !bytes.is_empty() {
                    bytes =
                        self.deframer.feed(bytes, |scan| self.receiver.handle_scan(scan, self.now));
                }
            }
        }
        self.collect();
    }

    /// The stream has paused.
    pub fn idle(&mut self) {
        self.deframer.idle(|scan| self.receiver.handle_scan(scan, self.now));
        self.collect();
    }

    pub fn finish(&mut self) {
        self.deframer.finish(|scan| self.receiver.handle_scan(scan, self.now));
        self.receiver.finish(self.now);
        self.collect();
    }

    pub fn stats(&self) -> Stats {
        *self.receiver.stats()
    }

    /// The losses of that cause.
    pub fn lost(&self, cause: Cause) -> impl Iterator<Item = &v1::Loss> {
        self.losses.iter().filter_map(move |record| match &record.body {
            Body::Loss { loss, .. } if loss.cause() == cause => Some(loss),
            _ => None,
        })
    }

    /// How many records were reported missing, and did not come after all.
    pub fn missing(&self) -> usize {
        let reported: u64 = self.lost(Cause::Link).map(|loss| loss.records).sum();
        (reported - self.stats().recovered) as usize
    }

    /// Checks that each record is one of `sent`, whose times rise, and that none came twice.
    #[track_caller]
    pub fn assert_never_wrong(&self, sent: &[Timed]) {
        let mut seen = vec![false; sent.len()];
        for record in &self.records {
            let found = sent.binary_search_by_key(&record.time.0, |(at, _)| at.0);
            let Ok(index) = found else { panic!("never sent: {record:?}") };
            assert_eq!(record.body, sent[index].1, "wrong at {:?}", record.time);
            assert!(!std::mem::replace(&mut seen[index], true), "repeated: {record:?}");
        }
    }

    /// Checks also that this many records are missing, and that they were reported.
    #[track_caller]
    pub fn assert_lacks(&self, count: usize, sent: &[Timed]) {
        self.assert_never_wrong(sent);
        assert_eq!((sent.len() - self.records.len(), self.missing()), (count, count));
    }

    /// Checks that all of `sent` came, and that nothing else was said.
    #[track_caller]
    pub fn assert_flawless(&self, sent: &[Timed]) {
        self.assert_lacks(0, sent);
        assert!(self.losses.is_empty(), "{:?}", self.losses);
        assert!(self.stats().is_clean() && self.notices.is_empty(), "{:?}", self.stats());
    }

    fn collect(&mut self) {
        while let Some(item) = self.receiver.pop() {
            match item {
                Item::Record(record @ Record { body: Body::Loss { .. }, .. }) => {
                    self.losses.push(record)
                }
                Item::Record(record) => self.records.push(record),
                Item::Text(text) => self.text += &text,
                Item::Notice(notice) => self.notices.push(notice),
                other => panic!("a receiver yielded {other:?}"),
            }
        }
    }
}
