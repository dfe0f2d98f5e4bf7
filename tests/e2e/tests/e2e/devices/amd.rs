//! AMD's cards and APUs.

use emberwire_e2e::SimBox;

use super::FIRST;
use super::findings::{assert_advice, probe};
use super::sleep::Opens;
use super::trees::{AMD, AMD_HWMON, amd_card, amd_device};
use super::watch::{Watch, reading};

fn box_with_a_card() -> SimBox {
    let sim = SimBox::without_level_zero();
    amd_card(&sim);
    sim
}

#[test]
fn a_card_gives_the_values_in_its_files_and_the_link_to_its_slot() {
    let found = probe(&box_with_a_card());
    assert_eq!(found.0["devices"][0]["name"], "AMD GPU 73ff (amdgpu)");
    let readings = [
        ("temperature_global_c", 74.0),
        ("temperature_gpu_c", 61.0),
        ("temperature_junction_c", 74.0),
        ("temperature_memory_c", 66.0),
        ("power_w", 97.125),
        ("power_cap_w", 120.0),
        ("utilization_percent", 87.0),
        ("frequency_mhz", 2410.5),
        ("memory_frequency_mhz", 875.0),
        ("memory_used_mib", 1024.0),
        ("memory_size_bytes", 8589934592.0),
        ("gtt_used_mib", 50.0),
        ("gtt_size_bytes", 16777216000.0),
        ("fan_speed_rpm", 1420.0),
        ("pcie_generation", 3.0),
        ("pcie_width", 8.0),
    ];
    found.assert_values(FIRST, &readings);
    assert_eq!(found.0["devices"][0]["metrics"].as_array().unwrap().len(), readings.len());
    assert_eq!(found.find("host", "fan_speed_rpm"), None, "the card's chip is not also the host's");
}

#[test]
fn an_apu_has_one_temperature_another_power_file_and_no_link() {
    let sim = SimBox::without_level_zero();
    let own = [
        ("pp_dpm_mclk", "0: 400Mhz \n1: 800Mhz *"),
        ("current_link_speed", "16.0 GT/s PCIe"),
        ("current_link_width", "16"),
    ];
    let hwmon = [("temp1_input", "45000"), ("power1_input", "9142000"), ("in1_label", "vddnb")];
    amd_device(&sim, "amdgpu", &own, &hwmon);
    let found = probe(&sim);
    assert_eq!(found.0["devices"][0]["name"], "AMD APU (amdgpu)");
    let readings =
        [("temperature_gpu_c", 45.0), ("power_w", 9.142), ("memory_frequency_mhz", 800.0)];
    found.assert_values(FIRST, &readings);
    assert_eq!(found.find(FIRST, "pcie_width"), None);
}

#[test]
fn an_old_card_whose_copied_files_are_padded_with_zero_bytes_is_read_too() {
    let sim = SimBox::without_level_zero();
    let own = [("current_link_speed", "5.0 GT/s PCIe"), ("current_link_width", "4")];
    amd_device(&sim, "radeon", &own, &[("temp1_input", "39000\n\0\0\0"), ("pwm1", "51")]);
    sim.sysfs(AMD, &[("vendor", "0x1002\n\0\0\0")]);
    let readings = [("temperature_gpu_c", 39.0), ("fan_duty_percent", 20.0), ("pcie_width", 4.0)];
    probe(&sim).assert_values(FIRST, &readings);
}

#[test]
fn what_a_card_gives_in_place_of_a_reading_is_not_taken_for_one() {
    let sim = box_with_a_card();
    sim.sysfs(AMD, &[("gpu_busy_percent", "100")]);
    assert_eq!(probe(&sim).find(FIRST, "utilization_estimated"), None);

    let files = [("temp3_input", "0"), ("power1_average", ""), ("power1_input", "11000000")];
    sim.sysfs(AMD_HWMON, &files);
    sim.sysfs(AMD_HWMON, &[("fan1_input", "65535")]);
    let found = probe(&sim);
    let readings =
        [("power_w", 11.0), ("utilization_percent", 100.0), ("utilization_estimated", 1.0)];
    found.assert_values(FIRST, &readings);
    assert_advice(found.metric(FIRST, "temperature_memory_c"), "no sensor", "nothing is wrong");
    assert_advice(found.metric(FIRST, "fan_speed_rpm"), "cannot be true", "");
}

#[test]
fn a_card_at_104_degrees_raises_an_alert_and_one_that_goes_is_lost() {
    let sim = box_with_a_card();
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.alerts(&[]);
    sim.sysfs(AMD_HWMON, &[("temp2_input", "104000")]);
    watch.alerts(&["temperature_global@0000:03:00.0", "temperature_junction@0000:03:00.0"]);
    sim.unplug("drm/card1");
    assert_eq!(watch.event("DEVICE_LOST")["device"], FIRST);
}

#[test]
fn no_sensor_of_a_suspended_card_is_opened() {
    let sim = box_with_a_card();
    sim.sysfs(AMD, &[("power/runtime_status", "suspended")]);
    let own =
        ["gpu_busy_percent", "mem_info_vram_used", "pp_dpm_pcie"].map(|it| format!("{AMD}/{it}"));
    let hwmon = ["temp1_input", "temp1_crit", "power1_average", "power1_cap", "fan1_input"];
    let files = own.into_iter().chain(hwmon.map(|file| format!("{AMD_HWMON}/{file}")));
    let opens = Opens::of(files.map(|file| sim.path(&format!("sys/{file}"))));
    let mut watch = Watch::start(&mut sim.agent("run"));
    for _ in 0..15 {
        assert!(reading(&watch.sample(FIRST, "asleep", 1.0), "power_w").is_null());
    }
    watch.alerts(&[]);
    assert!(!opens.any());
    sim.sysfs(AMD, &[("power/runtime_status", "active")]);
    watch.sample(FIRST, "power_w", 97.125);
    assert!(opens.any());
}
