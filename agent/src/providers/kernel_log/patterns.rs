//! The lines of the kernel's log that tell of a fault.

use emberwire_levelzero::Bdf;
use emberwire_schema::descriptor::HOST;

use crate::providers::faults::Blame::{self, Application, Hardware, Unknown};
use crate::providers::faults::{Fault, Witness, XID_LOST};
use crate::providers::sysfs::BOARD_GPU;

/// The kind of fault after which a card does no more work until it has recovered.
pub const WEDGED: &str = "wedged";

/// What a line holds when a driver has been bound to a card anew, or has reset it.
const RECOVERIES: [[&str; 2]; 2] = [["Initialized ", " on minor "], ["GPU reset(", ") succeeded"]];

/// What a line must hold, all of it, and the kind of fault that it then tells of. The first row
/// that fits counts. Drivers log many more lines about each fault, and those fit none.
const PATTERNS: [(&[&str], &str, Blame); 13] = [
    (&["ut of memory", ": Killed process "], "oom", Application),
    (&["nvgpu", "[ERR]", "error notifier set to"], "error", Application),
    // i915 names the process whose work hung, if it was one's.
    (&["GPU HANG: ecode", ", in "], "hang", Application),
    (&["GPU HANG: ecode"], "hang", Unknown),
    (&["Resetting chip for"], "reset", Unknown),
    // xe resets one engine when a job on it has faulted or hung.
    (&["Engine reset: engine_class="], "reset", Application),
    (&["declared device ", " as wedged"], WEDGED, Hardware),
    (&["amdgpu", " page fault (src_id"], "error", Application),
    (&["amdgpu", "ring ", " timeout", "soft recovered"], "hang", Application),
    (&["amdgpu", " ring ", " timeout"], "hang", Unknown),
    (&["amdgpu", "GPU reset begin!"], "reset", Unknown),
    (&["amdgpu", "GPU Recovery Failed"], WEDGED, Hardware),
    (&["radeon", "GPU lockup"], "hang", Unknown),
];

#[derive(Debug, PartialEq)]
pub struct Finding {
    pub fault: Fault,
    /// For one of NVIDIA's faults, which may be reported in several ways.
    pub xid: Option<(u32, Witness)>,
}

/// The fault that the text of a record tells of, if any.
pub fn find(text: &str) -> Option<Finding> {
    if text.starts_with("NVRM:") {
        return find_xid(text);
    }
    let &(_, kind, blame) = PATTERNS.iter().find(|(words, ..)| holds_all(text, words))?;
    let device = match kind {
        "oom" => HOST.into(),
        _ if text.contains("nvgpu") => BOARD_GPU.into(),
        _ => pci_address(text).unwrap_or_default(),
    };
    Some(Finding { fault: Fault { device, kind, blame }, xid: None })
}

/// The card that works again, if the text of a record says so.
pub fn find_recovery(text: &str) -> Option<Bdf> {
    RECOVERIES.iter().find(|words| holds_all(text, *words))?;
    pci_address(text)?.parse().ok()
}

fn holds_all(text: &str, words: &[&str]) -> bool {
    words.iter().all(|words| text.contains(words))
}

/// The line is like `NVRM: Xid (PCI:0000:44:00): 79, pid=...`, where the address has no function.
fn find_xid(text: &str) -> Option<Finding> {
    let (device, xid, witness) = match text.strip_prefix("NVRM: Xid (") {
        Some(rest) => {
            let (address, rest) = rest.trim_start_matches("PCI:").split_once("): ")?;
            let address = pci_address(address).or_else(|| pci_address(&format!("{address}.0")));
            (address, rest.split(',').next()?.parse().ok()?, Witness::XidLine)
        }
        None if text.contains("fallen off the bus") => {
            (pci_address(text), XID_LOST, Witness::BusLine)
        }
        None => return None,
    };
    Some(Finding { fault: Fault::xid(&device.unwrap_or_default(), xid), xid: Some((xid, witness)) })
}

/// The first PCI address in `text`, as sysfs writes it.
fn pci_address(text: &str) -> Option<String> {
    let words = text.split(|c: char| !c.is_ascii_hexdigit() && c != ':' && c != '.');
    let mut addresses = words.filter_map(|word| word.trim_matches([':', '.']).parse::<Bdf>().ok());
    addresses.next().map(|address| address.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_drivers_lines_give_the_device_the_kind_and_the_blame() {
        let card = "0000:03:00.0";
        for (text, device, kind, blame) in [
            (
                "NVRM: Xid (PCI:0000:03:00): 79, pid=1, GPU has fallen off the bus.",
                card,
                "xid",
                Hardware,
            ),
            (
                "NVRM: Xid (PCI:0000:03:00): 31, pid=7, name=python3, Ch 08",
                card,
                "xid",
                Application,
            ),
            (
                "NVRM: Xid (0000:03:00): 48, An uncorrectable double bit error",
                card,
                "xid",
                Hardware,
            ),
            ("NVRM: GPU 0000:03:00.0: GPU has fallen off the bus.", card, "xid", Hardware),
            (
                "nvgpu: 17000000.gpu nvgpu_set_err_notifier_locked:149 [ERR]  error notifier set to 8 for ch 507",
                "gpu",
                "error",
                Application,
            ),
            (
                "i915 0000:03:00.0: [drm] GPU HANG: ecode 12:1:85dffffb, in python3 [4242]",
                card,
                "hang",
                Application,
            ),
            ("i915 0000:03:00.0: [drm] GPU HANG: ecode 12:0:00000000", card, "hang", Unknown),
            (
                "i915 0000:03:00.0: [drm] Resetting chip for stopped heartbeat on rcs0",
                card,
                "reset",
                Unknown,
            ),
            (
                "xe 0000:03:00.0: [drm] GT0: Engine reset: engine_class=ccs, logical_mask: 0x1",
                card,
                "reset",
                Application,
            ),
            (
                "xe 0000:03:00.0: [drm] *ERROR* CRITICAL: Xe has declared device 0000:03:00.0 as wedged.",
                card,
                "wedged",
                Hardware,
            ),
            (
                "amdgpu 0000:03:00.0: amdgpu: ring gfx_0.0.0 timeout, signaled seq=5",
                card,
                "hang",
                Unknown,
            ),
            (
                "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, but soft recovered",
                "",
                "hang",
                Application,
            ),
            ("amdgpu 0000:03:00.0: amdgpu: GPU reset begin!", card, "reset", Unknown),
            (
                "Memory cgroup out of memory: Killed process 9 (NVRM: Xid) total-vm:1kB",
                "host",
                "oom",
                Application,
            ),
            (
                "Out of memory (oom_kill_allocating_task): Killed process 9 (a)",
                "host",
                "oom",
                Application,
            ),
        ] {
            let expected = Fault { device: device.into(), kind, blame };
            assert_eq!(find(text).map(|finding| finding.fault), Some(expected), "{text}");
        }
    }

    #[test]
    fn a_recovery_and_a_drivers_chatter_are_no_faults() {
        for text in [
            "amdgpu 0000:03:00.0: [drm] device wedged, but recovered through reset",
            "amdgpu 0000:03:00.0: amdgpu: ring gfx_0.0.0 uses VM inv eng 0 on hub 0",
            "amdgpu 0000:03:00.0: amdgpu: GPU reset(2) succeeded!",
            "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.14",
            "oom-kill:constraint=CONSTRAINT_NONE,task=python3,pid=9,uid=0",
            "nvme nvme0: I/O 12 QID 3 timeout, aborting",
        ] {
            assert_eq!(find(text), None, "{text}");
        }
    }
}
