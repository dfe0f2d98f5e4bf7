//! Any mix of noise and stretches of a genuine byte stream yields only records that were sent, each
//! once, and the counts add up.
#![no_main]

use arbitrary::Arbitrary;
use emberwire_core::{Deframer, Millis};
use emberwire_fuzz::{Wrapping, records};
use emberwire_io::Now;

#[derive(Arbitrary, Debug)]
enum Step<'a> {
    Noise(&'a [u8]),
    Text { line: &'a str, times: u8 },
    Genuine { from: u16, len: u16 },
    Pause { seconds: u8 },
}

libfuzzer_sys::fuzz_target!(|input: (Wrapping, Vec<Step<'_>>)| {
    let (wrapping, steps) = input;
    let (session, mut receiver) = (wrapping.session(), wrapping.receiver());
    let (mut deframer, mut now) = (Deframer::new(), Now::default());
    for step in steps.iter().take(64) {
        let text;
        let mut bytes = match *step {
            Step::Noise(bytes) => bytes,
            Step::Text { line, times } => {
                text = line.repeat(usize::from(times % 32));
                text.as_bytes()
            }
            Step::Genuine { from, len } => {
                let rest = &session.stream[usize::from(from) % session.stream.len()..];
                &rest[..rest.len().min(usize::from(len % 2048))]
            }
            Step::Pause { seconds } => {
                now.elapsed = Millis(now.elapsed.0 + 1000 * i64::from(seconds));
                deframer.idle(|scan| receiver.handle_scan(scan, now));
                receiver.handle_timeout(now);
                &[]
            }
        };
        while !bytes.is_empty() {
            bytes = deframer.feed(bytes, |scan| receiver.handle_scan(scan, now));
        }
    }
    deframer.finish(|scan| receiver.handle_scan(scan, now));
    receiver.finish(now);

    session.count_missing(records(&mut receiver));
    let stats = receiver.stats();
    let (accounted, sent) =
        (stats.records + stats.lost - stats.recovered, session.bodies.len() as u64);
    let closed = stats.verified > 0 && stats.unclosed == 0;
    assert!(if closed { accounted == sent } else { accounted <= sent }, "{stats:?}");
});
