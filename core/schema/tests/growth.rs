//! `emberwire.current` can grow, and a version 1 reader goes on working.

use emberwire_schema::pb::{self, current, v1};
use emberwire_schema::{Annotated, Body, MessageEncoder, Record, UnixMillis};
use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorProto, FileDescriptorSet};

fn schema(package: &str) -> FileDescriptorProto {
    let files = FileDescriptorSet::decode(pb::DESCRIPTORS).unwrap().file;
    files.into_iter().find(|file| file.package() == package).unwrap()
}

/// One line for each field and enum value, with all that binary or JSON readers depend on.
fn promises(
    scope: &str,
    messages: &[DescriptorProto],
    enums: &[EnumDescriptorProto],
) -> Vec<String> {
    let mut lines = Vec::new();
    for item in enums {
        let values = item.value.iter();
        lines.extend(
            values.map(|v| format!("{scope}{}: {} = {}", item.name(), v.name(), v.number())),
        );
    }
    for message in messages {
        let scope = format!("{scope}{}.", message.name());
        for field in &message.field {
            let oneof = field.oneof_index.map(|index| message.oneof_decl[index as usize].name());
            let type_name = field.type_name().replace(".emberwire.current.", ".emberwire.v1.");
            let shape = (field.label(), field.r#type(), type_name, oneof, &field.options);
            let (name, number, json) = (field.name(), field.number(), field.json_name());
            lines.push(format!("{scope}{name} = {number}, {json} in JSON, {shape:?}"));
        }
        lines.extend(promises(&scope, &message.nested_type, &message.enum_type));
    }
    lines
}

fn broken_promises(newer: &FileDescriptorProto) -> Vec<String> {
    let of = |file: &FileDescriptorProto| promises("", &file.message_type, &file.enum_type);
    let kept = of(newer);
    of(&schema("emberwire.v1")).into_iter().filter(|line| !kept.contains(line)).collect()
}

#[test]
fn the_current_schema_is_a_superset_of_version_1() {
    assert_eq!(broken_promises(&schema("emberwire.current")), [""; 0]);
}

#[test]
fn the_superset_check_notices_each_kind_of_change_and_allows_additions() {
    let changes: [fn(&mut FileDescriptorProto); 6] = [
        |file| drop(file.message_type[0].field.remove(0)),
        |file| file.message_type[0].field[0].number = Some(99),
        |file| file.message_type[0].field[0].json_name = Some("host".into()),
        |file| file.message_type[0].field[0].r#type = Some(12),
        |file| file.message_type[0].field[4].oneof_index = None,
        |file| file.enum_type[0].value[1].name = Some("CLOCK_FREE".into()),
    ];
    for change in changes {
        let mut file = schema("emberwire.current");
        change(&mut file);
        assert_eq!(broken_promises(&file).len(), 1);
    }
    let mut file = schema("emberwire.current");
    file.message_type[0].field.push(Default::default());
    assert_eq!(broken_promises(&file), [""; 0]);
}

#[test]
fn the_current_schema_uses_no_frozen_type() {
    assert!(!schema("emberwire.current").dependency.iter().any(|file| file.contains("/v1/")));
}

fn event() -> Annotated {
    let event = v1::Event { name: "hot".into(), ..Default::default() };
    let body = Body::Event { device: "gpu".into(), event };
    Record { node: "box".into(), time: UnixMillis(2000), clock: v1::Clock::Synced, body }.into()
}

#[test]
fn both_views_come_from_the_same_bytes() {
    let mut bytes = Vec::new();
    MessageEncoder::default().encode_current(&event(), &mut bytes);
    assert_eq!(bytes, b"\x0a\x03box\x12\x02\x08\x02\x1a\x03gpu\x4a\x05\x12\x03hot");
    assert_eq!(event().to_current_message().unwrap().encode_to_vec(), bytes);
    assert_eq!(event().to_message().unwrap().encode_to_vec(), bytes);
}

#[test]
fn appended_fields_merge_into_the_record_and_version_1_passes_over_new_ones() {
    let mut bytes = Vec::new();
    event().encode_message(&mut bytes);
    // These are field 100 of the record, and field 100 of its event.
    bytes.extend(b"\xa2\x06\x04site\x4a\x03\xa0\x06\x01");
    assert_eq!(v1::Record::decode(&*bytes), event().to_message());

    // The event's `message` stands in for a field that only the current schema has.
    bytes.extend(b"\x4a\x04\x1a\x02ok");
    let body = current::Record::decode(&*bytes).unwrap().body;
    let Some(current::record::Body::Event(event)) = body else { panic!("not an event") };
    assert_eq!((&*event.name, &*event.message), ("hot", "ok"));
}

#[test]
fn version_1_sees_a_new_kind_of_record_as_one_without_a_body() {
    // The body is field 100.
    let bytes = b"\x0a\x03box\x12\x02\x08\x02\x1a\x03gpu\xa2\x06\x02\x08\x01";
    let expected = v1::Record { body: None, ..event().to_message().unwrap() };
    assert_eq!(v1::Record::decode(&bytes[..]), Ok(expected));
}

#[test]
fn version_1_keeps_the_number_of_a_new_enum_value_and_its_accessor_gives_the_default() {
    let event = v1::Event::decode(&b"\x08\x63"[..]).unwrap();
    assert_eq!((event.kind, event.kind()), (99, v1::event::Kind::Notice));
}
