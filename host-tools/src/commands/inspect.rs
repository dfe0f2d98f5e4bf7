//! `emberwire inspect`: a source's frames, and where its bytes go.

mod totals;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueHint;
use emberwire_core::Role;
use emberwire_host::{Endpoint, FrameInfo, Link, ReadEvent};
use emberwire_schema::text::printable;
use totals::Totals;

use crate::console::say;
use crate::input;
use crate::input::frames::FrameSource;
use crate::stop::{self, Interrupted};
use crate::{output, units};

const EXAMPLES: &str = "\
Examples:
  emberwire inspect capture.ew
  emberwire inspect store/ --summary --key-file fleet.key
  emberwire inspect udp://127.0.0.1:7355          Ctrl-C prints the totals";

/// Show a source's frames, and where its bytes go
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A link, a capture file, a store directory, or - for standard input
    #[arg(value_hint = ValueHint::AnyPath)]
    source: String,
    /// Show only the totals
    #[arg(long)]
    summary: bool,
    /// The key of sealed frames
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    key_file: Option<PathBuf>,
    /// Listen beyond loopback without a key
    #[arg(long)]
    insecure: bool,
    /// Exit with status 1 if anything was damaged or lost
    #[arg(long)]
    strict: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let (key_file, insecure) = (args.key_file.clone(), args.insecure);
    let options = input::Options { key_file, insecure, frames: true, ..Default::default() };
    let mut source = stop::uncaught(|| FrameSource::open(&args.source, &options))?;
    let is_udp = |link: Link| matches!(link.endpoint, Endpoint::Udp(_));
    let mut totals = Totals::new(args.source.parse().is_ok_and(is_udp));
    let mut out = output::stdout();
    loop {
        if stop::requested() && source.is_live() {
            source.stop();
        } else if stop::requested() {
            bail!(Interrupted);
        }
        match source.poll()? {
            ReadEvent::Frame(frame) => {
                if !args.summary {
                    list(&mut out, &frame, &totals)?;
                }
                totals.add_frame(&frame);
            }
            ReadEvent::Record(record) => totals.add_record(&record.body),
            ReadEvent::End => break,
            _ => out.flush()?,
        }
    }
    let gap = if args.summary || totals.is_empty() { "" } else { "\n" };
    write!(out, "{gap}{}", totals.table(source.progress().map(|progress| progress.total)))?;
    out.flush()?;

    let name = input::describe(&args.source);
    if let repeats @ 1.. = source.duplicates() {
        say!("{name}: {} had been seen before", units::count(repeats, "frame"));
    }
    input::report_problems(name, &source.problems(), args.strict)
}

/// Writes a frame's line, and the titles before the first. Lines come live, so widths are fixed.
fn list(out: &mut impl Write, frame: &FrameInfo, totals: &Totals) -> Result<()> {
    let mut line = |[node, session, counter, bytes, content]: [&str; 5]| {
        writeln!(out, "{node:16} {session:16} {counter:>8} {bytes:>5}  {content}")
    };
    if totals.is_empty() {
        line(["node", "session", "counter", "bytes", "frame"])?;
    }
    let held = if frame.was_held { " (came earlier)" } else { "" };
    Ok(line([
        &printable(&frame.node),
        &format!("{:016x}", frame.session.0),
        &frame.counter.map_or("-".into(), |counter| counter.to_string()),
        &totals.size_of(frame).to_string(),
        &(describe(frame.role) + held),
    ])?)
}

fn describe(role: Role) -> String {
    match role {
        Role::Catalog => "catalog".into(),
        Role::Keyframe { epoch, part: 0 } => format!("keyframe of epoch {epoch}"),
        Role::Keyframe { epoch, part } => format!("keyframe of epoch {epoch}, part {part}"),
        Role::Samples { epoch } => format!("samples of epoch {epoch}"),
        Role::Record { index, part: 0, last: true } => format!("control record {index}"),
        Role::Record { index, part, .. } => format!("control record {index}, part {part}"),
        Role::Fragment { number, starts_segment: false } => format!("compile fragment {number}"),
        Role::Fragment { number, .. } => format!("compile fragment {number}, starts a segment"),
        Role::Parity => "parity".into(),
        Role::Floor(floor) => format!("floor: boot {}, frame {}", floor >> 32, floor as u32),
        _ => "of a later version".into(),
    }
}
