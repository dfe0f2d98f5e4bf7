//! A running agent, and a decoder at the other end of its link.

use std::path::Path;
use std::process::Command;

use emberwire_e2e::{Process, Run, emberwire, free_udp_addr, wait_for, wait_for_udp_listener};
use emberwire_schema::descriptor::table::{Row, Table, TableKind};
use emberwire_schema::pb::v1::Event;
use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::Value;

pub struct Watch {
    pub agent: Process,
    decoder: Process,
    /// How many records earlier waits have gone past.
    seen: usize,
}

impl Watch {
    /// Ten samples a second over UDP, each sent at once.
    pub fn start(run: &mut Command) -> Self {
        Self::over_udp(run.args(["--interval", "100ms", "--batch", "1"]))
    }

    pub fn over_udp(run: &mut Command) -> Self {
        let address = free_udp_addr();
        let link = format!("udp://{address}");
        let decoder = emberwire().args(["decode", &link]).start();
        wait_for_udp_listener(address);
        Self::between(run.args(["--to", &link]).start(), decoder)
    }

    /// As [`start`](Self::start), for an agent that has a network of its own.
    pub fn over_pipe(run: &mut Command, pipe: &Path) -> Self {
        mkfifoat(CWD, pipe, Mode::RWXU).unwrap();
        let decoder = emberwire().arg("decode").arg(pipe).start();
        run.args(["--interval", "100ms", "--batch", "1", "--to"]).arg(pipe);
        Self::between(run.start(), decoder)
    }

    pub fn between(agent: Process, decoder: Process) -> Self {
        Self { agent, decoder, seen: 0 }
    }

    /// All records so far.
    pub fn records(&self) -> Vec<Value> {
        let text = self.decoder.stdout();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The next record that is `wanted`, after the one that the last wait returned.
    #[track_caller]
    pub fn next(&mut self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let (index, record) = wait_for(what, || {
            self.records()
                .into_iter()
                .enumerate()
                .skip(self.seen)
                .find(|(_, record)| wanted(record))
        });
        self.seen = index + 1;
        record
    }

    /// The next sample of `device` in which the metric has this value, or this cause of absence.
    #[track_caller]
    pub fn sample(&mut self, device: &str, metric: &str, expected: impl Into<Value>) -> Value {
        let expected = expected.into();
        self.next(&format!("{metric} of {device} to be {expected}"), |record| {
            record["device"] == device && reading(record, metric) == expected
        })
    }

    /// The next sample of the host that says that exactly these alerts stand, as `NAME@DEVICE`.
    #[track_caller]
    pub fn alerts(&mut self, expected: &[&str]) -> Value {
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        self.next(&format!("the alerts to be {expected:?}"), |record| {
            standing(record).is_some_and(|alerts| alerts == expected)
        })
    }

    /// The rows of the next table of this kind that are `wanted`.
    #[track_caller]
    pub fn table(&mut self, kind: TableKind, wanted: impl Fn(&[Row]) -> bool) -> Vec<Row> {
        let is_it = |record: &Value| rows(record, kind).is_some_and(|rows| wanted(&rows));
        rows(&self.next(&format!("another table of {}", kind.name()), is_it), kind).unwrap()
    }

    /// The next event with this name.
    #[track_caller]
    pub fn named(&mut self, name: &str) -> Value {
        self.next(name, |record| record["event"]["name"] == name)
    }

    /// Waits for this many more samples of the host.
    pub fn pass_rounds(&mut self, rounds: usize) {
        for _ in 0..rounds {
            self.next("a round", |record| standing(record).is_some());
        }
    }

    /// The next event of this kind, such as `DEVICE_LOST`.
    #[track_caller]
    pub fn event(&mut self, kind: &str) -> Value {
        self.next(kind, |record| record["event"]["kind"] == format!("KIND_{kind}"))
    }
}

/// The rows of the record's table, if it has one of this kind.
pub fn rows(record: &Value, kind: TableKind) -> Option<Vec<Row>> {
    let text = |field: &str| record["event"][field].as_str().map(str::to_owned);
    let event = Event { name: text("name")?, message: text("message")?, ..Event::default() };
    Table::from_event(&event).filter(|table| table.kind == kind).map(|table| table.rows)
}

/// A sample's metric as a float, or the cause of its absence as a string. Null if it has neither.
pub fn reading(record: &Value, metric: &str) -> Value {
    let sample = &record["sample"];
    let listed = sample["readings"].as_array().into_iter().flatten().find(|r| r["name"] == metric);
    let (message, path) = match (listed, metric) {
        (Some(reading), _) if reading["absent"].is_string() => return reading["absent"].clone(),
        (Some(reading), _) => (reading, "/value"),
        (_, "temperature_global_c") => (&sample["temperature"], "/global"),
        (_, "temperature_gpu_c") => (&sample["temperature"], "/gpu"),
        (_, "temperature_memory_c") => (&sample["temperature"], "/memory"),
        (_, "temperature_error") => (&sample["temperature"], "/error/errorcode"),
        (_, "memory_ok") => (&sample["health"], "/memoryOk"),
        (_, "bus_ok") => (&sample["health"], "/busOk"),
        (_, "soc_ok") => (&sample["health"], "/socOk"),
        (_, "health_error") => (&sample["health"], "/error/errorcode"),
        (_, "memory_size_bytes") => (&sample["memoryAmount"], "/memorySize"),
        (_, "memory_error") => (&sample["memoryAmount"], "/error/errorcode"),
        _ => return Value::Null,
    };
    // Protobuf's JSON leaves out zero and false, and quotes 64-bit integers.
    match message.pointer(path) {
        _ if message.is_null() => Value::Null,
        None | Some(Value::Bool(false)) => 0.0.into(),
        Some(Value::Bool(true)) => 1.0.into(),
        Some(Value::String(digits)) => digits.parse::<f64>().unwrap().into(),
        Some(number) => number.as_f64().into(),
    }
}

/// The alerts that a sample of the host lists, in order, if it also counts as many.
pub fn standing(record: &Value) -> Option<Vec<&str>> {
    let readings = record["sample"]["readings"].as_array()?.iter();
    let raised = readings.filter(|reading| reading["value"] == 1.0);
    let mut alerts: Vec<_> =
        raised.filter_map(|reading| reading["name"].as_str()?.strip_prefix("alert:")).collect();
    alerts.sort_unstable();
    (reading(record, "alerts") == alerts.len() as f64).then_some(alerts)
}

/// The milliseconds from each of a device's samples to the next.
pub fn steps(records: &[Value], device: &str) -> Vec<i64> {
    let samples = records.iter().filter(|r| r["device"] == device && r["sample"].is_object());
    let times: Vec<jiff::Timestamp> =
        samples.map(|record| record["time"].as_str().unwrap().parse().unwrap()).collect();
    times.windows(2).map(|pair| pair[1].as_millisecond() - pair[0].as_millisecond()).collect()
}
