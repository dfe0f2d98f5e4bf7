//! Picks the messages that `--message` asks for out of records.

use clap::ValueEnum;
use emberwire_schema::{Body, Record};
use prost::Message;

/// A value of `--message`. Each names a frozen message, so its output never gains a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "verbatim")]
pub(crate) enum MessageName {
    #[value(name = "emberwire.v1.Record", alias = "Record")]
    Record,
    #[value(name = "xla.CompilationLogEntry", alias = "CompilationLogEntry")]
    Compilation,
    DeviceHealth,
    DeviceTemperature,
    DeviceMemoryAmount,
    DeviceIndices,
    #[value(name = "emberwire.v1.Inventory", alias = "Inventory")]
    Inventory,
    #[value(name = "emberwire.v1.Inference", alias = "Inference")]
    Inference,
    #[value(name = "emberwire.v1.Event", alias = "Event")]
    Event,
    #[value(name = "emberwire.v1.Loss", alias = "Loss")]
    Loss,
}

impl MessageName {
    /// The name in the schema.
    pub fn full_name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// Each such message of `record`, encoded.
    pub fn extract(self, record: &Record) -> Vec<Vec<u8>> {
        fn encoded<'a, M: Message + 'a>(all: impl IntoIterator<Item = &'a M>) -> Vec<Vec<u8>> {
            all.into_iter().map(Message::encode_to_vec).collect()
        }
        fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<Vec<u8>> {
            let mut bytes = Vec::new();
            write(&mut bytes);
            vec![bytes]
        }
        match (self, &record.body) {
            (Self::Record, _) => written(|out| record.encode_message(out)),
            (Self::Compilation, Body::Compilation(entry)) => vec![entry.clone()],
            (Self::DeviceHealth, Body::Sample(sample)) => encoded(&sample.parts().health),
            (Self::DeviceTemperature, Body::Sample(sample)) => match sample.parts().temperature {
                Some(temperature) => written(|out| temperature.encode_exact(out)),
                None => Vec::new(),
            },
            (Self::DeviceMemoryAmount, Body::Sample(sample)) => {
                encoded(&sample.parts().memory_amount)
            }
            (Self::DeviceMemoryAmount, Body::Inventory(inventory)) => {
                encoded(inventory.devices.iter().flat_map(|device| &device.memory_amount))
            }
            (Self::DeviceIndices, Body::Inventory(inventory)) => encoded(&inventory.indices),
            (Self::Inventory, Body::Inventory(inventory)) => encoded([inventory]),
            (Self::Inference, Body::Inference { result, .. }) => encoded([result]),
            (Self::Event, Body::Event { event, .. }) => encoded([event]),
            (Self::Loss, Body::Loss { loss, .. }) => encoded([loss]),
            _ => Vec::new(),
        }
    }
}
