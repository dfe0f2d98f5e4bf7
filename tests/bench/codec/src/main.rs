//! emberwire's codec and its peers on the same records: `cargo xtask bench --corpus DIR`.

mod corpus;
mod framing;
mod joining;
mod mavlink;
mod measure;
mod ours;
mod peers;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use corpus::{Corpus, Log, Table};
use emberwire_schema::pb::xla::CompilationLogEntry;
use measure::{Codec, Cost};
use peers::{Packing, Postcard, Protobuf};

const SIDES: &str = "\
Samples: emberwire, postcard, MAVLink and pco start from scaled integers and return to them. prost
starts from ready structs with a time, a device and packed doubles, and returns to those.
Compile logs: prost starts from ready structs. emberwire starts from protobuf bytes, as the agent
gets them, and with `prost +` from the same structs. Each returns to what it started from.
Sizes include each side's framing and checks. Times are the best of the runs in a quarter second.";

fn main() -> Result<()> {
    let dir = PathBuf::from(std::env::args_os().nth(1).context("name the corpus's folder")?);
    let corpus = Corpus::read(&dir)?;
    ensure!(
        corpus.tables.len() + corpus.logs.len() > 0,
        "{} holds no sample CSV and no .pb file of compile entries",
        dir.display()
    );
    println!("{SIDES}");
    corpus.tables.iter().try_for_each(samples)?;
    corpus.logs.iter().try_for_each(compile_logs)
}

fn samples(table: &Table) -> Result<()> {
    let (rows, messages) = (table.rows.len(), peers::messages(table));
    let protobuf = |packing| Protobuf { messages: &messages, packing };
    let ours = |batch| ours::Samples { table, batch };
    println!("\n{}: {rows} rows", table.name);
    let costs = measure::compare(
        ("row", rows),
        &[
            ("prost + streaming zstd -3", &[&protobuf(Packing::ZstdStream)]),
            ("emberwire, batch 1", &[&ours(1)]),
            ("emberwire, batch 10", &[&ours(10)]),
            ("emberwire, batch 60", &[&ours(60)]),
            ("prost", &[&protobuf(Packing::Plain)]),
            ("prost + zstd -3 per message", &[&protobuf(Packing::ZstdEach)]),
            ("postcard", &[&Postcard(table)]),
            ("MAVLink 2", &[&mavlink::Mavlink::new(table)]),
            ("pco, batch 60", &[&peers::Pco { table, batch: 60 }]),
        ],
    )?;
    let waits = [1, 10, 60].map(|batch| joining::longest_wait(&ours(batch)));
    let wait = waits.into_iter().try_fold(0, |most, wait| wait.map(|wait| wait.max(most)))?;
    println!("a listener that joins anywhere decodes within {wait} sample frames, and misses none");
    scaling(&costs[3], &ours(60), &ours::Samples { table: &table.repeated(10), batch: 60 })
}

fn compile_logs(log: &Log) -> Result<()> {
    let files = log.files.iter().map(|file| corpus::parse(file));
    let files: Vec<Vec<CompilationLogEntry>> = files.collect::<Result<_>>()?;
    let passes = files.iter().flatten().map(|entry| entry.pass_metrics.len()).sum();
    let protobuf = |packing| boxed(files.iter().map(|messages| Protobuf { messages, packing }));
    let sides = [
        ("prost + streaming zstd -3", protobuf(Packing::ZstdStream)),
        ("emberwire", boxed(log.files.iter().map(|file| ours::Entries(file)))),
        ("prost + emberwire", boxed(files.iter().map(|file| ours::Structs(file)))),
        ("prost", protobuf(Packing::Plain)),
        ("prost + zstd -3 per message", protobuf(Packing::ZstdEach)),
    ];
    let codecs = sides.each_ref().map(|(_, files)| files.iter().map(Box::as_ref).collect());
    let codecs: [Vec<&dyn Codec>; _] = codecs;
    let sides: Vec<_> =
        sides.iter().zip(&codecs).map(|((name, _), all)| (*name, &all[..])).collect();
    println!("\n{}: {passes} passes in {} files, each encoded alone", log.name, files.len());
    measure::compare(("pass", passes), &sides)?;
    let all = log.files.concat();
    let once = ours::Entries(&all);
    let tenfold: Vec<_> = all.iter().cycle().take(10 * all.len()).cloned().collect();
    scaling(&measure::cost(&[&once])?, &once, &ours::Entries(&tenfold))
}

fn boxed<'a>(codecs: impl Iterator<Item = impl Codec + 'a>) -> Vec<Box<dyn Codec + 'a>> {
    codecs.map(|codec| Box::new(codec) as _).collect()
}

fn scaling(cost: &Cost, once: &dyn Codec, tenfold: &dyn Codec) -> Result<()> {
    let long = measure::cost(&[tenfold])?;
    println!(
        "emberwire on ten times the input: {:.1} and {:.1} times the time to encode and decode, \
         heap {} KiB against {} KiB",
        long.encode / cost.encode,
        long.decode / cost.decode,
        measure::peak_heap(tenfold)? / 1024,
        measure::peak_heap(once)? / 1024,
    );
    Ok(())
}
