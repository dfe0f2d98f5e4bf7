//! `emberwire inspect` accounts for every byte of a capture, a store or a link.

use std::net::UdpSocket;

use emberwire_e2e::{Run, free_udp_addr, wait_for_udp_listener};
use emberwire_io::collector::Options;
use emberwire_io::{Collector, Directory, Keys, Now};

use super::{Folder, samples_csv};

const FRAMES: usize = 0;
const HEADER: usize = 2;
const CHECK: usize = 3;
const FRAMING: usize = 4;
const BYTES: usize = 5;
const RECORDS: usize = 7;

/// The numbers in one row of the totals.
#[track_caller]
fn row(output: &str, kind: &str) -> Vec<usize> {
    let cells = output.lines().find_map(|line| line.strip_prefix(kind));
    let cells = cells.unwrap_or_else(|| panic!("no row {kind:?} in\n{output}"));
    cells.split_whitespace().map(|cell| cell.parse().unwrap_or(0)).collect()
}

/// A folder with `a.ew`, which holds 100 samples.
fn encoded(options: &str) -> Folder {
    let folder = Folder::new();
    Keys::generate().unwrap().save(&folder.path("fleet.key")).unwrap();
    folder
        .write("a.csv", samples_csv(100))
        .run(&format!("encode a.csv -o a.ew {options}"))
        .success();
    folder
}

fn frames(capture: &[u8]) -> Vec<Vec<u8>> {
    let (mut deframer, mut rest, mut frames) =
        (emberwire_core::Deframer::new(), capture, Vec::new());
    while !rest.is_empty() {
        rest = deframer.feed(rest, |scan| {
            frames.extend(if let emberwire_core::Scan::Frame(frame) = scan {
                Some(frame.to_vec())
            } else {
                None
            });
            true
        });
    }
    frames
}

#[test]
fn each_frame_is_listed_and_the_totals_add_up_to_the_file() {
    let folder = encoded("--batch 1");
    let (capture, output) =
        (folder.read("a.ew"), folder.run("inspect a.ew --strict").success().text());
    let (list, totals) = output.split_once("\n\n").unwrap();
    let listed = list
        .lines()
        .skip(1)
        .map(|line| line.split_whitespace().nth(3).unwrap().parse::<usize>().unwrap());
    assert!(listed.eq(capture.split_inclusive(|&byte| byte == 0).map(<[u8]>::len)), "{list}");
    assert!(list.contains("keyframe of epoch 1") && list.contains("samples of epoch 2"), "{list}");

    let samples = row(totals, "samples");
    assert_eq!(
        [FRAMES, HEADER, CHECK, FRAMING, RECORDS].map(|at| samples[at]),
        [100, 0, 400, 200, 100]
    );
    let kinds = ["catalogs", "keyframes", "samples"].map(|kind| row(totals, kind)[BYTES]);
    assert_eq!((kinds.iter().sum(), row(totals, "total")[BYTES]), (capture.len(), capture.len()));
    assert!(
        totals.trim_end().ends_with(&format!("{:.2}", capture.len() as f64 / 100.0)),
        "{totals}"
    );
    assert_eq!(folder.run("inspect a.ew --summary").success().text(), totals);
}

#[test]
fn compile_logs_and_their_parity_have_rows_of_their_own() {
    let folder = Folder::new();
    folder.fixture("mlp.pb").run("encode mlp.pb -o a.ew --parity 25").success();
    let output = folder.run("inspect a.ew").success().text();
    assert_eq!(
        row(&output, "compile log")[RECORDS],
        folder.run("decode a.ew").success().json_lines().len()
    );
    assert!(row(&output, "parity")[FRAMES] >= 2 && output.contains("fragment 0, starts a segment"));
}

#[test]
fn text_and_damage_are_counted_apart_and_reported() {
    let folder = encoded("--batch 1");
    let capture = folder.read("a.ew");
    let other = b"U-Boot 2026.01\r\n\xFF\x01\xFE\x00";
    folder.write("b.ew", [other, &capture[..]].concat());
    let run = folder.run("inspect b.ew --summary").success();
    assert_eq!(row(&run.text(), "other bytes")[BYTES], other.len());
    assert!(run.stderr.contains("| U-Boot 2026.01"), "{}", run.stderr);
    folder.run("inspect b.ew --strict").failure(1, "1 damaged frame skipped");
    folder.run("inspect a.csv").failure(1, "no emberwire frames");
    folder.run("inspect missing.ew").failure(1, "missing.ew");
}

#[test]
fn a_sealed_store_needs_its_key_and_shows_what_sealing_costs() {
    let folder = encoded("--batch 10 --key-file fleet.key");
    let mut options = Options::default();
    options.keys = Some(Keys::load(&folder.path("fleet.key")).unwrap());
    let disk = Directory::claim(&folder.path("store")).unwrap();
    let mut collector = Collector::<_, ()>::open(disk, options, Now::default()).unwrap();
    for frame in frames(&folder.read("a.ew")) {
        collector.handle_frame(None, &frame, Now::default());
    }
    assert!(collector.close(Now::default()));
    for source in ["a.ew", "store"] {
        folder.run(&format!("inspect {source}")).failure(1, "--key-file");
        let output =
            folder.run(&format!("inspect {source} --key-file fleet.key --strict")).success().text();
        let samples = row(&output, "samples");
        assert_eq!(
            [HEADER, CHECK, RECORDS].map(|at| samples[at]),
            [8 * samples[FRAMES], 16 * samples[FRAMES], 100]
        );
    }
}

#[test]
fn on_a_link_frames_are_listed_as_they_come_and_a_signal_prints_the_totals() {
    let (folder, address) = (encoded("--batch 60 --key-file fleet.key"), free_udp_addr());
    let inspect = folder.command(&format!("inspect udp://{address} --key-file fleet.key")).start();
    wait_for_udp_listener(address);
    let (socket, frames) = (UdpSocket::bind("127.0.0.1:0").unwrap(), frames(&folder.read("a.ew")));
    frames.iter().for_each(|frame| _ = socket.send_to(frame, address).unwrap());
    let last = frames.len() - 1;
    inspect.wait_for_stdout(&format!(" {last} {:>5}  catalog", frames[last].len()));
    let total = row(&inspect.terminate().success().text(), "total");
    assert_eq!([FRAMING, BYTES, RECORDS].map(|at| total[at]), [0, frames.concat().len(), 100]);
}
