//! `emberwire top`: a live dashboard of the fleet.

mod detail;
mod facts;
mod fleet;
mod history;
mod node;
mod overview;
#[cfg(test)]
mod tests;
mod view;

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::ValueHint;
use emberwire_schema::time::parse_duration;
use fleet::Fleet;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEventKind};
use view::View;

use crate::console::{Muted, Progress};
use crate::input::{self, Input, Next};
use crate::lock::lock;
use crate::table::Table;
use crate::{output, stop, units};

const REDRAW: Duration = Duration::from_millis(250);

const EXAMPLES: &str = "\
Examples:
  emberwire top udp://127.0.0.1:7355
  emberwire top store/ --since 1h
  emberwire top store/ --until 2026-06-08T22:40:00Z
  emberwire top store/ --once";

/// Watch the fleet: the worst nodes first, and a page of plots for each
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A link, a capture file, a store directory, or - for standard input
    #[arg(value_hint = ValueHint::AnyPath)]
    source: String,
    /// Mark a node as stale after this much silence
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    stale_after: Duration,
    /// Print the table once, when the source ends. This is the default without a terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    input: input::Options,
}

struct Dashboard {
    fleet: Mutex<Fleet>,
    /// How much of a long source has been read, in percent.
    percent_read: AtomicU64,
}

impl Dashboard {
    fn fleet(&self) -> MutexGuard<'_, Fleet> {
        let mut fleet = lock(&self.fleet);
        if fleet.live {
            fleet.advance(units::now());
        }
        fleet
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let once = args.once || !io::stdout().is_terminal();
    let window = args.input.filter.clone();
    window.check()?;
    // A node's state rests on what it said before the window too, and on every kind of record.
    let filter = window.nodes_only();
    let options = input::Options { follow: !once, frames: true, filter, ..args.input.clone() };
    let input = Input::open(&args.source, &options)?;
    // A store is measured against the clock, and anything else that has an end against its end.
    let by_arrival = args.source.contains("://") || (input.is_live() && !input.is_store() && !once);
    let fleet = Mutex::new(Fleet::new(by_arrival || input.is_store(), args.stale_after, window));
    let shared = Arc::new(Dashboard { fleet, percent_read: AtomicU64::new(100) });
    if once {
        read(input, &shared, by_arrival)?;
        let mut out = output::stdout();
        write!(out, "{}", table(&shared.fleet()))?;
        return Ok(out.flush()?);
    }

    let mut screen = Screen::open().context("cannot use the terminal")?;
    let reader = thread::spawn({
        let shared = shared.clone();
        move || read(input.without_bar(), &shared, by_arrival)
    });
    screen.show(&shared, reader)
}

/// Feeds the fleet. With `by_arrival`, a node is heard when its record comes, whatever its clock says.
fn read(mut input: Input, shared: &Dashboard, by_arrival: bool) -> Result<()> {
    for step in 0u64.. {
        let next = input.next()?;
        if step.is_multiple_of(4096) || !matches!(next, Next::Record(_)) {
            let percent =
                input.progress().map_or(100, |Progress { done, total }| done * 100 / total.max(1));
            shared.percent_read.store(percent, Ordering::Relaxed);
        }
        match next {
            Next::Record(record) => {
                let mut fleet = shared.fleet();
                let heard = match (by_arrival, fleet.live) {
                    (true, _) => fleet.now,
                    // A clock that runs ahead must not keep its node fresh.
                    (false, true) => record.time.min(fleet.now),
                    (false, false) => record.time,
                };
                fleet.add(&record, input.session(), heard);
            }
            Next::Idle => {}
            Next::End => break,
        }
    }
    shared.percent_read.store(100, Ordering::Relaxed);
    input.finish()
}

fn table(fleet: &Fleet) -> Table {
    let mut table = Table::new(overview::COLUMNS.map(|column| column.title));
    for (name, node) in fleet.ranked() {
        table.row(overview::cells(fleet, name, node));
    }
    table
}

/// The terminal in full-screen mode. Dropping it restores the terminal, as a panic does.
struct Screen {
    terminal: DefaultTerminal,
    messages: Muted,
}

impl Screen {
    fn open() -> io::Result<Self> {
        let terminal = ratatui::try_init().inspect_err(|_| drop(ratatui::try_restore()))?;
        Ok(Self { terminal, messages: Muted::begin() })
    }

    fn show(&mut self, shared: &Dashboard, reader: JoinHandle<Result<()>>) -> Result<()> {
        let (mut view, mut reader) = (View::default(), Some(reader));
        while !stop::requested() {
            if let Some(reader) = reader.take_if(|reader| reader.is_finished()) {
                reader.join().map_err(|_| anyhow!("the reader has stopped"))??;
            }
            let status = match shared.percent_read.load(Ordering::Relaxed) {
                percent @ ..100 => format!("reading, {percent}%"),
                _ => self.messages.latest().replacen("emberwire: ", "", 1),
            };
            self.terminal.draw(|frame| view.draw(frame, &shared.fleet(), &status))?;
            if event::poll(REDRAW)?
                && let Event::Key(key) = event::read()?
                && key.kind == KeyEventKind::Press
                && !view.press(key, &shared.fleet())
            {
                break;
            }
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // It fails only if the terminal has gone.
        let _ = ratatui::try_restore();
    }
}
