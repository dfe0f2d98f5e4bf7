//! `emberwire encode`: a capture from a sample CSV, compile entries or an XLA dump directory.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueHint;
use emberwire_host::{CaptureWriter, EncodeOptions, Keys};
use emberwire_schema::csv::UNNAMED_NODE;

use crate::console::{ProgressDisplay, say};
use crate::import::Import;
use crate::import::csv_args::CsvArgs;
use crate::import::detect::ImportFormat;
use crate::input::cannot_read;
use crate::stop::{self, Interrupted};
use crate::usage::Usage;
use crate::{output, units};

const EXAMPLES: &str = "\
Examples:
  emberwire encode samples.csv -o samples.ew --batch 60
  emberwire encode compiles.pb -o compiles.ew --parity 25
  emberwire encode xla-dump/ -o compiles.ew --node edge-7";

/// Write a capture from a sample CSV, compile entries or an XLA dump directory
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A sample CSV, length-delimited xla.CompilationLogEntry (.pb), an XLA dump directory, or -
    #[arg(value_hint = ValueHint::AnyPath)]
    input: String,
    /// The capture to write, or - for standard output. A failure leaves an existing file as it was
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// Most samples in one frame
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// Add this share of erasure parity to compile entries
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=100))]
    parity: u8,
    /// Seal the frames with this key
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    key_file: Option<PathBuf>,
    /// The node of records that name none [default: that of a node's key file, or "unnamed"]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    csv: CsvArgs,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    if args.output == Path::new("-") {
        output::refuse_terminal("a capture")?;
    }
    output::refuse_same_file(&args.input, &args.output)?;
    let options = encode_options(args)?;
    // A node's own key file can seal for no other name.
    let node = args.node.as_deref().or(options.keys.as_ref().and_then(Keys::node));
    let import = stop::uncaught(|| open(args, node.unwrap_or(UNNAMED_NODE)));
    let mut import = import.with_context(|| cannot_read(&args.input))?;
    let records = output::replace(&args.output, |out| {
        copy(&mut import, &args.input, CaptureWriter::new(out, options))
    })?;
    say!("encoded {}", units::count(records, "record"));
    Ok(())
}

fn open(args: &Args, node: &str) -> Result<Import> {
    if args.input.contains("://") {
        bail!(Usage("encode reads files: `emberwire collect` records a link".into()));
    }
    let path = Path::new(&args.input);
    let fallback = match args.input.as_str() {
        _ if path.is_dir() => ImportFormat::Dump,
        name if name.ends_with(".ew") && path.is_file() => bail!("it is a capture already"),
        // The reader's own complaint says the most about a file that is none of the formats.
        _ => ImportFormat::Csv,
    };
    let mut options = args.csv.options();
    options.node = node.into();
    Import::open(&args.input, ImportFormat::of(&args.input).unwrap_or(fallback), options)
}

fn encode_options(args: &Args) -> Result<EncodeOptions> {
    let mut options = EncodeOptions::default();
    (options.batch, options.parity) = (args.batch, args.parity);
    options.keys = args.key_file.as_deref().map(Keys::load).transpose()?;
    Ok(options)
}

/// Returns the number of records.
fn copy(import: &mut Import, input: &str, mut capture: CaptureWriter<impl Write>) -> Result<u64> {
    let (mut bar, mut records) = (ProgressDisplay::new(), 0u64);
    while let Some(record) = import.next().with_context(|| cannot_read(input))? {
        ensure!(!stop::requested(), Interrupted);
        records += 1;
        match (capture.write(&record), import.line()) {
            (Err(error), Some(line)) if error.io_kind().is_none() => {
                bail!("cannot encode {input}: line {line}: {error}")
            }
            (result, _) => result?,
        }
        if (import.line().is_none() || records.is_multiple_of(1024))
            && let Some(progress) = import.progress()
        {
            bar.set(progress);
        }
    }
    capture.finish()?;
    Ok(records)
}
