//! `emberwire collect`: listening on links, and keeping what comes in a store.

mod drops;
mod key_file;
mod links;
mod metrics;
mod report;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueHint;
use drops::Drops;
use emberwire_collector::collector::Options;
use emberwire_host::{Directory, Keys, Link, Now, ReadEvent, Service};
use emberwire_schema::time::parse_duration;
use key_file::KeyFile;
use links::{Collector, Links};
use report::Report;

use crate::console::say;
use crate::export::prometheus::{self, Exporter};
use crate::usage::Usage;
use crate::{loopback, stop, wording};

/// How long a quiet link keeps a signal from being seen.
const POLL: Duration = Duration::from_millis(100);
/// How often the key file is checked, and the counters are published.
const HOUSEKEEPING: Duration = Duration::from_secs(1);
/// The fewest segments in a full store, by default. Removing one then costs little of its history.
const MIN_SEGMENTS: u64 = 16;

/// A smaller segment would be mostly copies, and a smaller limit is likelier a forgotten unit.
const MIN_SIZE: u64 = 4096;

const EXAMPLES: &str = "\
Examples:
  emberwire collect udp://127.0.0.1:7355 --store store/
  emberwire collect udp://0.0.0.0:7355 --store store/ --key-file fleet.key --max-age 30d
  emberwire collect udp://127.0.0.1:7355 --store store/ --metrics 127.0.0.1:9464
  emberwire collect serial:///dev/ttyUSB0?baud=9600 udp://[::1]:7355 --store store/";

/// Receive from many nodes, store their frames and acknowledge them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Where to listen: udp://HOST:PORT or serial:///dev/ttyUSB0?baud=115200
    #[arg(value_name = "LINK", required = true)]
    links: Vec<Link>,
    /// The store's directory, which is created if need be
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    store: PathBuf,
    /// Accept only frames that these keys open. It is read again when it changes, and on SIGHUP
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    key_file: Option<PathBuf>,
    /// Listen beyond loopback without a key
    #[arg(long)]
    insecure: bool,
    /// Remove the oldest segments to keep the store within this size
    #[arg(long, value_name = "SIZE", default_value = "10GiB", value_parser = parse_size)]
    max_size: u64,
    /// Remove segments that ended this long ago, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_age: Option<Duration>,
    /// Start a new segment at this size [default: 64MiB, or a sixteenth of --max-size if less]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    segment_size: Option<u64>,
    /// Start a new segment after this long
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_duration)]
    segment_age: Duration,
    #[command(flatten)]
    prometheus: prometheus::Args,
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<bytesize::ByteSize>().ok().filter(|size| size.0 >= MIN_SIZE);
    size.map(|size| size.0).ok_or("expected a size of at least 4KiB, such as 500MB or 10GiB")
}

impl Args {
    fn options(&self, keys: Option<Keys>) -> Result<Options> {
        let mut options = Options::default();
        let default_size = options.segment_bytes.min(self.max_size / MIN_SEGMENTS);
        options.segment_bytes = self.segment_size.unwrap_or(default_size);
        if options.segment_bytes > self.max_size / 2 {
            bail!(Usage("--max-size must be at least twice --segment-size".into()));
        }
        if self.segment_age < Duration::from_secs(1) || self.max_age == Some(Duration::ZERO) {
            bail!(Usage("--segment-age must be at least 1s, and --max-age above 0s".into()));
        }
        // Data goes a segment at a time, so a long segment would outlive the limit.
        options.segment_age =
            self.max_age.map_or(self.segment_age, |age| age.min(self.segment_age));
        (options.max_bytes, options.max_age, options.keys) = (self.max_size, self.max_age, keys);
        options.records = self.prometheus.needs_records();
        options.compilations = options.records;
        Ok(options)
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    for link in &args.links {
        loopback::check(link, args.key_file.is_some(), args.insecure)?;
    }
    let (mut key_file, keys) = KeyFile::open(args.key_file.as_deref())?;
    let options = args.options(keys.clone())?;
    // The links come first, so that what arrives while the store is opened waits in their queue.
    let mut links = Links::open(&args.links)?;
    let (start, store) = (Instant::now(), args.store.display());
    let disk =
        Directory::claim(&args.store).with_context(|| format!("cannot use the store {store}"))?;
    let mut collector = Collector::open(disk, options, Now::since(start))
        .with_context(|| format!("cannot use the store {store}"))?;
    let exporter = Exporter::start(&args.prometheus, &args.store, keys)?;
    exporter.tick(|| metrics::page(&collector.counts(), &links))?;
    links.iter().for_each(|link| say!("listening on {}", link.name));
    let mut service = Service::ready(|warning| say!("{warning}"));

    let (mut report, mut last_housekeeping) = (Report::new(start), start);
    while !stop::requested() {
        let left = collector.deadline().0.saturating_sub(Now::since(start).elapsed.0);
        let timeout = POLL.min(Duration::from_millis(left.try_into().unwrap_or(0)));
        links.deliver(&mut collector, &mut report, start, timeout);
        collector.handle_timeout(Now::since(start));
        drain_collector(&mut collector, &mut links, &mut report, &exporter, start);
        // A full disk does not starve the watchdog, as a restart would not mend it.
        service.alive();
        if last_housekeeping.elapsed() >= HOUSEKEEPING {
            last_housekeeping = Instant::now();
            if let Some(keys) = key_file.reload(&mut report) {
                exporter.set_keys(&keys);
                collector.set_keys(keys, Now::since(start));
            }
            let counts = collector.counts();
            report.drops(Drops::new(&counts, links.totals()));
            exporter.tick(|| metrics::page(&counts, &links))?;
        }
    }

    drop(service);
    links.drain(&mut collector, &mut report, start);
    let stored = collector.close(Now::since(start));
    drain_collector(&mut collector, &mut links, &mut report, &exporter, start);
    report::totals(&collector.counts(), links.totals());
    links.close();
    ensure!(stored, "the store {store} could not be written to at the end");
    Ok(())
}

/// Sends the collector's acknowledgements, and passes on its records and notices.
fn drain_collector(
    collector: &mut Collector,
    links: &mut Links,
    report: &mut Report,
    exporter: &Exporter,
    start: Instant,
) {
    while let Some((peer, ack)) = collector.poll_ack_at(Now::since(start)) {
        links.send(peer, &ack);
    }
    while let Some(event) = collector.pop_event() {
        match event {
            ReadEvent::Record(record) => exporter.observe(&record),
            ReadEvent::Notice(notice) => report.notice(&wording::notice(&notice)),
            _ => {}
        }
    }
}
