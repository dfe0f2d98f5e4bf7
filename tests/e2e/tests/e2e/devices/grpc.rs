//! The Levelzero service, called by Python's grpcio: each row of the table in `docs/devices.md`.

use std::fmt::Debug;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;

use emberwire_e2e::tools::{self, Loader};
use emberwire_e2e::{DEADLINE, Process, Run, SimBox, wait_for, wait_until};
use emberwire_schema::pb::{
    self, DeviceHealth, DeviceIndices, DeviceMemoryAmount, DeviceTemperature,
};
use prost::Message;
use serde_json::Value;

use super::{FIRST, LOADERS, SECOND};

const HEALTH: &str = "GetDeviceHealth";
const TEMPERATURE: &str = "GetDeviceTemperature";
const MEMORY: &str = "GetDeviceMemoryAmount";
const INDICES: &str = "GetIntelIndices";

/// What Intel's sidecar answers for a healthy card.
const HEALTHY: [u8; 9] = [0x08, 0x01, 0x10, 0x01, 0x18, 0x01, 0xd2, 0x02, 0x00];

const NO_ERROR: (&str, u32) = ("", 0);
const UNKNOWN: (&str, u32) = ("unknown (0x7FFFFFFE)", 0x7fff_fffe);
const NOT_AVAILABLE: (&str, u32) = ("not available (0x70010001)", 0x7001_0001);
const LOST: (&str, u32) = ("device lost (0x70000001)", 0x7000_0001);
const UNINITIALIZED: (&str, u32) = ("uninitialized (0x78000001)", 0x7800_0001);

fn error((description, errorcode): (&str, u32)) -> Option<pb::Error> {
    Some(pb::Error { description: description.into(), errorcode })
}

fn health([memory_ok, bus_ok, soc_ok]: [bool; 3], cause: (&str, u32)) -> DeviceHealth {
    DeviceHealth { memory_ok, bus_ok, soc_ok, error: error(cause) }
}

fn temperature([global, gpu, memory]: [f64; 3], cause: (&str, u32)) -> DeviceTemperature {
    DeviceTemperature { global, gpu, memory, error: error(cause) }
}

fn sidecar(sim: &SimBox) -> Command {
    let mut command = sim.agent("sidecar");
    command.arg("-socket").arg(sim.path("server.sock")).arg("-v=2");
    command
}

fn serve(command: &mut Command) -> Process {
    let server = command.start();
    server.wait_for_stderr("listening on");
    server
}

fn about(address: &str) -> Vec<u8> {
    pb::DeviceId { bdf_address: address.into() }.encode_to_vec()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Makes unary calls on one connection.
fn call(sim: &SimBox, calls: &[(&str, Vec<u8>)]) -> Vec<Value> {
    run_client(sim, calls.iter().map(|(method, request)| format!("{method}={}", hex(request))))
}

/// Makes calls that are written as `fixtures/levelzero_client.py` takes them.
fn run_client(sim: &SimBox, calls: impl IntoIterator<Item = String>) -> Vec<Value> {
    let mut client = tools::python();
    client.args(["-c", include_str!("../../../fixtures/levelzero_client.py")]);
    client.arg(sim.path("server.sock")).args(calls).run().success().json_lines()
}

#[track_caller]
fn bytes(outcome: &Value) -> Vec<u8> {
    assert_eq!(outcome["status"], "OK");
    serde_json::from_value(outcome["reply"].clone()).unwrap()
}

/// Asks until the reply is `expected`: the service may still be on the reading before.
#[track_caller]
fn expect<M: Message + Default + PartialEq + Debug>(
    sim: &SimBox,
    method: &str,
    bdf: &str,
    expected: M,
) {
    wait_until(&format!("{expected:?}"), || {
        let reply = M::decode(&*bytes(&call(sim, &[(method, about(bdf))])[0])).unwrap();
        eprintln!("{method} {bdf}: {reply:?}");
        reply == expected
    });
}

#[test]
#[ignore = "needs the Level Zero loaders and grpcio"]
fn each_state_of_a_card_gets_its_reply() {
    let fine = || (HEALTH, HEALTHY.to_vec());
    let health = |flags, cause| (HEALTH, health(flags, cause).encode_to_vec());
    let degrees = |values, cause| (TEMPERATURE, temperature(values, cause).encode_to_vec());
    let size = |memory_size, cause| {
        (MEMORY, DeviceMemoryAmount { memory_size, error: error(cause) }.encode_to_vec())
    };
    let denied = ("insufficient permissions (0x70010000)", 0x7001_0000);
    let reset = ("device requires reset (0x70000006)", 0x7000_0006);
    let cards = [
        ("", fine()),
        ("temperatures = { global = 3, gpu = 2, memory = 1.5 }", degrees([3., 2., 1.5], NO_ERROR)),
        ("temperatures = {}", degrees([-999.; 3], NO_ERROR)),
        ("temperatures = { global = 50, gpu = 49 }", degrees([50., 49., -999.], NOT_AVAILABLE)),
        ("faults.temperature = 'no-permission'", degrees([-999.; 3], denied)),
        ("memory-health = 'unknown'", fine()),
        ("memory-health = 'degraded'", fine()),
        ("memory-health = 'critical'", health([false, true, true], NO_ERROR)),
        ("memory-health = 'replace'", health([false, true, true], NO_ERROR)),
        ("pci-issue = 'replays'", fine()),
        ("pci-issue = 'retraining'", fine()),
        ("pci-issue = 'speed'", health([true, false, true], NO_ERROR)),
        ("faults.all = 'unsupported'", fine()),
        ("faults.pci = 'uninitialized'", fine()),
        ("faults.all = 'device-lost'", health([true, true, false], LOST)),
        ("faults.all = 'requires-reset'", health([true, true, false], reset)),
        ("needs-reset = true", health([true, true, false], reset)),
        ("memory-bytes = 17179869184", size(16 << 30, NO_ERROR)),
        ("memory-bytes = 17179869184\nno-physical-size = true", size(16 << 30, NO_ERROR)),
        ("integrated = true", size(0, NO_ERROR)),
    ];
    let script: String = cards.iter().map(|(keys, _)| format!("[[device]]\n{keys}\n")).collect();
    let mut rows: Vec<_> = (cards.into_iter().zip(3..))
        .map(|((keys, reply), bus)| (keys, format!("0000:{bus:02x}:00.0"), reply))
        .collect();
    rows.extend([
        ("upper case", "0000:0A:00.0".into(), health([false, true, true], NO_ERROR)),
        ("unknown", "0000:ff:00.0".into(), health([true; 3], UNKNOWN)),
        ("unknown", "0000:ff:00.0".into(), degrees([-999.; 3], UNKNOWN)),
        ("unknown", "0000:ff:00.0".into(), size(0, UNKNOWN)),
        ("no address", "card0".into(), health([true; 3], UNKNOWN)),
    ]);
    let calls: Vec<_> = rows.iter().map(|(_, bdf, (method, _))| (*method, about(bdf))).collect();

    for loader in LOADERS {
        let sim = SimBox::new(loader, &script);
        let _server = serve(&mut sidecar(&sim));
        // On a loaded machine, a reading can miss the service's deadline.
        let missed = health([false; 3], NOT_AVAILABLE).1;
        let replies = wait_for("replies in time", || {
            let replies: Vec<_> = call(&sim, &calls).iter().map(bytes).collect();
            let late = replies
                .iter()
                .zip(&rows)
                .any(|(reply, (.., (_, expected)))| reply != expected && reply.ends_with(&missed));
            (!late).then_some(replies)
        });
        assert_eq!(replies.len(), rows.len());
        for (reply, (row, _, (_, expected))) in replies.iter().zip(&rows) {
            assert_eq!(reply, expected, "{loader:?}: {row}");
        }
    }
}

#[test]
#[ignore = "needs the Level Zero loaders and grpcio"]
fn indices_are_the_positions_of_intel_gpus_with_and_without_wsl() {
    let cards = "[[device]]\n[[device]]\nvendor-id = 0x10de\n[[device]]";
    for loader in LOADERS {
        // The API that must not be used kills the worker.
        let core_unused = if loader == Loader::Current { "core-init = 'abort'" } else { "" };
        for (flag, unused) in [("-wsl=false", core_unused), ("-wsl", "sysman-init = 'abort'")] {
            let sim = SimBox::new(loader, &format!("{unused}\n{cards}"));
            let _server = serve(sidecar(&sim).args([flag, "-logtostderr", "-v", "3"]));
            expect(
                &sim,
                INDICES,
                "",
                DeviceIndices { indices: vec![0, 2], error: error(NO_ERROR) },
            );
        }
    }
}

#[test]
#[ignore = "needs the Level Zero loader and grpcio"]
fn a_driver_that_hangs_gives_an_error_at_once_and_is_replaced() {
    let sim = SimBox::new(Loader::Current, "[[device]]\nfaults = {}");
    let server = serve(&mut sidecar(&sim));
    expect(&sim, HEALTH, FIRST, health([true; 3], NO_ERROR));
    sim.script("[[device]]\nfaults.all = 'hang'");
    let outcome = wait_for("an error", || {
        call(&sim, &[(HEALTH, about(FIRST))]).pop().filter(|outcome| bytes(outcome) != HEALTHY)
    });
    assert_eq!(bytes(&outcome), health([true; 3], NOT_AVAILABLE).encode_to_vec());
    // It did not wait the 5 s until the worker is killed. The footprint benchmark has the figure.
    assert!(outcome["seconds"].as_f64().unwrap() < 4.5, "{outcome}");

    server.wait_for_stderr("hanging, as scripted");
    sim.script("");
    server.wait_for_stderr("gave no answer");
    expect(&sim, HEALTH, FIRST, health([true; 3], NO_ERROR));
}

#[test]
#[ignore = "needs the Level Zero loaders and grpcio"]
fn a_failed_start_is_an_error_in_the_reply_until_a_retry_works() {
    for loader in LOADERS {
        let sim = SimBox::new(loader, "sysman-init = 'uninitialized'\ncore-init = 'uninitialized'");
        let _server = serve(&mut sidecar(&sim));
        expect(&sim, HEALTH, FIRST, health([true; 3], UNINITIALIZED));
        expect(&sim, INDICES, "", DeviceIndices { indices: vec![], error: error(UNINITIALIZED) });
        sim.script("");
        expect(&sim, HEALTH, FIRST, health([true; 3], NO_ERROR));
    }
}

#[test]
#[ignore = "needs the Level Zero loader and grpcio"]
fn a_card_that_the_driver_no_longer_lists_is_lost_and_not_unknown() {
    let sim = SimBox::new(Loader::Current, "[[device]]\n[[device]]");
    let _server = serve(&mut sidecar(&sim));
    expect(&sim, HEALTH, SECOND, health([true; 3], NO_ERROR));
    sim.script("[[device]]");
    expect(&sim, HEALTH, SECOND, health([true, true, false], LOST));
    sim.script("device = []");
    expect(&sim, HEALTH, FIRST, health([true, true, false], LOST));
}

#[test]
#[ignore = "needs the Level Zero loader and grpcio"]
fn hwmon_fills_a_reply() {
    let sim = SimBox::new(Loader::Current, "[[device]]\ntemperatures = {}");
    let hwmon =
        [("device/hwmon/hwmon2/name", "i915"), ("device/hwmon/hwmon2/temp1_input", "47000")];
    sim.plug("drm/card0", FIRST, &hwmon);
    let _server = serve(&mut sidecar(&sim));
    expect(&sim, TEMPERATURE, FIRST, temperature([47., 47., -999.], NO_ERROR));
}

#[test]
#[ignore = "needs grpcio"]
fn bad_calls_get_a_status_and_the_service_goes_on() {
    let sim = SimBox::without_level_zero();
    let server = serve(&mut sidecar(&sim));
    let mut stranger = UnixStream::connect(sim.path("server.sock")).unwrap();
    stranger.set_read_timeout(Some(DEADLINE)).unwrap();
    stranger.write_all(b"GET /\r\n").unwrap();
    stranger.read_to_end(&mut Vec::new()).expect("the service hangs up");
    server.wait_for_stderr("does not speak HTTP/2");

    let calls =
        [("Reboot", vec![]), (HEALTH, vec![0xff]), (HEALTH, vec![0; 5000]), (HEALTH, about(FIRST))];
    let statuses: Vec<_> = call(&sim, &calls).iter().map(|each| each["status"].clone()).collect();
    assert_eq!(statuses, ["UNIMPLEMENTED", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "OK"]);
}

#[test]
#[ignore = "needs grpcio"]
fn streams_without_an_end_and_huge_requests_are_answered() {
    let sim = SimBox::without_level_zero();
    let _server = serve(&mut sidecar(&sim));
    let reflection = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
    let request = hex(&about(FIRST));
    let (calls, expected): (Vec<_>, Vec<_>) = [
        // This is what `grpcurl list` sends.
        (format!("{reflection}=3a00..."), "UNIMPLEMENTED"),
        ("/grpc.health.v1.Health/Watch=...".into(), "UNIMPLEMENTED"),
        ("Reboot=00*50000000".into(), "UNIMPLEMENTED"),
        (format!("{HEALTH}={request}..."), "OK"),
        (format!("{HEALTH}=..."), "DEADLINE_EXCEEDED"),
        (format!("{HEALTH}=00*50000000"), "RESOURCE_EXHAUSTED"),
        (format!("{HEALTH}={request}"), "OK"),
    ]
    .into_iter()
    .unzip();
    let outcomes = run_client(&sim, calls);
    assert_eq!(outcomes.iter().map(|each| &each["status"]).collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs grpcio"]
fn a_crowd_of_idle_connections_is_bounded_and_keeps_nobody_out() {
    let sim = SimBox::without_level_zero();
    let server = serve(&mut sidecar(&sim));
    let connect = |_| UnixStream::connect(sim.path("server.sock")).unwrap();
    let idle: Vec<_> = (0..200).map(connect).collect();
    assert_eq!(call(&sim, &[(HEALTH, about(FIRST))])[0]["status"], "OK");
    server.wait_for_stderr("idle longest was cut off");
    // The limit is 64, and the caller took one place.
    for mut connection in &idle[..200 - 63] {
        connection.set_read_timeout(Some(DEADLINE)).unwrap();
        connection.read_to_end(&mut Vec::new()).expect("the service hangs up");
    }
}

#[test]
fn a_stale_socket_is_replaced_and_a_live_one_is_not() {
    let sim = SimBox::without_level_zero();
    let socket = sim.path("server.sock");
    drop(UnixListener::bind(&socket).unwrap());
    // A child that another test is just starting may hold a copy of that listener for a moment.
    wait_until("a stale socket", || UnixStream::connect(&socket).is_err());
    let server = serve(&mut sidecar(&sim));
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o660);

    sidecar(&sim).run().failure(1, "another process is listening");
    UnixStream::connect(&socket).expect("the first one still listens");
    server.terminate().success();
    assert!(!socket.exists());
}

#[test]
#[ignore = "needs the Level Zero loader and grpcio"]
fn run_serves_it_too_with_fresh_readings_between_samples() {
    let sim = SimBox::new(Loader::Current, "");
    let mut run = sim.agent("run");
    run.args(["--interval", "1h", "--to"]).arg(sim.path("capture.ew"));
    let _agent = run.arg("--grpc-socket").arg(sim.path("server.sock")).start();
    wait_until("the socket", || UnixStream::connect(sim.path("server.sock")).is_ok());
    expect(&sim, HEALTH, FIRST, health([true; 3], NO_ERROR));
    sim.script("[[device]]\npci-issue = 'speed'");
    expect(&sim, HEALTH, FIRST, health([true, false, true], NO_ERROR));
}
