//! What the first release offers in `emberwire_core::record`.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

use emberwire_core::record::{
    DeviceInfo, Event, EventKind, Inference, Inventory, Items, Loss, LossCause, MAX_RECORD,
    Operator, Outcome, Record, Verdict,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Auto;

constants! {
    usize: MAX_RECORD;
    EventKind: EventKind::NOTICE, EventKind::ALERT_RAISED, EventKind::ALERT_CLEARED,
        EventKind::WORKER_FAILED, EventKind::DEVICE_ATTACHED, EventKind::DEVICE_LOST,
        EventKind::LOG;
    LossCause: LossCause::LINK, LossCause::QUEUE_FULL, LossCause::SPOOL_FULL, LossCause::DAMAGED,
        LossCause::UNCLOSED, LossCause::REJECTED;
    Verdict: Verdict::UNCHECKED, Verdict::MATCH, Verdict::MISMATCH;
}

same_type! {
    Outcome<'static> = Option<(u32, &'static str)>;
}

structs! {
    DeviceInfo['a] { address: &'a str, name: &'a str, index: Option<u32>,
        memory: Option<(u64, Outcome<'a>)>, .. };
    Event['a] { kind: EventKind, device: &'a str, name: &'a str, message: &'a str, defmt: &'a [u8],
        .. };
    EventKind(u8);
    Inference['a] { device: &'a str, model: &'a str, runs: u32, latency: Option<[u64; 5]>,
        operators: Items<'a, Operator<'a>>, verdict: Verdict, max_error: f64, .. };
    Inventory['a] { versions: Items<'a, (&'a str, &'a str)>, devices: Items<'a, DeviceInfo<'a>>,
        indices: Option<(Items<'a, u32>, Outcome<'a>)>, .. };
    Loss['a] { device: &'a str, cause: LossCause, records: u64, span: Option<i64>, detail: &'a str,
        .. };
    LossCause(u8);
    Operator['a] { name: &'a str, calls: u32, nanos: u64, .. };
    Verdict(u8);
}

enums! {
    Record['a] { Event(Event<'a>), Inventory(Inventory<'a>), Inference(Inference<'a>),
        Loss(Loss<'a>), .. };
}

implements! {
    for['a] impl DeviceInfo<'a>: [Auto + Copy + Debug + Default + Serialize];
    for['de, 'a] impl DeviceInfo<'a> where ['de: 'a]: [Deserialize<'de>];
    for['a] impl Event<'a>: [Auto + Copy + Debug + Default + Serialize];
    for['de, 'a] impl Event<'a> where ['de: 'a]: [Deserialize<'de>];
    impl EventKind: [Auto + Copy + Debug + Default + DeserializeOwned + Eq + Serialize];
    for['a] impl Inference<'a>: [Auto + Copy + Debug + Default + Serialize];
    for['de, 'a] impl Inference<'a> where ['de: 'a]: [Deserialize<'de>];
    for['a] impl Inventory<'a>: [Auto + Copy + Debug + Default + Serialize];
    for['de, 'a] impl Inventory<'a> where ['de: 'a]: [Deserialize<'de>];
    for['a, T] impl Items<'a, T> where [T: Sync]: [Send];
    for['a, T] impl Items<'a, T> where [T: Auto]: [RefUnwindSafe + Sync];
    for['a, T] impl Items<'a, T> where [T: 'a]: [From<&'a [T]> + Unpin];
    for['a, T] impl Items<'a, T> where [T: RefUnwindSafe]: [UnwindSafe];
    for['a, T] impl Items<'a, T> where [T: Clone]: [Clone];
    for['a, T] impl Items<'a, T> where [T: Copy]: [Copy];
    for['a, T] impl Items<'a, T> where [T: Debug]: [Debug];
    for['b, T] impl Items<'b, T>: [Default];
    for['b, T] impl Items<'b, T> where [T: Serialize]: [Serialize];
    for['de, 'a, T] impl Items<'a, T> where ['de: 'a, T: Deserialize<'a>]: [Deserialize<'de>];
    for['a] impl Loss<'a>: [Auto + Copy + Debug + Default + Serialize];
    for['de, 'a] impl Loss<'a> where ['de: 'a]: [Deserialize<'de>];
    impl LossCause: [Auto + Copy + Debug + Default + DeserializeOwned + Eq + Serialize];
    for['a] impl Operator<'a>: [Auto + Copy + Debug + Default + Serialize];
    for['de, 'a] impl Operator<'a> where ['de: 'a]: [Deserialize<'de>];
    for['a] impl Record<'a>: [Auto + Copy + Debug + Serialize];
    for['de, 'a] impl Record<'a> where ['de: 'a]: [Deserialize<'de>];
    impl Verdict: [Auto + Copy + Debug + Default + DeserializeOwned + Eq + Serialize];
}

methods! {
    for['a] impl Event<'a> {
        const fn new(kind: EventKind, name: &'a str, message: &'a str) -> Self;
        const fn log(defmt: &'a [u8]) -> Self;
    }
    impl Record<'_> {
        fn is_alert(&self) -> bool;
    }
}

/// The iterator does not borrow the list.
fn iter<'a, T: Copy + Deserialize<'a>>(
    items: &Items<'a, T>,
) -> impl Iterator<Item = T> + use<'a, T> {
    Items::iter(items)
}

#[cfg(feature = "defmt")]
mod with_defmt {
    use defmt::Format;
    use emberwire_core::record::{
        DeviceInfo, Event, EventKind, Inference, Inventory, Items, Loss, LossCause, Operator,
        Record, Verdict,
    };

    implements! {
        for['a] impl DeviceInfo<'a>: [Format];
        for['a] impl Event<'a>: [Format];
        impl EventKind: [Format];
        for['a] impl Inference<'a>: [Format];
        for['a] impl Inventory<'a>: [Format];
        for['a, T] impl Items<'a, T> where [T: 'a + Format]: [Format];
        for['a] impl Loss<'a>: [Format];
        impl LossCause: [Format];
        for['a] impl Operator<'a>: [Format];
        for['a] impl Record<'a>: [Format];
        impl Verdict: [Format];
    }
}
