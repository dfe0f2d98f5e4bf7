//! The calls that start the driver, and that list and describe its devices.
//!
//! Each function's safety contract is that of the Level Zero function which it stands for.

use std::ffi::c_void;
use std::{env, iter};

use emberwire_levelzero::sys::*;
use emberwire_levelzero::{Bdf, LEGACY_VARIABLE};

use crate::profile::Profile;
use crate::script::{Part, PciIssue};
use crate::world::{Call, Id, code, fill, hand_out, insist, suffer, world};

pub extern "C" fn core_init(_flags: u32) -> u32 {
    init(false)
}

pub extern "C" fn sysman_init(_flags: u32) -> u32 {
    init(true)
}

fn init(sysman: bool) -> u32 {
    let legacy = env::var_os(LEGACY_VARIABLE).is_some_and(|value| value == "1");
    insist(!(sysman && legacy), "zesInit must not be mixed with ZES_ENABLE_SYSMAN=1");
    let world = &mut *world();
    let outcome = *world.first_init[usize::from(sysman)].get_or_insert_with(|| {
        suffer(if sysman { world.script.sysman_init } else { world.script.core_init })?;
        world.devices_at_start = world.script.device.len();
        if world.devices_at_start == 0 { Err(ZE_RESULT_ERROR_UNINITIALIZED) } else { Ok(()) }
    });
    world.sysman |= outcome.is_ok() && (sysman || legacy);
    code(outcome)
}

pub unsafe extern "C" fn drivers(count: *mut u32, out: *mut Handle) -> u32 {
    // SAFETY: by the caller's contract.
    unsafe { hand_out(iter::once(Id { device: 0, part: 1 }), count, out) };
    ZE_RESULT_SUCCESS
}

/// The caller zeroed the properties, and we have nothing to add.
pub extern "C" fn driver_properties(_driver: Handle, _out: *mut c_void) -> u32 {
    ZE_RESULT_SUCCESS
}

pub unsafe extern "C" fn driver_extensions(_: Handle, count: *mut u32, _out: *mut c_void) -> u32 {
    // SAFETY: by the caller's contract.
    unsafe { count.write(0) };
    ZE_RESULT_SUCCESS
}

pub unsafe extern "C" fn devices(_driver: Handle, count: *mut u32, out: *mut Handle) -> u32 {
    let world = world();
    let fixed = world.script.fixed_device_list;
    let shown = if fixed { world.devices_at_start } else { world.script.device.len() };
    // SAFETY: by the caller's contract.
    unsafe { hand_out((0..shown).map(|device| Id { device, part: 0 }), count, out) };
    ZE_RESULT_SUCCESS
}

fn describe(Call { device, .. }: &mut Call<'_>, out: &mut ze_device_properties_t) {
    (out.r#type, out.deviceId) =
        if device.npu { (ZE_DEVICE_TYPE_VPU, 0x7d1d) } else { (ZE_DEVICE_TYPE_GPU, 0x56a0) };
    out.vendorId = device.vendor_id.unwrap_or(0x8086);
    let integrated = device.integrated || device.profile == Profile::Integrated;
    out.flags = if integrated { ZE_DEVICE_PROPERTY_FLAG_INTEGRATED } else { 0 };
    write_text(&mut out.name, if device.npu { "simulated NPU" } else { "simulated GPU" });
}

fn write_text(field: &mut [u8], text: &str) {
    field.fill(0);
    field[..text.len()].copy_from_slice(text.as_bytes());
}

pub unsafe extern "C" fn core_properties(device: Handle, out: *mut ze_device_properties_t) -> u32 {
    // SAFETY: by the caller's contract. The loader itself calls this without a `stype`.
    unsafe {
        out.write(Plain::blank());
        fill(device, Part::Identity, out, describe)
    }
}

pub unsafe extern "C" fn properties(device: Handle, out: *mut zes_device_properties_t) -> u32 {
    let answer = |call: &mut Call<'_>, out: &mut zes_device_properties_t| {
        describe(call, &mut out.core);
        write_text(&mut out.driverVersion, "simulated");
    };
    // SAFETY: by the caller's contract.
    unsafe { fill(device, Part::Identity, out, answer) }
}

pub unsafe extern "C" fn state(device: Handle, out: *mut zes_device_state_t) -> u32 {
    let answer = |call: &mut Call<'_>, out: &mut zes_device_state_t| {
        if call.device.needs_reset && !call.device.profile.hides_wedging() {
            out.reset |= ZES_RESET_REASON_FLAG_WEDGED;
        }
        if call.device.repaired {
            out.reset |= ZES_RESET_REASON_FLAG_REPAIR;
            out.repaired = ZES_REPAIR_STATUS_PERFORMED;
        }
    };
    // SAFETY: by the caller's contract.
    unsafe { fill(device, Part::State, out, answer) }
}

pub unsafe extern "C" fn pci_properties(device: Handle, out: *mut zes_pci_properties_t) -> u32 {
    let mut is_npu = false;
    let answer = |call: &mut Call<'_>, out: &mut zes_pci_properties_t| {
        is_npu = call.device.npu;
        let usual = Bdf { domain: 0, bus: 3 + call.id.device as u32, device: 0, function: 0 };
        let scripted = call.device.address.as_ref().map_or(Ok(usual), |text| text.parse());
        insist(scripted.is_ok(), "bad script: an address looks like 0000:03:00.0");
        let Bdf { domain, bus, device, function } = scripted.unwrap_or(usual);
        out.address = zes_pci_address_t { domain, bus, device, function };
    };
    // SAFETY: by the caller's contract.
    let result = unsafe { fill(device, Part::Identity, out, answer) };
    if is_npu { ZE_RESULT_ERROR_UNSUPPORTED_FEATURE } else { result }
}

pub unsafe extern "C" fn pci_state(device: Handle, out: *mut zes_pci_state_t) -> u32 {
    let answer = |call: &mut Call<'_>, out: &mut zes_pci_state_t| {
        let (quality, stability) =
            (ZES_PCI_LINK_STATUS_QUALITY_ISSUES, ZES_PCI_LINK_STATUS_STABILITY_ISSUES);
        (out.status, out.qualityIssues, out.stabilityIssues) = match call.device.pci_issue {
            _ if !call.device.profile.judges_link() => (ZES_PCI_LINK_STATUS_UNKNOWN, 0, 0),
            None => (ZES_PCI_LINK_STATUS_GOOD, 0, 0),
            Some(PciIssue::Replays) => (quality, ZES_PCI_LINK_QUAL_ISSUE_FLAG_REPLAYS, 0),
            Some(PciIssue::Speed) => (quality, ZES_PCI_LINK_QUAL_ISSUE_FLAG_SPEED, 0),
            Some(PciIssue::Retraining) => (stability, 0, ZES_PCI_LINK_STAB_ISSUE_FLAG_RETRAINING),
        };
        let (generation, width) = match call.device.profile {
            Profile::Integrated => (-1, -1),
            _ => (call.device.pci_generation.unwrap_or(4), 16),
        };
        out.speed = zes_pci_speed_t { r#gen: generation, width, maxBandwidth: -1 };
    };
    // SAFETY: by the caller's contract.
    unsafe { fill(device, Part::Pci, out, answer) }
}
