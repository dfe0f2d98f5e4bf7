//! Any packets behind a valid check decode without a panic or a hang, on the heap and without one.
#![no_main]

use arbitrary::Arbitrary;
use emberwire_core::memory::Inline;
use emberwire_core::receive::{Handler, Options, Trust};
use emberwire_core::{Decoder, MAX_ENTRY, Millis};
use emberwire_fuzz::{Splice, Wrapping, forge, records};
use emberwire_io::Now;
use emberwire_schema::Body;

#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Genuine {
        first: u8,
        count: u8,
    },
    /// One of the session's packets with changes, which may replace all of it.
    Changed {
        frame: u8,
        changes: [Option<Splice<'a>>; 2],
    },
    Pause {
        seconds: u8,
    },
}

struct Ignore;

impl Handler for Ignore {}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step<'_>>| {
    let frames = &Wrapping::Bare.session().frames;
    let genuine = |index: u8| &frames[usize::from(index) % frames.len()];
    let (mut receiver, mut now) = (Wrapping::Bare.receiver(), Now::default());
    let mut small = Decoder::<Inline<4, 128, 512>>::new(Options::default());
    receiver.handle_frame(&frames[0], now);
    small.handle_frame(&frames[0], now.elapsed, Trust::UNSEALED, &mut Ignore);
    for step in steps.iter().take(32) {
        let sent = match step {
            Step::Genuine { first, count } => {
                (0..count % 16).map(|n| genuine(first.wrapping_add(n)).clone()).collect()
            }
            Step::Changed { frame, changes } => {
                vec![forge(genuine(*frame), changes.iter().flatten())]
            }
            Step::Pause { seconds } => {
                now.elapsed = Millis(now.elapsed.0 + 1000 * i64::from(*seconds));
                receiver.handle_timeout(now);
                small.handle_timeout(now.elapsed, &mut Ignore);
                Vec::new()
            }
        };
        for frame in sent {
            receiver.handle_frame(&frame, now);
            small.handle_frame(&frame, now.elapsed, Trust::UNSEALED, &mut Ignore);
        }
        for record in records(&mut receiver) {
            match &record.body {
                Body::Sample(sample) => {
                    assert_eq!(sample.values.len(), sample.layout.metrics.len())
                }
                Body::Compilation(entry) => assert!(entry.len() <= MAX_ENTRY),
                _ => {}
            }
            record.encode_message(&mut Vec::new());
        }
    }
    receiver.finish(now);
    small.finish(&mut Ignore);
});
