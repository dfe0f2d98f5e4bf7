//! Bad input gets a message that names the cause, and harms nothing.

use std::fs::{self, Permissions};
use std::net::UdpSocket;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use emberwire_e2e::{Pty, Run, emberwire_path};

use super::{Folder, samples_csv};

fn noise(length: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(7), next)
        .map(|state| (state >> 56) as u8)
        .skip(1)
        .take(length)
        .collect()
}

#[test]
fn each_bad_source_is_named_with_its_cause() {
    let folder = Folder::new();
    let entries = folder.fixture("mlp.pb").read("mlp.pb");
    folder.write("cut.pb", &entries[..entries.len() - 5]).write("empty.csv", "");
    folder
        .write("noise.ew", noise(50_000))
        .write("noise.pb", noise(50_000))
        .write("noise.csv", noise(50_000));
    fs::create_dir(folder.path("empty")).unwrap();
    for (args, status, cause) in [
        ("decode gone.ew", 1, "gone.ew: No such file"),
        ("encode gone.csv -o x", 1, "gone.csv: No such file"),
        ("decode serial:///dev/no-such-port", 1, "No such file"),
        ("decode tcp://127.0.0.1:1", 2, "unknown scheme \"tcp\""),
        ("decode udp://127.0.0.1", 2, "port"),
        ("decode noise.ew", 1, "no emberwire frames"),
        ("top noise.ew", 1, "no emberwire frames"),
        ("encode noise.pb -o x", 1, "noise.pb: entry 1 at byte 0"),
        ("encode noise.csv -o x", 1, "noise.csv: the file is not text"),
        ("encode empty.csv -o x", 1, "the file is empty"),
        ("encode empty -o x", 1, "--xla_dump_module_metadata"),
        ("encode cut.pb -o x", 1, "truncated: the input ends inside entry 6"),
        ("compile report cut.pb", 1, "truncated"),
        ("encode mlp.pb -o gone/x", 1, "cannot write gone/x: No such file"),
        ("encode mlp.pb -o mlp.pb", 2, "both the input and the output"),
        ("decode mlp.pb --elf empty.csv", 1, "cannot read log strings from empty.csv"),
        ("decode mlp.pb --message Nothing", 2, "xla.CompilationLogEntry"),
        ("decode mlp.pb --since 01/02/2026", 2, "the day or the month"),
    ] {
        assert!(!folder.run(args).failure(status, cause).stderr.contains("panicked"), "{args}");
    }
    assert!(!folder.path("x").exists());
}

#[test]
fn a_busy_port_is_named() {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    Folder::new().run(&format!("decode udp://{address}")).failure(1, &address).failure(1, "in use");
}

#[test]
fn a_port_without_permission_is_named() {
    let (folder, port) = (Folder::new(), Pty::open());
    fs::set_permissions(port.path(), Permissions::from_mode(0o000)).unwrap();
    let mut decode = Command::new(emberwire_path());
    // Root may open anything, so the command runs as nobody, from where nobody can reach it.
    if rustix::process::geteuid().is_root() {
        fs::set_permissions(folder.path(""), Permissions::from_mode(0o755)).unwrap();
        Command::new("cp").arg(emberwire_path()).arg(folder.path("emberwire")).run().success();
        decode = Command::new(folder.path("emberwire"));
        decode.uid(65_534).gid(65_534);
    }
    let ended =
        decode.args(["decode", &port.url()]).run().failure(1, port.path().to_str().unwrap());
    assert!(ended.stderr.to_lowercase().contains("permission"), "{ended}");
}

#[test]
fn a_failed_encode_leaves_the_output_as_it_was_and_a_good_one_keeps_its_link_and_mode() {
    let folder = Folder::new();
    folder.write("old.ew", "precious").write("good.csv", samples_csv(5000));
    folder.write("bad.csv", samples_csv(5000) + "2026-06-09T00:00:00Z,a,hot,,,,,,\n");
    fs::set_permissions(folder.path("old.ew"), Permissions::from_mode(0o640)).unwrap();
    symlink("old.ew", folder.path("link.ew")).unwrap();

    let cause = "bad.csv: line 5002, column temperature_global_c: \"hot\" is not a number";
    folder.run("encode bad.csv -o link.ew").failure(1, cause);
    assert_eq!(folder.read("old.ew"), b"precious");
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 4);

    folder.run("encode good.csv -o link.ew").success();
    assert_eq!(folder.run("decode old.ew --kind sample").success().json_lines().len(), 5000);
    assert_eq!(fs::metadata(folder.path("old.ew")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn damage_is_skipped_and_reported_and_fails_only_with_strict() {
    let folder = Folder::new();
    folder.write("in.csv", samples_csv(2000)).run("encode in.csv -o in.ew --batch 10").success();
    let mut frames = folder.read("in.ew");
    let middle = frames.len() / 2;
    frames[middle..middle + 100].fill(0x55);
    let ended = folder.write("in.ew", frames).run("decode in.ew").success();
    let records = ended.json_lines();
    let samples = records.iter().filter(|record| record["sample"].is_object()).count();
    let lost = records
        .iter()
        .filter_map(|record| record["loss"]["records"].as_str()?.parse::<usize>().ok());
    assert!(samples < 2000 && samples + lost.sum::<usize>() == 2000, "{ended}");
    assert!(ended.stderr.contains("damaged") && ended.stderr.contains("missing"), "{ended}");
    assert_eq!(folder.run("decode in.ew --strict").failure(1, "damaged").json_lines(), records);
}
