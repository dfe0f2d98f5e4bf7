//! Counts allocations and resident memory over a million calls of each kind.
//!
//! The argument is the runtime's folder.

use std::error::Error;
use std::fs;

use emberwire_tvm::{DType, Device, Runtime, Value};

const CALLS: u32 = 1_000_000;
/// A leak of one byte per call would be 977 KiB.
const FLAT_KIB: i64 = 256;

fn resident_kib() -> i64 {
    let rollup = fs::read_to_string("/proc/self/smaps_rollup").unwrap();
    let rss = rollup.lines().find_map(|line| line.strip_prefix("Rss:")).unwrap();
    rss.trim_end_matches("kB").trim().parse().unwrap()
}

/// Returns the number of Rust allocations, and fails unless memory is flat.
fn measure(name: &str, call: impl Fn(u32) -> Value) -> u64 {
    (0..CALLS / 100).for_each(|n| drop(call(n)));
    let before = resident_kib();
    let counts = allocation_counter::measure(|| (0..CALLS).for_each(|n| drop(call(n))));
    let (allocations, growth) = (counts.count_total, resident_kib() - before);
    println!("  {name:<36}{allocations:>12}{growth:>+10} KiB");
    assert!(growth < FLAT_KIB, "memory grew");
    allocations
}

fn main() -> Result<(), Box<dyn Error>> {
    let tvm = Runtime::load_from(std::env::args().nth(1).ok_or("expected the runtime's folder")?)?;
    println!("\n{:<38}{:>12}{:>14}", tvm.to_string(), "allocations", "memory");
    println!("  {:<36}{:>12}{:>14}", "target", "0 if scalar", format!("< {FLAT_KIB} KiB"));

    let attribute = tvm.global("runtime.GetDeviceAttr")?;
    let add = tvm.function(|args| Ok(args.get::<i64>(0)? + args.get::<i64>(1)?))?;
    let scalars = measure("calls with scalars", |_| attribute.call::<Value>((1, 0, 0)).unwrap())
        + measure("callbacks with scalars", |n| add.call::<Value>((n, 1)).unwrap());
    assert_eq!(scalars, 0, "a call with scalars allocated");

    let echo = tvm.function(|args| Ok(args.get::<Value>(0)?))?;
    measure("callbacks with a string", |_| {
        echo.call::<Value>(("longer than seven bytes",)).unwrap()
    });
    measure("callbacks with a new tensor", |_| {
        echo.call::<Value>((&tvm.zeros(&[16], DType::float(32), Device::cpu(0)).unwrap(),)).unwrap()
    });
    measure("callbacks with a new closure", |n| {
        echo.call::<Value>((&tvm.function(move |_| Ok(n)).unwrap(),)).unwrap()
    });
    Ok(())
}
