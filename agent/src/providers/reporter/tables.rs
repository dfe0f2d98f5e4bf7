//! Decides when a table is worth sending: when it has changed enough, and now and then anyway.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use emberwire_core::pacing::TokenBucket;
use emberwire_schema::descriptor::HOST;
use emberwire_schema::descriptor::table::{Row, Table, TableKind};
use emberwire_schema::pb::v1::event::Kind;
use emberwire_schema::{Absence, Body};

use crate::config::selection::Selection;
use crate::log::say;
use crate::outbox::Outbox;
use crate::providers::readings::{Missing, Provenance, TableReading};

/// After this many slow intervals a table is repeated, for a reader that has missed it.
const REPEAT_AFTER: u32 = 90;
/// How many changes of one table may be sent in a row.
const BURST: u32 = 6;

/// After a burst, a table's changes are this many slow intervals apart. That bounds its cost.
fn spacing(kind: TableKind) -> u32 {
    if matches!(kind, TableKind::Processes | TableKind::Faults) { 12 } else { 30 }
}

/// Whether a value has moved far enough to be news.
fn is_news(column: &str, old: u64, new: u64) -> bool {
    let least = match column {
        // The percentage beside it tells when it has moved.
        "available_bytes" => u64::MAX,
        "received_bytes" | "sent_bytes" => 1 << 20,
        "busy_percent" => (old / 4).max(20),
        "memory_mib" => (old / 4).max(64),
        // The time of the boot follows each step of the clock.
        "time_seconds" => 60,
        _ => 1,
    };
    old.abs_diff(new) >= least
}

fn has_news(old: &Table, new: &Table) -> bool {
    let differs = |from: Option<&Row>, to: Option<&Row>| {
        let value = |row: Option<&Row>, column| row.and_then(|row| row.value(column)).unwrap_or(0);
        // A process that is not listed uses little, so a small one may come and go unannounced.
        from.and(to).is_none() && new.kind != TableKind::Processes
            || new.kind.metrics().iter().any(|it| is_news(it, value(from, it), value(to, it)))
    };
    new.rows.iter().any(|row| differs(counterpart(old, row), Some(row)))
        || old.rows.iter().any(|row| counterpart(new, row).is_none() && differs(Some(row), None))
}

fn counterpart<'a>(table: &'a Table, row: &Row) -> Option<&'a Row> {
    table.rows.iter().find(|other| other.labels == row.labels)
}

/// Takes out what the settings exclude. A column's name is `TABLE.COLUMN` there.
pub fn select(table: &mut Table, selection: &Selection) {
    let kind = table.kind;
    for (index, column) in kind.metrics().iter().enumerate() {
        if !selection.has_metric(&format!("{}.{column}", kind.name())) {
            table.rows.iter_mut().for_each(|row| row.values[index] = None);
        }
    }
    table.rows.retain(|row| {
        let is_selected = kind == TableKind::Boot || selection.has_device(&row.labels[0]);
        is_selected && row.values.iter().any(Option::is_some)
    });
}

/// What has been sent of each kind of table.
pub struct Tables {
    slow_interval: Duration,
    started: Instant,
    known: BTreeMap<TableKind, Known>,
}

struct Known {
    sent: Table,
    sent_at: Option<Instant>,
    bucket: TokenBucket,
    /// The kinds of gap that have been named.
    named: Vec<Absence>,
}

impl Tables {
    pub fn new(slow_interval: Duration) -> Self {
        Self { slow_interval, started: Instant::now(), known: BTreeMap::new() }
    }

    /// Takes a table that was read in the round at `at`, and sends it if it is due.
    pub fn report(&mut self, at: Instant, reading: TableReading, outbox: &Outbox) {
        let TableReading { table, gap } = reading;
        let (kind, is_due) = (table.kind, self.admit(at, &table));
        if is_due {
            outbox.send_at(at, Body::Event { device: HOST.into(), event: table.to_event() });
        }
        if let (Some((source, missing)), Some(known)) = (gap, self.known.get_mut(&kind))
            && !known.named.contains(&missing.absence)
        {
            known.named.push(missing.absence);
            name_gap(kind, &source, &missing, outbox);
        }
    }

    /// Whether `table` is to be sent. If so, it counts as sent.
    fn admit(&mut self, at: Instant, table: &Table) -> bool {
        let cost = self.slow_interval * spacing(table.kind);
        let known = self.known.entry(table.kind).or_insert_with(|| Known {
            sent: Table::new(table.kind),
            sent_at: None,
            bucket: TokenBucket::new(cost * BURST),
            named: Vec::new(),
        });
        let is_due = match known.sent_at {
            None => !table.rows.is_empty(),
            Some(last) if at >= last + self.slow_interval * REPEAT_AFTER => true,
            Some(_) => {
                has_news(&known.sent, table)
                    && known.bucket.try_take(cost, at.saturating_duration_since(self.started))
            }
        };
        if is_due {
            (known.sent, known.sent_at) = (table.clone(), Some(at));
        }
        is_due
    }
}

fn name_gap(kind: TableKind, source: &Provenance, missing: &Missing, outbox: &Outbox) {
    let name = kind.name();
    match missing.absence {
        Absence::NoPermission => {
            say!("{HOST}: no permission to read {source} for {name}: {}", missing.remedy);
        }
        Absence::DriverError => {
            let message = format!("{source} gives no {name}: {}", missing.cause);
            say!("{HOST}: {message}");
            outbox.event(HOST, Kind::Notice, "sensor", message);
        }
        Absence::Unknown | Absence::Unsupported => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The slow rounds of one day in which the table is sent.
    fn sent_in(table: impl Fn(u32) -> Table) -> Vec<u32> {
        let mut tables = Tables::new(Duration::from_secs(10));
        let at = |round: u32, start: Instant| start + Duration::from_secs(10) * round;
        (0..8640).filter(|&round| tables.admit(at(round, tables.started), &table(round))).collect()
    }

    fn process(name: &str, percent: u64) -> Table {
        let mut table = Table::new(TableKind::Processes);
        table.push(&[HOST, name, ""], &[Some(percent), None]);
        table
    }

    #[test]
    fn noise_is_only_repeated_and_news_goes_at_once() {
        let noisy = |round: u32| process("model", 90 + u64::from(round % 15));
        assert_eq!(sent_in(noisy), (0..8640).step_by(90).collect::<Vec<_>>());
        let rival = |round| if round < 7 { noisy(round) } else { process("rival", 100) };
        assert_eq!(sent_in(rival)[..3], [0, 7, 97]);
        assert_eq!(sent_in(|_| Table::new(TableKind::Emmc)), [0; 0]);
    }

    #[test]
    fn a_table_that_never_rests_has_a_bounded_cost() {
        let sent = sent_in(|round| process(&round.to_string(), 100));
        assert!((720..=730).contains(&sent.len()), "{}", sent.len());
    }
}
