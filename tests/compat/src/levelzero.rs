//! What the first release offers in `emberwire_levelzero`.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;

use emberwire_levelzero::{
    Bdf, Clock, Code, Counter, Device, ErrorKind, Kind, LEGACY_VARIABLE, Loader, Memory,
    MemoryHealth, ParseBdfError, PciLink, Properties, Sensor, StartError, Sysman, Temperature,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Auto;

constants! {
    &str: LEGACY_VARIABLE;
    u32: Clock::AVERAGE_POWER, Clock::BURST_POWER, Clock::CURRENT, Clock::THERMAL,
        Clock::POWER_SUPPLY;
    Code: Code::DEVICE_LOST, Code::REQUIRES_RESET, Code::LOW_POWER, Code::NO_PERMISSION,
        Code::NOT_AVAILABLE, Code::UNINITIALIZED, Code::UNSUPPORTED, Code::UNKNOWN;
}

structs! {
    Bdf { domain: u32, bus: u32, device: u32, function: u32 };
    Clock { mhz: Option<f64>, throttle_reasons: u32, .. };
    Code(u32);
    Counter { value: u64, micros: u64 };
    Memory { size: u64, used: u64, health: MemoryHealth, .. };
    PciLink { replays: bool, slowed: bool, retraining: bool, generation: Option<u32>,
        width: Option<u32>, .. };
    Properties { name: String, kind: Kind, vendor_id: u32, device_id: u32, integrated: bool,
        driver_version: String, .. };
    Temperature { sensor: Sensor, celsius: Result<f64, Code>, .. };
}

enums! {
    ErrorKind { Correctable = 0, Uncorrectable = 1 };
    Kind { Gpu = 0, Npu = 1, Other = 2, .. };
    MemoryHealth { Unknown = 0, Ok = 1, Degraded = 2, Critical = 3, Replace = 4, .. };
    Sensor { Global, Gpu, Memory, Other(u32), .. };
    StartError { NoLoader(String), NeedsLegacy, Init(Code), .. };
}

implements! {
    impl Bdf: [Auto + Copy + Debug + DeserializeOwned + Display + FromStr<Err = ParseBdfError>
        + Hash + Ord + Serialize];
    impl Clock: [Auto + Copy + Debug + DeserializeOwned + PartialEq + Serialize];
    impl Code: [Auto + Copy + Debug + DeserializeOwned + Display + Eq + Hash + Serialize
        + std::error::Error];
    impl Counter: [Auto + Copy + Debug + DeserializeOwned + Eq + Serialize];
    impl Device: [Copy + Debug + Eq + RefUnwindSafe + Unpin + UnwindSafe];
    impl ErrorKind: [Auto + Copy + Debug + Eq];
    impl Kind: [Auto + Copy + Debug + DeserializeOwned + Eq + Serialize];
    impl Loader: [Auto];
    impl Memory: [Auto + Copy + Debug + DeserializeOwned + Eq + Serialize];
    impl MemoryHealth: [Auto + Copy + Debug + DeserializeOwned + Ord + Serialize];
    impl ParseBdfError: [Auto + Copy + Debug + Display + Eq + std::error::Error];
    impl PciLink: [Auto + Copy + Debug + DeserializeOwned + Eq + Serialize];
    impl Properties: [Auto + Clone + Debug + DeserializeOwned + Eq + Serialize];
    impl Sensor: [Auto + Copy + Debug + DeserializeOwned + Eq + Serialize];
    impl StartError: [Auto + Clone + Debug + DeserializeOwned + Display + Eq + Serialize
        + std::error::Error];
    impl Sysman: [RefUnwindSafe + Unpin + UnwindSafe];
    impl Temperature: [Auto + Copy + Debug + DeserializeOwned + PartialEq + Serialize];
}

methods! {
    impl Device {
        fn index(&self) -> u32;
        fn properties(&self) -> Result<Properties, Code>;
        fn address(&self) -> Result<Bdf, Code>;
        fn needs_reset(&self) -> Result<bool, Code>;
        fn pci_link(&self) -> Result<PciLink, Code>;
        fn temperatures(&self) -> Result<Vec<Temperature>, Code>;
        fn memory(&self) -> Result<Memory, Code>;
        fn energy(&self) -> Result<Vec<Counter>, Code>;
        fn activity(&self) -> Result<Vec<Counter>, Code>;
        fn clock(&self) -> Result<Clock, Code>;
        fn errors(&self, kind: ErrorKind) -> Result<u64, Code>;
    }
    impl Loader {
        fn load() -> Result<Self, StartError>;
        fn sysman(self) -> Result<Sysman, StartError>;
        fn core_devices(self) -> Result<Vec<Result<Properties, Code>>, StartError>;
    }
    impl Sysman {
        fn devices(&self) -> Result<Vec<Device>, Code>;
        fn loader_version(&self) -> Option<String>;
    }
}
