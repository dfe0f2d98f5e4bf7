//! Timing codecs in turns, and printing the table.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use peak_alloc::PeakAlloc;

/// Counts for every side alike. zstd's own buffers come from `malloc`, which it does not see.
#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// Sides take turns, so that a change in the machine's speed meets them all.
const ROUNDS: u32 = 5;
const TURN: Duration = Duration::from_millis(50);

/// One way to put some records on a byte stream.
pub trait Codec {
    fn encode(&self, wire: &mut Vec<u8>) -> Result<()>;

    /// Decodes all of `wire`. With `check`, returns whether that gave the records that were encoded.
    fn decode(&self, wire: &[u8], check: bool) -> Result<bool>;
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub bytes: usize,
    /// Seconds.
    pub encode: f64,
    pub decode: f64,
}

/// Prints each side's cost per unit, and its speed as a multiple of the first side's.
pub fn compare((unit, count): (&str, usize), sides: &[(&str, &[&dyn Codec])]) -> Result<Vec<Cost>> {
    let mut best = Vec::<Cost>::new();
    for _ in 0..ROUNDS {
        for (index, (name, codecs)) in sides.iter().enumerate() {
            let new = cost(codecs).with_context(|| format!("{name} failed"))?;
            match best.get_mut(index) {
                Some(old) => {
                    (old.encode, old.decode) =
                        (old.encode.min(new.encode), old.decode.min(new.decode));
                }
                None => best.push(new),
            }
        }
    }
    println!(
        "{:28} {:>7} {:>10} {:>6} {:>10} {:>6}",
        format!("per {unit}"),
        "bytes",
        "encode ns",
        "speed",
        "decode ns",
        "speed"
    );
    for ((name, _), cost) in sides.iter().zip(&best) {
        let [bytes, encode, decode] =
            [cost.bytes as f64, cost.encode * 1e9, cost.decode * 1e9].map(|all| all / count as f64);
        let (faster, back) = (best[0].encode / cost.encode, best[0].decode / cost.decode);
        println!("{name:28} {bytes:7.2} {encode:10.0} {faster:6.2} {decode:10.0} {back:6.2}");
    }
    Ok(best)
}

/// The codecs' costs together.
pub fn cost(codecs: &[&dyn Codec]) -> Result<Cost> {
    let mut sum = Cost { bytes: 0, encode: 0.0, decode: 0.0 };
    let turn = TURN / codecs.len() as u32;
    for codec in codecs {
        let mut wire = Vec::new();
        sum.encode += fastest(turn, || {
            wire.clear();
            codec.encode(&mut wire)
        })?;
        ensure!(codec.decode(&wire, true)?, "other records came back than were encoded");
        sum.decode += fastest(turn, || codec.decode(&wire, false).map(drop))?;
        sum.bytes += wire.len();
    }
    Ok(sum)
}

fn fastest(turn: Duration, mut job: impl FnMut() -> Result<()>) -> Result<f64> {
    let (began, mut best) = (Instant::now(), Duration::MAX);
    while best == Duration::MAX || began.elapsed() < turn {
        let start = Instant::now();
        job()?;
        best = best.min(start.elapsed());
    }
    Ok(best.as_secs_f64())
}

/// The most bytes that encoding or decoding holds, besides the records and the wire.
pub fn peak_heap(codec: &dyn Codec) -> Result<usize> {
    let mut wire = Vec::new();
    codec.encode(&mut wire)?;
    wire.clear();
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    codec.encode(&mut wire)?;
    codec.decode(&wire, false)?;
    Ok(HEAP.peak_usage() - before)
}
