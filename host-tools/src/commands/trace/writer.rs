//! Writes trace events, with a process for each node and a thread for each track.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use emberwire_schema::UnixMillis;
use serde::Serialize;
use serde_json::{Value, json};

use crate::format::json::write_json;

/// Microseconds since 1970. Viewers read times as doubles, which have no room for a fraction.
pub(super) type Micros = i64;

pub(super) fn micros(time: UnixMillis) -> Micros {
    time.0.saturating_mul(1000)
}

/// The most nodes and tracks together.
const MAX_IDS: u32 = 250_000;

#[derive(Clone, Copy)]
pub(super) struct Track {
    pid: u32,
    tid: u32,
}

/// The fields have the format's own names: phase, category, process, thread, time and duration.
#[derive(Serialize)]
struct TraceEvent<'a, A> {
    ph: char,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: u32,
    tid: u32,
    ts: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<Micros>,
    args: A,
}

impl<'a, A> TraceEvent<'a, A> {
    fn new(ph: char, Track { pid, tid }: Track, ts: Micros, name: &'a str, args: A) -> Self {
        Self { ph, name, cat: "", pid, tid, ts, dur: None, args }
    }
}

pub(super) struct TraceWriter<W> {
    out: W,
    events: u64,
    last_id: u32,
    processes: HashMap<Arc<str>, u32>,
    /// Tracks of one name, each with the end of its last slice.
    tracks: HashMap<(u32, String), Vec<(u32, Micros)>>,
}

impl<W: Write> TraceWriter<W> {
    pub fn new(mut out: W) -> Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
        Ok(Self { out, events: 0, last_id: 0, processes: HashMap::new(), tracks: HashMap::new() })
    }

    /// Reserves a track called `name` that has nothing in `span` or after it.
    pub fn free_track(
        &mut self,
        node: &Arc<str>,
        name: &str,
        span: &Range<Micros>,
    ) -> Result<Track> {
        let pid = self.process(node)?;
        let key = (pid, name.to_owned());
        let mut tracks = self.tracks.get_mut(&key).into_iter().flatten();
        if let Some((tid, end)) = tracks.find(|(_, end)| *end <= span.start) {
            *end = span.end;
            return Ok(Track { pid, tid: *tid });
        }
        let track = Track { pid, tid: self.next_id()? };
        self.tracks.entry(key).or_default().push((track.tid, span.end));
        self.write(&TraceEvent::new('M', track, 0, "thread_name", json!({"name": name})))?;
        Ok(track)
    }

    pub fn slice(
        &mut self,
        track: Track,
        span: Range<Micros>,
        cat: &str,
        name: &str,
        args: &Value,
    ) -> Result<()> {
        let dur = Some(span.end.saturating_sub(span.start).max(0));
        self.write(&TraceEvent { cat, dur, ..TraceEvent::new('X', track, span.start, name, args) })
    }

    pub fn instant(
        &mut self,
        node: &Arc<str>,
        track: &str,
        at: Micros,
        name: &str,
        args: &Value,
    ) -> Result<()> {
        // Instants take no room, so they all share one track.
        let track = self.free_track(node, track, &(Micros::MIN..Micros::MIN))?;
        self.write(&TraceEvent::new('i', track, at, name, args))
    }

    /// Perfetto calls the counter "`name` `series`".
    pub fn counter(
        &mut self,
        node: &Arc<str>,
        name: &str,
        at: Micros,
        series: &str,
        value: f64,
    ) -> Result<()> {
        let pid = self.process(node)?;
        let args = BTreeMap::from([(series, value)]);
        self.write(&TraceEvent::new('C', Track { pid, tid: pid }, at, name, args))
    }

    /// Returns the number of events.
    pub fn finish(mut self) -> Result<u64> {
        self.out.write_all(b"\n]}\n")?;
        Ok(self.events)
    }

    fn process(&mut self, node: &Arc<str>) -> Result<u32> {
        if let Some(pid) = self.processes.get(node) {
            return Ok(*pid);
        }
        let pid = self.next_id()?;
        self.processes.insert(node.clone(), pid);
        // A loss without a node is the store's own.
        let args = json!({"name": if node.is_empty() { "(store)" } else { node }});
        self.write(&TraceEvent::new('M', Track { pid, tid: pid }, 0, "process_name", args))?;
        Ok(pid)
    }

    fn next_id(&mut self) -> Result<u32> {
        ensure!(self.last_id < MAX_IDS, "more than {MAX_IDS} tracks: select a node or a period");
        self.last_id += 1;
        Ok(self.last_id)
    }

    fn write(&mut self, event: &TraceEvent<'_, impl Serialize>) -> Result<()> {
        self.out.write_all(if self.events == 0 { b"\n" } else { b",\n" })?;
        self.events += 1;
        Ok(write_json(&mut self.out, event)?)
    }
}
