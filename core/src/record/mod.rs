//! Control records: everything but samples and compile entries.
//!
//! They travel in postcard, which does not describe itself. So a record or list item is read from
//! a slice of known length, bytes after its known fields are ignored, and fields are only ever
//! added at the end. Start from `default()` and set the fields that apply.

mod list;

pub use list::Items;
use serde::{Deserialize, Serialize};

/// Most bytes in one control record.
pub const MAX_RECORD: usize = 32 * 1024;

/// A control record.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Record<'a> {
    /// Something that happened.
    Event(#[serde(borrow)] Event<'a>),
    /// The node's software and devices.
    Inventory(#[serde(borrow)] Inventory<'a>),
    /// One round of runs of a model.
    Inference(#[serde(borrow)] Inference<'a>),
    /// Records that the sender had to drop.
    Loss(#[serde(borrow)] Loss<'a>),
}

impl Record<'_> {
    /// How many kinds this version knows.
    pub(crate) const KINDS: u8 = 4;

    /// Whether this raises or clears an alert, and so goes before all else.
    pub fn is_alert(&self) -> bool {
        matches!(
            self,
            Self::Event(Event { kind: EventKind::ALERT_RAISED | EventKind::ALERT_CLEARED, .. })
        )
    }
}

/// Declares a code that later versions may extend, so it is a number and not an enum.
macro_rules! open_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$value_doc:meta])* $constant:ident = $value:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        pub struct $name(pub u8);

        impl $name {
            $($(#[$value_doc])* pub const $constant: Self = Self($value);)*
        }
    };
}

/// Declares a struct that is encoded with postcard, and to which later versions may add fields.
macro_rules! extensible {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        $item
    )*};
}

open_enum! {
    /// What an [`Event`] reports.
    EventKind {
        /// Anything else worth telling.
        NOTICE = 0,
        /// An alert began.
        ALERT_RAISED = 1,
        /// An alert ended.
        ALERT_CLEARED = 2,
        /// A worker process crashed or hung.
        WORKER_FAILED = 3,
        /// A device appeared.
        DEVICE_ATTACHED = 4,
        /// A device disappeared.
        DEVICE_LOST = 5,
        /// A firmware log line.
        LOG = 6,
    }
}

open_enum! {
    /// Whether a model's output was the expected one.
    Verdict {
        /// There was nothing to compare with.
        UNCHECKED = 0,
        /// The output was the expected one, within the tolerance.
        MATCH = 1,
        /// The output was not the expected one.
        MISMATCH = 2,
    }
}

open_enum! {
    /// Where records were lost.
    LossCause {
        /// The records were sent, but never arrived whole.
        LINK = 0,
        /// A queue was full.
        QUEUE_FULL = 1,
        /// The spool was full, and they were the oldest.
        SPOOL_FULL = 2,
        /// A file was damaged.
        DAMAGED = 3,
        /// The session ended without closing.
        UNCLOSED = 4,
        /// The records were malformed, or larger than a limit.
        REJECTED = 5,
    }
}

extensible! {
    /// Something that happened.
    pub struct Event<'a> {
        /// What happened.
        pub kind: EventKind,
        /// The device concerned, or empty.
        pub device: &'a str,
        /// The alert's or worker's name.
        pub name: &'a str,
        /// A message for a person to read.
        pub message: &'a str,
        /// A log line in defmt's raw encoding.
        pub defmt: &'a [u8],
    }

    /// The node's software and devices.
    pub struct Inventory<'a> {
        /// Pairs of component and version.
        #[serde(borrow)]
        pub versions: Items<'a, (&'a str, &'a str)>,
        /// The devices.
        #[serde(borrow)]
        pub devices: Items<'a, DeviceInfo<'a>>,
        /// Where the Intel devices stand in Level Zero's list, if it was asked.
        #[serde(borrow)]
        pub indices: Option<(Items<'a, u32>, Outcome<'a>)>,
    }

    /// One device of an [`Inventory`].
    pub struct DeviceInfo<'a> {
        /// A BDF address, or any name.
        pub address: &'a str,
        /// The product name.
        pub name: &'a str,
        /// Its position in Level Zero's list.
        pub index: Option<u32>,
        /// Bytes of memory, if it was asked.
        #[serde(borrow)]
        pub memory: Option<(u64, Outcome<'a>)>,
    }

    /// One round of runs of a model.
    pub struct Inference<'a> {
        /// The device that ran it.
        pub device: &'a str,
        /// The model's name.
        pub model: &'a str,
        /// How many runs were timed.
        pub runs: u32,
        /// Nanoseconds per run: minimum, median, 90th and 99th percentile, maximum.
        pub latency: Option<[u64; 5]>,
        /// Time per operator in one run.
        #[serde(borrow)]
        pub operators: Items<'a, Operator<'a>>,
        /// Whether the output was right.
        pub verdict: Verdict,
        /// The largest absolute difference from the expected output.
        pub max_error: f64,
    }

    /// Time in one operator.
    pub struct Operator<'a> {
        /// Its name.
        pub name: &'a str,
        /// How often it was called.
        pub calls: u32,
        /// Nanoseconds in all those calls.
        pub nanos: u64,
    }

    /// Records that the sender had to drop.
    pub struct Loss<'a> {
        /// The device concerned, or empty.
        pub device: &'a str,
        /// Why they were dropped.
        pub cause: LossCause,
        /// How many were dropped.
        pub records: u64,
        /// Milliseconds from the first of them to this record.
        pub span: Option<i64>,
        /// What kind of records they were, in words.
        pub detail: &'a str,
    }
}

/// A Level Zero result code and its description, where a reply has one.
pub type Outcome<'a> = Option<(u32, &'a str)>;

impl<'a> Event<'a> {
    /// An event about the whole node.
    pub const fn new(kind: EventKind, name: &'a str, message: &'a str) -> Self {
        Self { kind, device: "", name, message, defmt: &[] }
    }

    /// One log line, as defmt's raw encoding gives it.
    pub const fn log(defmt: &'a [u8]) -> Self {
        Self { defmt, ..Self::new(EventKind::LOG, "", "") }
    }
}

/// The length of `value` in postcard.
pub(crate) fn size(value: &impl Serialize) -> usize {
    postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default())
        .unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;
    /// Records have no `PartialEq`, so what was read is written again, and the caller checks its
    /// lists.
    fn assert_bytes<'a>(record: Record<'_>, bytes: &'a [u8]) -> Record<'a> {
        assert_eq!(postcard::to_slice(&record, &mut [0; 64]).unwrap(), bytes);
        let read: Record<'a> = postcard::from_bytes(bytes).unwrap();
        assert_eq!(postcard::to_slice(&read, &mut [0; 64]).unwrap(), bytes);
        read
    }

    #[test]
    fn an_event_has_its_bytes() {
        let event = Event::new(EventKind::NOTICE, "test", "hot");
        let bytes = hex!("00 00 00 0474657374 03686f74 00");
        let Record::Event(read) = assert_bytes(Record::Event(event), &bytes) else { panic!() };
        assert_eq!((read.name, read.message), ("test", "hot"));
    }

    #[test]
    fn an_inventory_has_its_bytes() {
        let memory = Some((1024, Some((0, "ok"))));
        let devices = [DeviceInfo { address: "a", name: "A770", index: Some(2), memory }];
        let inventory = Inventory {
            versions: [("os", "1")][..].into(),
            devices: devices[..].into(),
            indices: Some(([2, 300][..].into(), None)),
        };
        let bytes = hex!("01 06 05 026f73 0131" "12 11 0161 0441373730 0102 01 8008 01 00 026f6b" "01 05 0102 02ac02 00");
        let Record::Inventory(read) = assert_bytes(Record::Inventory(inventory), &bytes) else {
            panic!()
        };
        assert!(read.versions.iter().eq([("os", "1")]));
        assert!(read.devices.iter().map(|it| (it.name, it.memory)).eq([("A770", memory)]));
        assert!(read.indices.unwrap().0.iter().eq([2, 300]));
    }

    #[test]
    fn an_inference_has_its_bytes() {
        let operators = [Operator { name: "add", calls: 2, nanos: 300 }];
        let inference = Inference {
            device: "a",
            model: "net",
            runs: 20,
            latency: Some([1, 2, 3, 4, 500]),
            operators: operators[..].into(),
            verdict: Verdict::MISMATCH,
            max_error: 0.5,
        };
        let bytes =
            hex!("02 0161 036e6574 14 01 01020304f403 08 07 03616464 02 ac02 02 000000000000e03f");
        let Record::Inference(read) = assert_bytes(Record::Inference(inference), &bytes) else {
            panic!()
        };
        assert!(
            read.operators.iter().map(|it| (it.name, it.calls, it.nanos)).eq([("add", 2, 300)])
        );
    }

    #[test]
    fn a_loss_has_its_bytes() {
        let loss = Loss {
            device: "a",
            cause: LossCause::SPOOL_FULL,
            records: 300,
            span: Some(1000),
            detail: "old",
        };
        let bytes = hex!("03 0161 02 ac02 01d00f 036f6c64");
        let Record::Loss(read) = assert_bytes(Record::Loss(loss), &bytes) else { panic!() };
        assert_eq!((read.records, read.span), (300, Some(1000)));
    }
}
