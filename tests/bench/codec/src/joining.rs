//! Checks, on the very bytes whose size is measured, that a listener can join anywhere.

use anyhow::{Result, ensure};
use emberwire_core::receive::{FrameOutcome, Options, Trust};
use emberwire_core::{Decoder, Deframer, Millis, Scan, Value};
use emberwire_io::Heap;

use crate::measure::Codec;
use crate::ours::{OnSample, Samples};

const BOUND: usize = 64;

/// The most sample frames, counting one that is cut, from joining to the first sample.
pub fn longest_wait(samples: &Samples<'_>) -> Result<usize> {
    let mut wire = Vec::new();
    samples.encode(&mut wire)?;
    let frames: Vec<_> = wire.split_inclusive(|&byte| byte == 0).collect();
    let times = listen(frames.iter().copied()).collect::<Vec<_>>();
    let mut longest = 0;
    // Every place within a frame costs that frame, so its second byte stands for them all.
    for cut in 0..frames.len() {
        let heard = [&frames[cut][1..]].into_iter().chain(frames[cut + 1..].iter().copied());
        let Some(due) = times[cut + 1..].iter().find_map(|times| times.first()) else { break };
        let first = listen(heard).enumerate().find(|(_, times)| !times.is_empty());
        let (after, decoded) = first.unwrap_or_default();
        let wait = times[cut..=cut + after].iter().filter(|times| !times.is_empty()).count();
        ensure!(decoded.contains(due) && wait <= BOUND, "joining in frame {cut} fails");
        longest = longest.max(wait);
    }
    Ok(longest)
}

/// The times of the samples that each frame brings out.
fn listen<'a>(frames: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = Vec<Millis>> {
    let (mut deframer, mut decoder) = (Deframer::new(), Decoder::<Heap>::new(Options::default()));
    frames.map(move |bytes| {
        let mut times = Vec::new();
        let handler = &mut OnSample(|at: Millis, _: &[Value]| times.push(at));
        deframer.feed(bytes, |scan| {
            matches!(scan, Scan::Frame(frame)
                if decoder.handle_frame(frame, Millis(0), Trust::UNSEALED, handler) == FrameOutcome::Verified)
        });
        times
    })
}
