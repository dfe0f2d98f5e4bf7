//! A link that keeps its frames, and a decoder's view of them.

use embedded_io::ErrorKind;
use emberwire_core::memory::Inline;
use emberwire_core::receive::{Gap, Handler, Options, Rejection, Trust};
use emberwire_core::{Decoder, Description, Frame, FrameSink, Millis, Origin, Record, Value};

#[derive(Default)]
pub struct Link(pub Vec<Vec<u8>>);

impl FrameSink for Link {
    fn send(&mut self, frame: Frame<'_>) -> Result<(), ErrorKind> {
        self.0.push(frame.bytes.to_vec());
        Ok(())
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Received {
    pub samples: Vec<(Millis, Vec<Value>)>,
    pub messages: Vec<(Millis, String)>,
    pub entries: Vec<(Option<Millis>, Vec<u8>)>,
    pub missing: u32,
}

impl Handler for Received {
    fn sample(&mut self, _: &Origin<'_>, _: Description<'_>, at: Millis, values: &[Value]) {
        self.samples.push((at, values.to_vec()));
    }

    fn record(&mut self, _: &Origin<'_>, at: Millis, record: &Record<'_>) {
        let Record::Event(event) = record else { panic!("unexpected {record:?}") };
        self.messages.push((at, event.message.into()));
    }

    fn compilation(&mut self, _: &Origin<'_>, at: Option<Millis>, entry: &[u8]) {
        self.entries.push((at, entry.to_vec()));
    }

    fn gap(&mut self, _: &Origin<'_>, gap: &Gap<'_>) {
        self.missing += gap.records;
    }

    fn rejected(&mut self, why: Rejection<'_>) {
        assert_eq!(why, Rejection::Duplicate);
    }
}

/// Decodes the frames of one session.
pub fn decode(frames: &[impl AsRef<[u8]>]) -> Received {
    let mut decoder = Decoder::<Inline<16, 256, 1024>>::new(Options::default());
    let mut received = Received::default();
    for frame in frames {
        decoder.handle_frame(frame.as_ref(), Millis(0), Trust::UNSEALED, &mut received);
    }
    decoder.finish(&mut received);
    received
}
