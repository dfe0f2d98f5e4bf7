//! `emberwire decode`: records from a source to standard output.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{ValueEnum, ValueHint};

use crate::console::Muted;
use crate::format::Sink;
use crate::format::csv::Csv;
use crate::format::json::Json;
use crate::format::message::MessageName;
use crate::format::proto::Proto;
use crate::format::text::Text;
use crate::input::filter::KindArg;
use crate::input::{self, Input, Next};
use crate::output;
use crate::usage::Usage;

/// How long a live record may wait in the buffer while others keep coming.
const MAX_DELAY: Duration = Duration::from_millis(100);

const EXAMPLES: &str = "\
Examples:
  emberwire decode serial:///dev/ttyUSB0?baud=115200 --elf firmware.elf
  emberwire decode capture.ew --format csv > samples.csv
  emberwire decode store/ --node edge-7 --kind event,loss --since 2h
  emberwire decode capture.ew --format proto --message xla.CompilationLogEntry > compiles.pb";

/// Print a source's records as text, JSON, CSV or protobuf
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A link, a capture file, a store directory, or - for standard input
    #[arg(value_hint = ValueHint::AnyPath)]
    source: String,
    /// How to write the records [default: text on a terminal, else json]
    #[arg(long)]
    format: Option<Format>,
    /// Write only these messages, without the Record around them
    #[arg(long, value_name = "NAME", ignore_case = true)]
    message: Option<MessageName>,
    /// Go on reading a store as it grows
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    input: input::Options,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// Canonical proto3 JSON, one message to a line
    Json,
    /// One line for people to read for each record
    Text,
    /// The sample CSV, which `encode` reads
    Csv,
    /// Length-delimited protobuf
    Proto,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let terminal = io::stdout().is_terminal();
    let format = args.format.unwrap_or(if terminal { Format::Text } else { Format::Json });
    let only = args.message;
    match format {
        Format::Csv if only.is_some_and(|only| only != MessageName::Record) => {
            bail!(Usage("--message does not apply to CSV".into()))
        }
        Format::Proto => output::refuse_terminal("--format proto")?,
        _ => {}
    }
    let options = input::Options { follow: args.follow, ..args.input.clone() };
    let input = Input::open(&args.source, &options)?;
    let mut input = if terminal { input.without_bar() } else { input };
    let out = output::stdout();
    let mut sink: Box<dyn Sink> = match format {
        Format::Json => Box::new(Json::new(out, only)),
        Format::Text => Box::new(Text::new(out, only)),
        Format::Proto => Box::new(Proto::new(out, only)),
        Format::Csv if input.is_repeatable() => {
            Box::new(csv_with_all_columns(out, &args.source, &options)?)
        }
        Format::Csv => Box::new(Csv::new(out)),
    };
    // What was read before a failure is written all the same.
    let copied = copy(&mut input, &mut *sink);
    copied.and(sink.finish())?;
    input.finish()
}

fn copy(input: &mut Input, sink: &mut dyn Sink) -> Result<()> {
    let (live, mut flushed) = (input.is_live(), Instant::now());
    loop {
        match input.next()? {
            Next::Record(record) => {
                sink.write(&record)?;
                if !live || flushed.elapsed() < MAX_DELAY {
                    continue;
                }
            }
            Next::Idle => {}
            Next::End => return Ok(()),
        }
        sink.flush()?;
        flushed = Instant::now();
    }
}

/// Reads the source once just for its columns.
fn csv_with_all_columns<W: Write>(
    out: W,
    source: &str,
    options: &input::Options,
) -> Result<Csv<W>> {
    let mut csv = Csv::new(out);
    let mut options = options.clone();
    options.filter.kinds = vec![KindArg::Sample];
    // The second reading gives the same messages and the same error, so this one stays silent.
    let _quiet = Muted::begin();
    let _ = Input::open(source, &options)?.for_each(|record| csv.declare(&record));
    Ok(csv)
}
