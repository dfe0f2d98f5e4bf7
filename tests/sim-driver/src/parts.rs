//! The calls about a device's sensors, memory, power, clocks, engines and error counters.
//!
//! Where a real card has parts that a reader must tell apart, so has this one: two memory modules,
//! a memory clock before the GPU's, a tile's power before the card's, an idle copy engine.

use emberwire_levelzero::sys::*;

use crate::profile::Profile;
use crate::script::{Device, MemoryHealth, Part, Sensor};
use crate::world::{self, Call, insist};

/// Defines a function that lists parts. Its safety contract is Level Zero's.
macro_rules! lists {
    ($($name:ident: $part:ident, $how_many:expr;)*) => {$(
        pub unsafe extern "C" fn $name(device: Handle, count: *mut u32, out: *mut Handle) -> u32 {
            let how_many: fn(&Device) -> usize = $how_many;
            // SAFETY: by the caller's contract.
            unsafe { world::list(device, Part::$part, count, out, how_many) }
        }
    )*};
}

/// Defines a function that fills in a struct. Its safety contract is Level Zero's.
macro_rules! getter {
    ($name:ident: $part:ident, $type:ty, $answer:expr) => {
        pub unsafe extern "C" fn $name(handle: Handle, out: *mut $type) -> u32 {
            let answer: fn(&mut Call<'_>, &mut $type) = $answer;
            // SAFETY: by the caller's contract.
            unsafe { world::fill(handle, Part::$part, out, answer) }
        }
    };
}

lists! {
    sensors: Temperature, |device| {
        device.temperatures.as_ref().map_or(device.profile.sensors(), |sensors| sensors.len())
    };
    memory_modules: Memory, |_| 2;
    power_domains: Power, |device| if device.profile == Profile::Integrated { 0 } else { 2 };
    frequency_domains: Frequency, |_| 2;
    engine_groups: Engine, |device| {
        if device.no_perf_events { 0 } else { device.profile.engines().len() }
    };
    error_sets: Ras, |device| if device.profile.counts_errors() { 2 } else { 0 };
}

/// The sensor that a call is about, and its reading.
fn sensor(call: &Call<'_>) -> (Sensor, f64) {
    let Some(scripted) = &call.device.temperatures else {
        let degrees = |idle: f64, span: f64| ((idle + span * call.load()) * 8.0).round() / 8.0;
        let (gpu, memory) = (degrees(44.0, 26.0), degrees(42.0, 16.0));
        return [(Sensor::Global, gpu), (Sensor::Gpu, gpu), (Sensor::Memory, memory)]
            [call.id.part.min(2)];
    };
    // The script may have lost a sensor since the handle was given out.
    let found = scripted.iter().nth(call.id.part);
    found.map_or((Sensor::GlobalMin, 0.0), |(&sensor, &celsius)| (sensor, celsius))
}

getter!(sensor_properties: Temperature, zes_temp_properties_t, |call, out| {
    out.r#type = match sensor(call).0 {
        Sensor::GlobalMin => ZES_TEMP_SENSORS_GLOBAL_MIN,
        Sensor::Global => ZES_TEMP_SENSORS_GLOBAL,
        Sensor::Gpu => ZES_TEMP_SENSORS_GPU,
        Sensor::Memory => ZES_TEMP_SENSORS_MEMORY,
    };
    let device = call.device;
    out.maxTemperature = device.max_temperature.unwrap_or(device.profile.max_temperature());
});

getter!(temperature: Temperature, f64, |call, out| *out = sensor(call).1);

fn module_size(device: &Device) -> u64 {
    device.memory_bytes.unwrap_or(16 << 30) / 2
}

getter!(memory_properties: Memory, zes_mem_properties_t, |call, out| {
    out.physicalSize = if call.device.no_physical_size { 0 } else { module_size(call.device) };
});

getter!(memory_state: Memory, zes_mem_state_t, |call, out| {
    let usual = 2048 + 256 * (call.load() * 8.0) as u64;
    let used = call.device.memory_used_mib.unwrap_or(usual) << 20;
    let is_hidden = call.device.no_perfmon && call.device.profile.hides_memory_use();
    let used = if is_hidden { 0 } else { used };
    out.size = module_size(call.device);
    out.free = out.size.saturating_sub(used / 2);
    out.health = match call.device.memory_health {
        _ if !call.device.profile.judges_memory() => ZES_MEM_HEALTH_UNKNOWN,
        MemoryHealth::Unknown => ZES_MEM_HEALTH_UNKNOWN,
        _ if call.id.part == 0 => ZES_MEM_HEALTH_OK,
        MemoryHealth::Ok => ZES_MEM_HEALTH_OK,
        MemoryHealth::Degraded => ZES_MEM_HEALTH_DEGRADED,
        MemoryHealth::Critical => ZES_MEM_HEALTH_CRITICAL,
        MemoryHealth::Replace => ZES_MEM_HEALTH_REPLACE,
    };
});

getter!(power_properties: Power, zes_power_properties_t, |call, out| {
    out.onSubdevice = u8::from(call.id.part == 0);
    out.defaultLimit = call.device.limit_watts.map_or(-1, |watts| watts * 1000);
});

getter!(energy: Power, zes_power_energy_counter_t, |call, out| {
    let watts = call.device.watts.unwrap_or((35.0 + 150.0 * call.load()).round());
    let card = call.count(watts).saturating_add_signed(call.device.energy_offset_uj);
    out.energy = call.device.profile.energy(if call.id.part == 0 { card / 2 } else { card });
    out.timestamp = call.micros;
});

getter!(frequency_properties: Frequency, zes_freq_properties_t, |call, out| {
    out.r#type = if call.id.part == 0 { ZES_FREQ_DOMAIN_MEMORY } else { ZES_FREQ_DOMAIN_GPU };
});

getter!(frequency_state: Frequency, zes_freq_state_t, |call, out| {
    let usual = 1200.0 + 50.0 * (call.load() * 24.0).round();
    (out.actual, out.throttleReasons) = match call.id.part {
        0 => (8750.0, 0),
        _ => {
            let reasons = call.device.profile.throttle_reasons(call.device.throttle_reasons);
            (call.device.mhz.unwrap_or(usual), reasons)
        }
    };
});

getter!(engine_properties: Engine, zes_engine_properties_t, |call, out| {
    out.r#type = call.device.profile.engines().get(call.id.part).copied().unwrap_or_default();
});

getter!(activity: Engine, zes_engine_stats_t, |call, out| {
    let percent = call.device.busy_percent.unwrap_or((100.0 * call.load()).round());
    let profile = call.device.profile;
    let ticks = |micros: f64| (micros * profile.engine_ticks_per_microsecond()) as u64;
    out.activeTime = ticks(call.count(percent / 100.0) as f64 * profile.engine_share(call.id.part));
    // Another epoch than the energy counter's, as on real cards.
    out.timestamp = ticks(call.micros as f64) + 5_000_000_000;
});

getter!(error_set_properties: Ras, zes_ras_properties_t, |call, out| {
    out.r#type = match call.id.part {
        0 => ZES_RAS_ERROR_TYPE_CORRECTABLE,
        _ => ZES_RAS_ERROR_TYPE_UNCORRECTABLE,
    };
});

pub unsafe extern "C" fn errors(set: Handle, clear: u8, out: *mut zes_ras_state_t) -> u32 {
    insist(clear == 0, "RAS counters must not be cleared: other processes read them");
    let answer = |Call { id, device, .. }: &mut Call<'_>, out: &mut zes_ras_state_t| {
        let count = [device.correctable_errors, device.uncorrectable_errors][id.part.min(1)];
        let resets = if id.part == 0 { 0 } else { device.engine_resets };
        for (category, count) in [
            (ZES_RAS_ERROR_CAT_RESET, resets),
            (ZES_RAS_ERROR_CAT_PROGRAMMING_ERRORS, resets),
            (ZES_RAS_ERROR_CAT_COMPUTE_ERRORS, count / 2),
            (ZES_RAS_ERROR_CAT_CACHE_ERRORS, count - count / 2),
        ] {
            out.category[category as usize] = count;
        }
    };
    // SAFETY: by the caller's contract.
    unsafe { world::fill(set, Part::Ras, out, answer) }
}
