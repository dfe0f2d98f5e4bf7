//! What a metered link carries: the real uplink and collector, for a day of virtual time.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use emberwire_core::{Anchor, Clock, Millis};
use emberwire_io::uplink::{SpoolOptions, Transmit, Uplink};
use emberwire_io::{Collector, Directory, EncodeOptions, Keys, Now, collector};
use emberwire_schema::{Body, UnixMillis, csv};

const DAY: i64 = 86_400;
const START: i64 = 1_780_000_000_000;
/// IPv4 and UDP.
const HEADERS: usize = 28;

#[derive(clap::Args)]
pub struct Options {
    /// A sample CSV of one device, whose rows are sent round and round
    #[arg(long, value_name = "FILE")]
    samples: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    let path = &options.samples;
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let rows = csv::Reader::new(file, csv::Options::default())?.map(|row| Ok(row?.body));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    ensure!(!rows.is_empty(), "{} has no rows", path.display());
    println!("MB in 30 days: sealed, spooled and acknowledged, with IPv4 and UDP headers");
    println!("{:>9} {:>10} {:>8} {:>8} {:>8}", "interval", "max-delay", "up", "down", "both");
    for (interval, max_delay) in [(1, 10), (1, 1), (10, 600)] {
        let [up, down] = day(&rows, interval, max_delay)?.map(|bytes| bytes as f64 * 30.0 / 1e6);
        println!("{interval:8}s {max_delay:9}s {up:8.1} {down:8.1} {:8.1}", up + down);
    }
    Ok(())
}

/// Bytes in each direction. The settings are in seconds.
fn day(rows: &[Body], interval: i64, max_delay: i64) -> Result<[usize; 2]> {
    // A day's syncs would take minutes on a disk.
    let folder = tempfile::tempdir_in("/dev/shm")?;
    let claim = |name| Directory::claim(&folder.path().join(name));
    let (mut encode, mut collect) = (EncodeOptions::default(), collector::Options::default());
    encode.batch = (max_delay / interval).clamp(1, 60) as u16;
    (encode.max_delay, encode.frame_size) = (Some(max_delay as u32 * 1000), 1200);
    encode.keys = Some(Keys::generate()?);
    collect.keys = encode.keys.clone();

    let at = |millis| Now { elapsed: Millis(millis), wall: UnixMillis(START + millis) };
    let mut collector = Collector::open(claim("store")?, collect, at(0))?;
    let mut uplink = Uplink::new(&["udp://127.0.0.1:7355".parse()?]);
    let spool = (claim("spool")?, SpoolOptions::default());
    let node = uplink.add_node("edge-box-07", &encode, Some(spool), UnixMillis(START))?;
    uplink.set_anchor(node, Anchor { unix_at_zero: START, clock: Clock::Synced });

    let (mut rows, [mut up, mut down]) = (rows.iter().cycle(), [0; 2]);
    for now in (0..DAY * 1000).step_by(100).map(Millis) {
        if now.0 % (interval * 1000) == 0 {
            uplink.write(node, now, now, rows.next().context("no rows")?);
        }
        uplink.handle_timeout(now);
        while let Transmit::Frame(frame) = uplink.poll_transmit(0, now) {
            up += HEADERS + frame.len();
            collector.handle_frame(Some(()), &frame, at(now.0));
        }
        collector.handle_timeout(at(now.0));
        while let Some(((), ack)) = collector.poll_ack() {
            down += HEADERS + ack.len();
            uplink.handle_reply(0, &ack, now);
        }
    }
    ensure!(collector.counts().stored > 0 && collector.counts().repeated == 0, "delivery failed");
    Ok([up, down])
}
