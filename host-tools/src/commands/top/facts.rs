//! What a node's page says in words: of the device that it shows, of the box, and of its processes.

use emberwire_schema::Metric;
use emberwire_schema::descriptor::hardware::{CPU_PRESSURE, IO_PRESSURE, MEMORY_PRESSURE};
use emberwire_schema::descriptor::table::{Row, TableKind};
use emberwire_schema::descriptor::{HOST, Quantity, throttle};

use super::node::{Device, Node};
use super::overview::busy;

/// Below this percentage, pressure is not worth its place on the line.
const NOTABLE_PRESSURE: f64 = 5.0;

fn join(facts: impl IntoIterator<Item = Option<String>>) -> String {
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn memory(device: &Device) -> Option<String> {
    let used = device.get(Quantity::MemoryUsed)? / 1024.0;
    Some(match device.get(Quantity::MemorySize) {
        Some(bytes) => format!("memory {used:.1}/{:.1} GiB", bytes / f64::from(1 << 30)),
        None => format!("memory {used:.1} GiB"),
    })
}

/// What the plots do not show of a device.
pub(super) fn of_device(device: &Device) -> String {
    let reasons =
        device.value(Metric::THROTTLE_REASONS).map(|bits| throttle::describe(bits as u32));
    let fan = device.get(Quantity::FanSpeed).map(|rpm| format!("fan {rpm:.0} rpm"));
    join([
        reasons.filter(|words| !words.is_empty()).map(|words| format!("held down by {words}")),
        busy(device).map(|load| format!("busy {load}")),
        memory(device),
        device.get(Quantity::MemoryFrequency).map(|clock| format!("memory clock {clock:.0} MHz")),
        fan.or_else(|| device.get(Quantity::FanDuty).map(|duty| format!("fan {duty:.0}%"))),
        device.get(Quantity::PowerCap).map(|watts| format!("cap {watts:.0} W")),
    ])
}

/// The state of the box itself. Its load and memory are left out if it `is_shown` as the device.
pub(super) fn of_box(node: &Node, is_shown: bool) -> String {
    let host = node.devices.get(HOST);
    let unshown = host.filter(|_| !is_shown);
    let pressure = |(metric, resource)| {
        let percent = host?.value(metric).filter(|&percent| percent >= NOTABLE_PRESSURE)?;
        Some(format!("{resource} pressure {percent:.0}%"))
    };
    let pressures = [(CPU_PRESSURE, "CPU"), (MEMORY_PRESSURE, "memory"), (IO_PRESSURE, "I/O")];
    let disks = node.rows(TableKind::Filesystems).iter();
    let writable = disks.filter(|disk| disk.value("read_only") != Some(1));
    let fullest =
        writable.filter_map(|it| Some((it.value("used_percent")?, it.label("mount")))).max();
    let kills = host.and_then(|host| host.get(Quantity::OomKills)).filter(|&kills| kills > 0.0);
    let boot = node.rows(TableKind::Boot).first().map(|boot| boot.label("reason"));
    let bad_boot = boot.filter(|reason| !["clean", "unknown"].contains(reason));
    let usual = [
        unshown.and_then(busy).map(|load| format!("CPU {load}")),
        unshown.and_then(memory),
        fullest.map(|(percent, mount)| format!("{mount} {percent}% full")),
        kills.map(|kills| format!("OOM kills {kills:.0}")),
        bad_boot.map(|reason| format!("last reboot: {reason}")),
    ];
    join(usual.into_iter().chain(pressures.map(pressure)))
}

/// One line for each process: the users of a GPU first, and the busiest of each kind first.
pub(super) fn processes(node: &Node) -> Vec<String> {
    let mut rows: Vec<&Row> = node.rows(TableKind::Processes).iter().collect();
    rows.sort_by_key(|row| (row.label("device") == HOST, std::cmp::Reverse(row.values.clone())));
    let line = |row: &Row| {
        let device = if row.label("device") == HOST { "CPU" } else { "GPU" };
        let load = row.value("busy_percent").map_or("-".into(), |percent| format!("{percent}%"));
        let memory = row.value("memory_mib").map(|it| format!(" {it} MiB")).unwrap_or_default();
        format!("{device} {load:>4} {}{memory} {}", row.label("name"), row.label("unit"))
    };
    rows.into_iter().map(line).collect()
}
