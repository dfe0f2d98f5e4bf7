//! The bits of `throttle_reasons`, which are the same for every vendor.
//!
//! Those below [`POWER_CAP`] are Level Zero Sysman's. Other hardware's reasons are mapped to them.

/// The limit on average power.
pub const AVERAGE_POWER: u32 = 1;
/// The limit on burst power.
pub const BURST_POWER: u32 = 1 << 1;
/// The limit on current.
pub const CURRENT: u32 = 1 << 2;
/// Heat.
pub const THERMAL: u32 = 1 << 3;
/// The power supply has asked for less load.
pub const POWER_SUPPLY: u32 = 1 << 4;
/// The clock is at the end of the range that software has set.
pub const SOFTWARE_RANGE: u32 = 1 << 5;
/// The voltage is out of its range.
pub const VOLTAGE: u32 = 1 << 7;
/// Any thermal condition, which newer Intel cards report in place of [`THERMAL`].
pub const ANY_THERMAL: u32 = 1 << 8;
/// Any power limit, which newer Intel cards report in place of the single limits.
pub const ANY_POWER: u32 = 1 << 9;
/// The power cap of a card that is meant to run at its cap, as NVIDIA's are.
pub const POWER_CAP: u32 = 1 << 16;

/// The reasons that are trouble. The others are part of normal running.
pub const TROUBLE: u32 = AVERAGE_POWER
    | BURST_POWER
    | ANY_POWER
    | CURRENT
    | VOLTAGE
    | THERMAL
    | ANY_THERMAL
    | POWER_SUPPLY;

const WORDS: [(u32, &str); 8] = [
    (AVERAGE_POWER, "average power"),
    (BURST_POWER, "burst power"),
    (ANY_POWER, "power"),
    (CURRENT, "current"),
    (VOLTAGE, "voltage"),
    (THERMAL | ANY_THERMAL, "heat"),
    (POWER_SUPPLY, "the power supply"),
    (POWER_CAP, "its power cap"),
];

/// What holds the clock down, such as `voltage and heat`. The end of its range is not mentioned.
pub fn describe(reasons: u32) -> String {
    let set = WORDS.iter().filter(|(bits, _)| reasons & bits != 0);
    set.map(|(_, words)| *words).collect::<Vec<_>>().join(" and ")
}
