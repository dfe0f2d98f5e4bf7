//! The items that wait for the receiver's caller, within a limit.

use std::collections::VecDeque;

use emberwire_core::Value;
use emberwire_schema::pb::v1::{self, loss::Cause};
use emberwire_schema::{Body, Record};

use crate::event::ReadEvent;

/// Most bytes of samples and compile entries that wait. One frame can complete thousands of others.
const MAX_WAITING: usize = 128 << 20;
const OVERFLOW: &str = "samples and compile entries, because over 128 MiB of them came at once";

/// Events in order of their appearance.
#[derive(Default)]
pub(super) struct EventQueue {
    items: VecDeque<ReadEvent>,
    /// The sum of the queued records' weights.
    waiting_bytes: usize,
}

/// The memory of the records that can be far larger than their frames.
#[inline]
fn weight(body: &Body) -> usize {
    match body {
        Body::Sample(sample) => size_of::<ReadEvent>() + sample.values.len() * size_of::<Value>(),
        Body::Compilation(entry) => size_of::<ReadEvent>() + entry.len(),
        _ => 0,
    }
}

impl EventQueue {
    /// Adds text, a notice or the like.
    pub fn push(&mut self, item: ReadEvent) {
        self.items.push_back(item);
    }

    /// Adds a record. If there is no room, adds its loss instead and returns `false`.
    #[inline]
    pub fn push_record(&mut self, record: Record) -> bool {
        let waiting = self.waiting_bytes + weight(&record.body);
        if waiting > MAX_WAITING {
            self.push_loss_of(record);
            return false;
        }
        self.waiting_bytes = waiting;
        self.items.push_back(ReadEvent::Record(record));
        true
    }

    #[cold]
    fn push_loss_of(&mut self, record: Record) {
        match self.items.back_mut() {
            Some(ReadEvent::Record(Record {
                node, time, body: Body::Loss { loss, .. }, ..
            })) if *node == record.node && loss.detail == OVERFLOW => {
                (*time, loss.records) = (record.time, loss.records.saturating_add(1));
            }
            _ => {
                let (cause, since) = (Cause::QueueFull.into(), Some(record.time.into()));
                let loss = v1::Loss { cause, records: 1, since, detail: OVERFLOW.into() };
                let body = Body::Loss { device: String::new(), loss };
                self.items.push_back(ReadEvent::Record(Record { body, ..record }));
            }
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<ReadEvent> {
        let item = self.items.pop_front()?;
        if let ReadEvent::Record(record) = &item {
            self.waiting_bytes -= weight(&record.body);
        }
        Some(item)
    }
}
