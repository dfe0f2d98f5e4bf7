//! Remote write into a real Prometheus, and into a scripted server for what Prometheus never says.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::mpsc;
use std::thread;

use emberwire_core::{Anchor, Frame, Millis, Origin, SessionId};
use emberwire_e2e::{DEADLINE, Run, agent, wait_until};
use emberwire_io::{EncodeOptions, Encoder, append_frame};
use emberwire_schema::pb::v1::Clock;
use emberwire_schema::{Metric, Record};

use super::server::{Collector, MINUTE, Prometheus, now, reserve_address};
use super::{Folder, sample};

const SENT: &str = "emberwire_remote_write_samples_total";
const DAY: i64 = 24 * 60 * MINUTE;

fn prometheus(folder: &Folder, address: SocketAddr, window: &str) -> Prometheus {
    folder.write(
        "prometheus.yml",
        format!("storage: {{tsdb: {{out_of_order_time_window: {window}}}}}"),
    );
    Prometheus::start(folder, address, &[])
}

fn collector(folder: &Folder, store: &str, server: SocketAddr) -> Collector {
    Collector::start(
        folder,
        store,
        &format!("--remote-write http://{server}/api/v1/write --remote-write-hold 1s"),
    )
}

/// Times and temperatures, a little over a second apart.
fn run(start: i64, count: i64) -> Vec<(i64, f64)> {
    (0..count).map(|n| (start + n * 1009, (40_000 + n * 31) as f64 / 1e3)).collect()
}

fn records(node: &str, run: &[(i64, f64)]) -> Vec<Record> {
    run.iter()
        .map(|(time, celsius)| sample(node, *time, &[(Metric::TEMPERATURE_GPU, *celsius)]))
        .collect()
}

fn stored(prometheus: &Prometheus, node: &str) -> Vec<(i64, f64)> {
    prometheus.samples(&format!("hw_temperature_celsius{{node='{node}'}}"))
}

fn skipped(node: &str, reason: &str) -> String {
    format!("emberwire_remote_write_skipped_records_total{{node=\"{node}\",reason=\"{reason}\"}}")
}

#[test]
#[ignore = "needs Prometheus"]
fn two_collectors_fill_one_server_and_a_backlog_fills_its_gap() {
    let (folder, address) = (Folder::new(), reserve_address());
    let (live, backlog) = (run(now() - 2 * MINUTE, 100), run(now() - 180 * MINUTE, 300));
    let (a, b) = (collector(&folder, "a", address), collector(&folder, "b", address));
    a.send(&records("a", &live));
    b.send(&records("b", &live));
    wait_until("a retry", || a.value("emberwire_remote_write_retries_total") > Some(0.0));

    let prometheus = prometheus(&folder, address, "1d");
    a.wait_for_value(SENT, 100.0);
    b.wait_for_value(SENT, 100.0);
    a.stop();
    let a = collector(&folder, "a", address);
    a.send(&records("a", &backlog));
    wait_until("the backlog", || stored(&prometheus, "a").len() == 400);
    assert_eq!(stored(&prometheus, "a"), [backlog, live.clone()].concat());
    assert_eq!(stored(&prometheus, "b"), live);
    // It went on from where it was, and sent nothing twice.
    a.wait_for_value(SENT, 300.0);
}

/// After an outage, samples that are too old neither block newer ones nor flood the server.
fn a_refused_backlog_blocks_nothing(window: &str, behind_reason: &str) {
    let (folder, address) = (Folder::new(), reserve_address());
    let prometheus = prometheus(&folder, address, window);
    let collector = collector(&folder, "store", address);
    let live = run(now() - 4 * MINUTE, 200);
    collector.send(&records("a", &live[..100]));
    collector.wait_for_value(SENT, 100.0);

    let (behind, ancient) = (run(now() - 30 * MINUTE, 300), run(now() - 2 * DAY, 1000));
    let mixed = [
        records("a", &behind),
        records("a", &live[100..]),
        records("b", &ancient),
        records("b", &live),
    ];
    collector.send(&mixed.concat());
    collector.wait_for_value(&skipped("a", behind_reason), 300.0);
    collector.wait_for_value(&skipped("b", "too_old"), 1000.0);
    wait_until("the newer samples", || {
        stored(&prometheus, "a") == live && stored(&prometheus, "b") == live
    });
    assert_eq!(collector.value("emberwire_remote_write_retries_total"), Some(0.0));
    let requests = prometheus.requests();
    assert!((2..100).contains(&requests), "{requests} requests");
    assert!(collector.stop().contains("out_of_order_time_window"));
}

#[test]
#[ignore = "needs Prometheus"]
fn without_a_window_a_backlog_is_counted_and_blocks_nothing() {
    a_refused_backlog_blocks_nothing("0s", "out_of_order");
}

#[test]
#[ignore = "needs Prometheus"]
fn a_backlog_beyond_the_window_is_counted_and_blocks_nothing() {
    a_refused_backlog_blocks_nothing("10m", "too_old");
}

#[test]
#[ignore = "needs Prometheus"]
fn one_bad_clock_does_not_stop_the_fleet() {
    for window in ["0s", "1h"] {
        let (folder, address) = (Folder::new(), reserve_address());
        let prometheus = prometheus(&folder, address, window);
        let collector = collector(&folder, "store", address);
        let live = run(now() - MINUTE, 20);
        let mut unsynced = records("unsynced", &run(now() - MINUTE, 5));
        unsynced.iter_mut().for_each(|record| record.clock = Clock::Unsynced);
        let wrong = [
            records("hours", &run(now() + 120 * MINUTE, 3)),
            records("year", &run(now() + 365 * DAY, 4)),
        ];
        collector.send(&[wrong.concat(), unsynced, records("good", &live[..10])].concat());
        collector.wait_for_value(&skipped("hours", "ahead"), 3.0);
        collector.wait_for_value(&skipped("year", "ahead"), 4.0);
        collector.wait_for_value(&skipped("unsynced", "unsynced"), 5.0);
        collector.send(&records("good", &live[10..]));
        collector.wait_for_value(SENT, 20.0);
        assert_eq!(prometheus.samples("hw_temperature_celsius"), live);
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn a_held_sample_outlives_a_restart_and_gets_its_true_time_once_the_clock_syncs() {
    let (folder, address) = (Folder::new(), reserve_address());
    let prometheus = prometheus(&folder, address, "0s");
    let args =
        |hold| format!("--remote-write http://{address}/api/v1/write --remote-write-hold {hold}");
    let collector = Collector::start(&folder, "store", &args("1h"));
    let early = run(now() - MINUTE, 1);
    let mut node = Encoder::new(Origin::new("a", SessionId(1)), &EncodeOptions::default()).unwrap();
    let mut stream = Vec::new();
    let mut sink = |frame: Frame<'_>| append_frame(&mut stream, frame.bytes);
    node.set_anchor(Anchor { unix_at_zero: 0, clock: Clock::Unsynced.into() });
    node.write(Millis(0), None, &records("a", &early)[0].body, &mut sink).unwrap();
    node.flush_samples(Millis(0), &mut sink).unwrap();
    collector.port.write(&stream);
    collector.wait_for_value("emberwire_remote_write_held_records", 1.0);

    let mut stream = Vec::new();
    node.set_anchor(Anchor { unix_at_zero: early[0].0, clock: Clock::Synced.into() });
    node.close(Millis(1), &mut |frame: Frame<'_>| append_frame(&mut stream, frame.bytes)).unwrap();
    collector.port.write(&stream);
    collector.send(&records("b", &early));
    collector.wait_for_value(SENT, 1.0);
    collector.stop();
    Collector::start(&folder, "store", &args("1s")).wait_for_value(SENT, 1.0);
    assert_eq!(stored(&prometheus, "a"), early);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_real_agent_reaches_the_server_sealed_also_after_the_keys_have_changed() {
    let (folder, address) = (Folder::new(), reserve_address());
    let prometheus = prometheus(&folder, address, "0s");
    folder.run("keygen -o fleet.key").success();
    folder.run("keygen -o next.key").success();
    let args = format!("--key-file fleet.key --remote-write http://{address}/api/v1/write");
    let collector = Collector::start(&folder, "store", &args);
    let replay = |run: &[(i64, f64)]| {
        let rows = run.iter().map(|(time, celsius)| format!("{time},{celsius}\n"));
        folder.write("rows.csv", format!("time,temperature_gpu_c\n{}", rows.collect::<String>()));
        let args = "run --to - --node a --replay rows.csv --interval 1ms --key-file fleet.key";
        let frames = agent().current_dir(folder.path("")).args(args.split(' ')).run().success();
        collector.port.write(&frames.stdout);
    };
    let live = run(now() - MINUTE, 40);
    replay(&live[..20]);
    collector.wait_for_value(SENT, 20.0);
    std::fs::rename(folder.path("next.key"), folder.path("fleet.key")).unwrap();
    collector.process.wait_for_stderr("read fleet.key again");
    replay(&live[20..]);
    collector.wait_for_value(SENT, 40.0);
    assert_eq!(stored(&prometheus, "a"), live);
}

#[test]
#[ignore = "needs Prometheus"]
fn tls_takes_only_a_trusted_certificate() {
    let (folder, address) = (Folder::new(), reserve_address());
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed([address.ip().to_string()]).unwrap());
    folder.write("ours.pem", ours.cert.pem()).write("other.pem", other.cert.pem());
    folder.write("key.pem", ours.signing_key.serialize_pem()).write("prometheus.yml", "");
    folder.write("web.yml", "tls_server_config: {cert_file: ours.pem, key_file: key.pem}");
    let _prometheus = Prometheus::start(&folder, address, &["--web.config.file=web.yml"]);
    let args =
        |ca| format!("--remote-write https://{address}/api/v1/write --remote-write-ca-file {ca}");

    let collector = Collector::start(&folder, "store", &args("other.pem"));
    collector.send(&records("a", &run(now() - MINUTE, 5)));
    collector.process.wait_for_stderr("certificate");
    assert_eq!(collector.value(SENT), Some(0.0));
    collector.stop();
    Collector::start(&folder, "store", &args("ours.pem")).wait_for_value(SENT, 5.0);
}

/// Answers requests with `answers` in turn, and passes on each one's head and body.
fn scripted(answers: &'static [&'static str]) -> (SocketAddr, mpsc::Receiver<(String, Vec<u8>)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (requests, received)) = (listener.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        for (answer, stream) in answers.iter().zip(listener.incoming()) {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let head = head.to_lowercase();
            let length =
                head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap()];
            stream.read_exact(&mut body).unwrap();
            write!(
                stream.get_mut(),
                "HTTP/1.1 {answer}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
            )
            .unwrap();
            requests.send((head, body)).unwrap();
        }
    });
    (address, received)
}

#[test]
fn server_errors_are_tried_again_and_client_errors_are_not() {
    let (address, requests) =
        scripted(&["503 x", "429 x\r\nRetry-After: 1", "204 x", "400 x", "204 x"]);
    let folder = Folder::new();
    folder.write("token", "\u{feff}sesame\r\n");
    let args = format!("--remote-write http://{address}/push --remote-write-token-file token");
    let collector = Collector::start(&folder, "store", &args);
    let next = || requests.recv_timeout(DEADLINE).unwrap();
    let samples = records("a", &run(now(), 3));

    collector.send(&samples[..1]);
    let (head, body) = next();
    for line in [
        "post /push http/1.1",
        "authorization: bearer sesame",
        "content-encoding: snappy",
        "x-prometheus-remote-write-version: 0.1.0",
    ] {
        assert!(head.lines().any(|found| found == line), "no {line} in {head}");
    }
    assert_eq!([next().1, next().1], [body.clone(), body]);

    folder.write("token", "rotated");
    collector.send(&samples[1..2]);
    let (head, refused) = next();
    assert!(head.contains("bearer rotated"));
    collector.send(&samples[2..]);
    assert_ne!(next().1, refused);
    collector.wait_for_value(SENT, 2.0);
    assert_eq!(collector.value(&skipped("a", "rejected")), Some(1.0));
    assert!(!collector.stop().contains("sesame"));
}
