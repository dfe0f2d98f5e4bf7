//! Draws each alert as a slice, for as long as it stood.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use emberwire_core::SessionId;
use emberwire_schema::descriptor::alert::Alert;
use emberwire_schema::pb::v1::event::Kind;
use emberwire_schema::{Body, Record};
use serde_json::json;

use super::writer::{Micros, TraceWriter, micros};
use crate::status::node::NodeStatus;

/// How long a device may be silent before it counts as quiet. It is `top`'s default.
const STALE_AFTER: Duration = Duration::from_secs(60);
/// The most slices of one node that are open at once. Further alerts show as their instants alone.
const MAX_OPEN: usize = 1024;

/// The writer limits the number of nodes.
#[derive(Default)]
pub(super) struct AlertSlices(BTreeMap<Arc<str>, NodeSlices>);

struct NodeSlices {
    status: NodeStatus,
    /// The alerts that stand.
    open: BTreeMap<Alert, OpenSlice>,
    /// Alerts that a backlog has raised, and that its own events have to clear.
    late: BTreeMap<Alert, OpenSlice>,
}

struct OpenSlice {
    start: Micros,
    message: String,
}

impl OpenSlice {
    fn close<W: Write>(
        self,
        writer: &mut TraceWriter<W>,
        node: &Arc<str>,
        alert: &Alert,
        end: Micros,
    ) -> Result<()> {
        let (name, span) = (format!("alert {} {}", alert.name(), alert.device()), self.start..end);
        let track = writer.free_track(node, &name, &span)?;
        writer.slice(track, span, "alert", &name, &json!({"message": self.message}))
    }
}

impl AlertSlices {
    pub fn add<W: Write>(
        &mut self,
        writer: &mut TraceWriter<W>,
        record: &Record,
        session: Option<SessionId>,
    ) -> Result<()> {
        if !matches!(record.body, Body::Sample(_) | Body::Event { .. }) {
            return Ok(());
        }
        let (node, at) = (&record.node, micros(record.time));
        let NodeSlices { status, open, late } = self.0.entry(node.clone()).or_insert_with(|| {
            let status = NodeStatus::new(STALE_AFTER);
            NodeSlices { status, open: BTreeMap::new(), late: BTreeMap::new() }
        });
        status.observe(record, session);
        for (alert, change) in status.changes() {
            let time = micros(change.time);
            if change.stands && !open.contains_key(alert) {
                open.insert(alert.clone(), OpenSlice { start: time, message: String::new() });
            } else if !change.stands
                && let Some(slice) = open.remove(alert)
            {
                slice.close(writer, node, alert, time)?;
            }
        }
        let Body::Event { device, event } = &record.body else { return Ok(()) };
        let alert = Alert::new(device, &event.name);
        let is_backlog = status.session_span().is_some_and(|span| record.time < *span.end());
        match (event.kind(), open.get_mut(&alert)) {
            (Kind::AlertRaised, Some(slice)) if slice.start <= at => {
                slice.message.clone_from(&event.message);
            }
            (Kind::AlertRaised, _) if is_backlog && late.len() < MAX_OPEN => {
                let message = event.message.clone();
                late.entry(alert).or_insert(OpenSlice { start: at, message });
            }
            (Kind::AlertCleared, _) => {
                late.remove(&alert)
                    .map_or(Ok(()), |slice| slice.close(writer, node, &alert, at))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Draws the alerts that still stand up to `end`. One that a backlog raised and never cleared
    /// lasts until the node was next known to have it, or not to have it.
    pub fn finish<W: Write>(self, writer: &mut TraceWriter<W>, end: Micros) -> Result<()> {
        for (node, NodeSlices { status, open, late }) in self.0 {
            for (alert, slice) in late {
                let next_known = status.changes().find(|(other, _)| **other == alert);
                let next_known = next_known.map(|(_, change)| change.time);
                let time = next_known.or(status.session_span().map(|span| *span.start()));
                let end = time.map_or(end, micros).max(slice.start);
                slice.close(writer, &node, &alert, end)?;
            }
            for (alert, slice) in open {
                slice.close(writer, &node, &alert, end)?;
            }
        }
        Ok(())
    }
}
