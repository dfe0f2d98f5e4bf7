//! Running a sender over records, under virtual time.

use emberwire_core::{Anchor, Clock, FleetKey, Form, Frame, Millis, Origin, Role, SessionId};
use emberwire_host::{EncodeOptions, Encoder, Keys, append_frame};
use emberwire_schema::Body;

pub const ORIGIN: Origin<'static> = Origin::new("box", SessionId(1));
pub const FORMS: [Form; 3] = [Form::Bare, Form::Tagged, Form::Sealed];

/// A record's time and body. The senders' clocks read Unix time, so both come back as they are.
pub type Timed = (Millis, Body);

pub fn fleet() -> Keys {
    FleetKey::from_bytes([7; 32]).into()
}

/// A frame, and when it was sent.
#[derive(Clone, Debug)]
pub struct Sent {
    pub at: Millis,
    pub bytes: Vec<u8>,
    pub role: Role,
    pub records: u16,
}

impl Sent {
    pub fn new(at: Millis, frame: Frame<'_>) -> Self {
        Self { at, bytes: frame.bytes.into(), role: frame.role, records: frame.records }
    }

    pub fn is_samples(&self) -> bool {
        matches!(self.role, Role::Samples { .. })
    }
}

pub fn stream(frames: &[Sent]) -> Vec<u8> {
    let mut stream = Vec::new();
    frames.iter().for_each(|frame| append_frame(&mut stream, &frame.bytes));
    stream
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub origin: Origin<'static>,
    pub form: Form,
    pub batch: u16,
    pub parity: u8,
    pub frame_size: usize,
    /// Makes the sender a live one.
    pub max_delay: Option<u32>,
}

impl Setup {
    pub const BARE: Self = Self::of(Form::Bare);

    pub const fn of(form: Form) -> Self {
        Self { origin: ORIGIN, form, batch: 1, parity: 0, frame_size: 256, max_delay: None }
    }

    pub fn keys(&self) -> Option<Keys> {
        (self.form == Form::Sealed).then(fleet)
    }

    pub fn options(&self) -> EncodeOptions {
        let mut options = EncodeOptions::default();
        (options.batch, options.parity) = (self.batch, self.parity);
        (options.frame_size, options.max_delay) = (self.frame_size, self.max_delay);
        (options.keys, options.tagged) = (self.keys(), self.form != Form::Bare);
        options
    }

    /// An encoder that has no wall clock yet.
    pub fn encoder(&self) -> Encoder {
        Encoder::new(self.origin, &self.options()).unwrap()
    }

    /// The frames of a session that sends each record at its time, and closes.
    pub fn send(&self, records: &[Timed]) -> Vec<Sent> {
        self.run(records, true)
    }

    /// The same, for a session that loses power after its last record.
    pub fn send_and_crash(&self, records: &[Timed]) -> Vec<Sent> {
        self.run(records, false)
    }

    fn run(&self, records: &[Timed], closes: bool) -> Vec<Sent> {
        let (mut encoder, mut frames) = (self.encoder(), Vec::new());
        encoder.set_anchor(Anchor { unix_at_zero: 0, clock: Clock::Synced });
        for (now, body) in records {
            while let Some(due) = self.max_delay.and(encoder.deadline()).filter(|due| due < now) {
                let mut sink = |frame: Frame<'_>| frames.push(Sent::new(due, frame));
                encoder.handle_timeout(due, &mut sink).unwrap();
            }
            let mut sink = |frame: Frame<'_>| frames.push(Sent::new(*now, frame));
            encoder.write(*now, Some(*now), body, &mut sink).unwrap();
        }
        if closes {
            let now = records.last().map_or(Millis(0), |(at, _)| *at);
            encoder.close(now, &mut |frame: Frame<'_>| frames.push(Sent::new(now, frame))).unwrap();
        }
        frames
    }
}
