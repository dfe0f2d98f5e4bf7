//! `core/firmware` on an emulated Cortex-M3: what it sends, and what that costs.

use std::process::Command;

use emberwire_e2e::{Run, agent, firmware, tools, wait_until};
use object::{Object, ObjectSegment};
use serde_json::{Value, json};

use crate::host::Folder;

const KIB: u32 = 1024;

/// Runs `firmware.elf`, with its UARTs in the files `uart0` and `uart1`.
fn qemu(folder: &Folder) -> Command {
    let mut qemu = tools::debian("qemu-system-arm");
    let args = "-machine mps2-an385 -display none -monitor none -icount shift=6 \
        -semihosting-config enable=on,target=native -serial file:uart0 -serial file:uart1 \
        -kernel firmware.elf";
    qemu.current_dir(folder.path("")).args(args.split_whitespace());
    qemu
}

fn run(program: &str, features: &str) -> Folder {
    let folder = Folder::new();
    firmware(program, features, &folder.path("firmware.elf"));
    qemu(&folder).run().success();
    folder
}

fn of_kind<'a>(records: &'a [Value], kind: &str) -> Vec<&'a Value> {
    records.iter().filter_map(|record| record.get(kind)).collect()
}

/// What the demo sends, whichever way it came.
fn assert_is_demo(records: &[Value]) {
    assert!(records.iter().all(|record| record["node"] == "mps2"));
    let samples = of_kind(records, "sample");
    assert_eq!(samples.len(), 100);
    // The workload's generator, worked through here.
    let mut random = 1u32;
    let mut below = |limit: u32| {
        random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        ((random >> 16) * limit) >> 16
    };
    let mut level = 1600;
    for sample in samples {
        level = level + below(5) - 2;
        let fan = 2400 + [8, 16, 101, 12, 30].map(&mut below)[4];
        assert_eq!(sample["temperature"]["gpu"].as_f64(), Some(f64::from(level * 1000 / 32) / 1e3));
        let own = &sample["readings"][3];
        assert_eq!((&own["name"], &own["unit"]), (&json!("fan_rpm"), &json!("rpm")));
        assert_eq!(own["value"].as_f64(), Some(fan.into()));
    }
    let [entry] = of_kind(records, "compilation")[..] else { panic!("not one compile entry") };
    assert_eq!(entry["passMetrics"].as_array().unwrap().len(), 40);
    assert_eq!(entry["passMetrics"][2]["passName"], "fuse-ops");
    let [first, last] = of_kind(records, "event")[..] else { panic!("not two log lines") };
    assert_eq!(first["message"], "sampling 6 metrics of board");
    assert_eq!(last["name"], "warn");
    assert!(last["message"].as_str().unwrap().starts_with("compiled 40 passes in "));
}

#[test]
#[ignore = "needs QEMU"]
fn one_uart_carries_samples_a_compile_entry_and_logs() {
    let folder = run("demo", "compile,logs");
    let decoded = folder.run("decode uart0 --strict --elf firmware.elf").success();
    assert!(decoded.stderr.contains("emberwire demo: booting"), "{decoded}");
    assert_is_demo(&decoded.json_lines());
    assert!(folder.run("decode uart0").success().stderr.contains("need --elf"));
}

#[test]
#[ignore = "needs QEMU"]
fn a_box_relays_its_microcontroller_under_that_ones_name() {
    let (folder, port) = (run("demo", "compile,logs"), emberwire_e2e::Pty::open());
    let mut command = agent();
    command.current_dir(folder.path("")).args(["run", "--relay", &port.url()]);
    let agent = command.args("--node box --max-delay 50ms --to box.ew".split(' ')).start();
    let decode =
        |args| folder.run(&format!("decode box.ew --elf firmware.elf {args}")).json_lines();
    wait_until("the box's own samples", || !decode("--node box --kind sample").is_empty());
    port.write(&folder.read("uart0"));
    wait_until("the relayed entry", || !decode("--kind compilation").is_empty());
    assert!(agent.terminate().success().stderr.contains("relay: emberwire demo: booting"));
    assert_is_demo(&decode("--strict --node mps2"));
}

#[derive(Debug)]
struct Cost {
    flash: u32,
    ram: u32,
    instructions: u32,
}

/// The program links only if nothing in it can panic.
fn cost(features: &str, entries: usize) -> Cost {
    let plain = run("budget", features);
    let elf = plain.read("firmware.elf");
    let flash: u64 =
        object::File::parse(&*elf).unwrap().segments().map(|it| it.file_range().1).sum();

    let folder = run("budget", &format!("{features},measure"));
    assert_eq!(folder.read("uart0"), plain.read("uart0"));
    let report = folder.read("uart1");
    let figure = |at: usize| u32::from_le_bytes(report.as_chunks().0[at]);
    let (samples, ticks, ram) = (figure(0), figure(1), figure(2));
    let records = folder.run("decode uart0 --strict").success().json_lines();
    assert_eq!(of_kind(&records, "sample").len(), samples as usize);
    assert_eq!(of_kind(&records, "compilation").len(), entries);
    // With `-icount shift=6` an instruction takes 64 ns, and a tick is 40 ns.
    let cost = Cost { flash: flash as u32, ram, instructions: (ticks / 64 * 40).div_ceil(samples) };
    println!("{features}: {cost:?}");
    cost
}

#[test]
#[ignore = "needs QEMU"]
fn samples_fit_their_budgets() {
    let cost = cost("budget", 0);
    assert!(cost.flash <= 25 * KIB / 2 && cost.ram <= 2 * KIB, "{cost:?}");
    assert!((1000..=5500).contains(&cost.instructions), "{cost:?}");
}

#[test]
#[ignore = "needs QEMU"]
fn compile_logs_fit_their_budgets() {
    let cost = cost("budget,compile", 2);
    assert!(cost.flash <= 28 * KIB && cost.ram <= 16 * KIB, "{cost:?}");
}
