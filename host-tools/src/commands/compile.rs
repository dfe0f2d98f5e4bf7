//! `emberwire compile`: reports on compile entries.

mod diff;
mod report;
mod summary;
#[cfg(test)]
mod tests;

use std::fmt;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use clap::{ValueEnum, ValueHint};
use diff::Diff;
use emberwire_schema::UnixMillis;
use report::Report;
use serde::Serialize;
use summary::Summary;

use crate::compiles::group::{Compile, CompileGrouper};
use crate::format::json::write_json;
use crate::input::filter::parse_time;
use crate::input::{self, Input};
use crate::usage::Usage;
use crate::{output, units};

const REPORT_EXAMPLES: &str = "\
Examples:
  emberwire compile report compiles.pb
  emberwire compile report store/ --node edge-7 --since 1d --format json";

const DIFF_EXAMPLES: &str = "\
Examples:
  emberwire compile diff old.pb new.pb --fail-above 10
  emberwire compile diff store/ store/ --old-node edge-7 --new-node edge-8
  emberwire compile diff store/ store/ --old-until 2026-06-01 --new-since 2026-06-01";

/// Show where compile time goes
#[derive(clap::Subcommand)]
#[command(after_help = REPORT_EXAMPLES)]
pub(crate) enum Command {
    /// Time by stage, pass and module, with a warning on recompile storms
    #[command(after_help = REPORT_EXAMPLES)]
    Report(Box<ReportArgs>),
    /// What got slower between two sources, nodes or periods
    #[command(after_help = DIFF_EXAMPLES)]
    Diff(Box<DiffArgs>),
}

#[derive(clap::Args)]
pub(crate) struct ReportArgs {
    /// A link, capture or store, a .pb file, or an XLA dump directory
    #[arg(value_hint = ValueHint::AnyPath)]
    source: String,
    #[command(flatten)]
    view: ReportFormat,
    #[command(flatten)]
    input: input::Options,
}

#[derive(clap::Args)]
pub(crate) struct DiffArgs {
    /// A capture or store, a .pb file, or an XLA dump directory
    #[arg(value_hint = ValueHint::AnyPath)]
    old: String,
    /// The same, to compare with it [default: OLD, with another node or period]
    #[arg(value_hint = ValueHint::AnyPath)]
    new: Option<String>,
    /// Exit with status 1 if the total has grown by more than this
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    #[command(flatten)]
    view: ReportFormat,
    #[command(flatten)]
    sides: Sides,
    #[command(flatten)]
    input: input::Options,
}

#[derive(clap::Args)]
struct ReportFormat {
    /// How to print the result
    #[arg(long, default_value = "table")]
    format: Format,
    /// Rows in each table. JSON has all rows
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Table,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Selection for one side")]
struct Sides {
    /// --node for the old side
    #[arg(long, value_name = "NAME")]
    old_node: Vec<String>,
    /// --node for the new side
    #[arg(long, value_name = "NAME")]
    new_node: Vec<String>,
    /// --since for the old side
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    old_since: Option<UnixMillis>,
    /// --until for the old side
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    old_until: Option<UnixMillis>,
    /// --since for the new side
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    new_since: Option<UnixMillis>,
    /// --until for the new side
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    new_until: Option<UnixMillis>,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .ok_or("expected a percentage such as 10")
}

pub(crate) fn run(command: &Command) -> Result<()> {
    match command {
        Command::Report(args) => {
            let (summary, input) = summarise(&args.source, &args.input, |_| true)?;
            print(&Report::new(&summary, args.view.top), args.view.format)?;
            input.finish()
        }
        Command::Diff(args) => diff(args),
    }
}

fn diff(args: &DiffArgs) -> Result<()> {
    let narrowed = |nodes: &Vec<String>, since: Option<_>, until: Option<_>| {
        let mut options = args.input.clone();
        let filter = &mut options.filter;
        if !nodes.is_empty() {
            filter.nodes.clone_from(nodes);
        }
        (filter.since, filter.until) = (since.or(filter.since), until.or(filter.until));
        options
    };
    let Sides { old_node, new_node, old_since, old_until, new_since, new_until } = &args.sides;
    if args.new.is_none() && (old_node, old_since, old_until) == (new_node, new_since, new_until) {
        bail!(Usage("name a NEW source, or a node or a period for each side".into()));
    }
    // Cache hits and failed compiles did not do the work that is being compared.
    let timed = |compile: &Compile| !compile.cache_hit && !compile.failed;
    let old = summarise(&args.old, &narrowed(old_node, *old_since, *old_until), timed);
    let (old, input) = old.context("the old side")?;
    input.finish()?;
    let new = args.new.as_ref().unwrap_or(&args.old);
    let new = summarise(new, &narrowed(new_node, *new_since, *new_until), timed);
    let (new, input) = new.context("the new side")?;
    input.finish()?;

    let diff = Diff::new([&old, &new], args.view.top)?;
    // The verdict stands even if nobody reads the table to its end.
    let printed = print(&diff, args.view.format);
    if let Some((limit, percent)) = args.fail_above.zip(diff.total.change_percent) {
        ensure!(percent <= limit, "compile time has grown by {percent}%, more than {limit}%");
    }
    printed
}

fn summarise(
    source: &str,
    options: &input::Options,
    keep: impl Fn(&Compile) -> bool,
) -> Result<(Summary, Input)> {
    let mut input = Input::open(source, options)?;
    let (mut grouper, mut summary) = (CompileGrouper::default(), Summary::default());
    input.for_each(|record| {
        grouper.push(&record).into_iter().filter(&keep).for_each(|compile| summary.add(compile));
        Ok(())
    })?;
    grouper.finish().filter(&keep).for_each(|compile| summary.add(compile));
    if summary.modules.is_empty() {
        input.finish()?;
        bail!("found no compiles in {source}");
    }
    Ok((summary, input.without_bar()))
}

fn print(result: &(impl Serialize + fmt::Display), format: Format) -> Result<()> {
    let mut out = output::stdout();
    match format {
        Format::Table => write!(out, "{result}")?,
        Format::Json => write_json(&mut out, result).and_then(|()| writeln!(out))?,
    }
    Ok(out.flush()?)
}

fn seconds(nanos: f64) -> f64 {
    nanos.round() / 1e9
}

fn time(seconds: f64) -> String {
    units::nanos(seconds * 1e9)
}

/// Says how many rows a table has left out.
fn write_rows_left_out(f: &mut fmt::Formatter<'_>, rows: usize, shown: usize) -> fmt::Result {
    if rows > shown { writeln!(f, "… and {} more", rows - shown) } else { Ok(()) }
}
