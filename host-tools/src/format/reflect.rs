//! Messages by reflection, with whatever canonical JSON cannot express replaced, and said so.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use emberwire_schema::pb;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, ReflectMessage, Value};
use prost_types::{Any, Duration, Timestamp};

use crate::console::say_once;

/// The years 1 to 9999.
pub(super) const TIMESTAMP_SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
const MAX_DURATION_SECONDS: i64 = 315_576_000_000;
/// Each `Any` may hold another.
const MAX_DEPTH: u32 = 16;

/// Our schemas, and all of Google's well-known types.
static POOL: LazyLock<Option<DescriptorPool>> = LazyLock::new(|| {
    let mut pool = DescriptorPool::global();
    pool.decode_file_descriptor_set(pb::DESCRIPTORS).ok().map(|()| pool)
});

/// Decodes the message that has this full name in the schemas.
pub(super) fn decode(name: &str, bytes: &[u8]) -> Result<DynamicMessage> {
    let descriptor = POOL.as_ref().and_then(|pool| pool.get_message_by_name(name));
    let mut message = DynamicMessage::decode(descriptor.context("no such schema")?, bytes)?;
    repair(&mut message, 0)?;
    Ok(message)
}

fn repair(message: &mut DynamicMessage, depth: u32) -> Result<()> {
    if message.unknown_fields().next().is_some() {
        say_once("left out fields that are newer than our schema: --format proto keeps them");
    }
    match message.descriptor().full_name() {
        "google.protobuf.Timestamp" => replace(message, OUT_OF_RANGE, nearest_timestamp),
        "google.protobuf.Duration" => replace(message, OUT_OF_RANGE, nearest_duration),
        "google.protobuf.Any" => replace(message, OPAQUE, |any| expressible(any, depth)),
        _ => message.fields_mut().try_for_each(|(_, value)| match value {
            Value::Message(inner) => repair(inner, depth),
            Value::List(list) => {
                list.iter_mut().filter_map(Value::as_message_mut).try_for_each(|m| repair(m, depth))
            }
            _ => Ok(()),
        }),
    }
}

const OUT_OF_RANGE: &str =
    "wrote the nearest valid value for a time that is out of range: --format proto keeps it";
const OPAQUE: &str = "wrote a google.protobuf.Any of unknown type as a BytesValue that holds it";

fn replace<M: Message + Default + PartialEq>(
    message: &mut DynamicMessage,
    note: &str,
    valid: impl FnOnce(&M) -> M,
) -> Result<()> {
    let old: M = message.transcode_to()?;
    let new = valid(&old);
    if new != old {
        say_once(note);
        message.clear();
        message.transcode_from(&new)?;
    }
    Ok(())
}

fn nearest_timestamp(time: &Timestamp) -> Timestamp {
    let time = time.normalized();
    let seconds = time.seconds.clamp(*TIMESTAMP_SECONDS.start(), *TIMESTAMP_SECONDS.end());
    Timestamp { seconds, ..time }
}

fn nearest_duration(span: &Duration) -> Duration {
    let span = span.normalized();
    Duration { seconds: span.seconds.clamp(-MAX_DURATION_SECONDS, MAX_DURATION_SECONDS), ..span }
}

/// JSON spells out an `Any`'s fields, which takes its schema. Without one, the whole `Any` goes
/// into a type that every parser knows.
fn expressible(any: &Any, depth: u32) -> Any {
    let intact = || {
        let name = any.type_url.strip_prefix("type.googleapis.com/")?;
        let descriptor = POOL.as_ref()?.get_message_by_name(name).filter(|_| depth < MAX_DEPTH)?;
        let decoded = DynamicMessage::decode(descriptor, any.value.as_slice()).ok()?;
        let mut repaired = decoded.clone();
        repair(&mut repaired, depth + 1).ok()?;
        // Bytes are compared because NaN equals nothing.
        let same = repaired.encode_to_vec() == decoded.encode_to_vec();
        (same && serde_json::to_writer(std::io::sink(), &decoded).is_ok()).then_some(())
    };
    if intact().is_some() {
        return any.clone();
    }
    Any {
        type_url: "type.googleapis.com/google.protobuf.BytesValue".into(),
        value: any.encode_to_vec().encode_to_vec(),
    }
}
