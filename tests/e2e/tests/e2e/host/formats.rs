//! `encode` and `decode`: what goes in comes out, in every format.

use std::io::{Read, Write};
use std::process::Stdio;

use emberwire_e2e::{Pty, Run, Signal, tools};
use emberwire_schema::pb::xla::{CompilationLogEntry, PassMetrics};
use emberwire_schema::pb::{DESCRIPTORS, v1};
use emberwire_schema::{Body, Metric};
use prost::Message;
use serde_json::json;

use super::{Folder, capture, fixtures, record, sample, samples_csv};

#[test]
fn a_csv_comes_back_unchanged_at_any_batch_size() {
    let (folder, csv) = (Folder::new(), samples_csv(500));
    folder.write("in.csv", &csv);
    let sorted =
        |text: &str| text.lines().map(String::from).collect::<std::collections::BTreeSet<_>>();
    for batch in [1, 10, 60] {
        folder.run(&format!("encode in.csv -o out.ew --batch {batch}")).success();
        let back = folder.run("decode out.ew --format csv --strict").success().text();
        // Each device's rows travel in frames of their own.
        assert_eq!((sorted(&back), back.len()), (sorted(&csv), csv.len()));
    }
}

#[test]
fn own_metrics_and_nodes_come_back_also_through_pipes() {
    let csv = "time,device,temperature_global_c,temperature_gpu_c,temperature_memory_c,power_w,\
        utilization_percent,frequency_mhz,memory_used_mib,soc_ok,fan_rpm,node\n\
        2026-06-08T22:40:52.000Z,'=1+1,,-0,,NaN,,0,,1,1200.5,a\n\
        2026-06-08T22:40:53.000Z,host,,,,,,,,,,b\n";
    let folder = Folder::new();
    let frames = folder.command("encode - -o -").run_with_input(csv.as_bytes()).success().stdout;
    assert_eq!(
        folder.command("decode - --format csv").run_with_input(&frames).success().text(),
        csv
    );
}

#[test]
fn compile_entries_come_back_byte_for_byte() {
    let folder = Folder::new();
    // An entry with an unknown field and a varint that is longer than it has to be.
    let odd = [6, 0xf8, 0x06, 0x01, 0x10, 0x82, 0x00];
    let entries = [folder.fixture("mlp.pb").read("mlp.pb"), odd.into()].concat();
    folder.write("in.pb", &entries).run("encode in.pb -o out.ew --parity 25").success();
    let back = folder.run("decode out.ew --format proto --message xla.CompilationLogEntry");
    assert!(back.success().stdout == entries);
}

#[test]
fn a_dump_directory_is_encoded() {
    let folder = Folder::new();
    folder.command("encode -o out.ew --node lab").arg(fixtures().join("xla-dump")).run().success();
    let records = folder.run("decode out.ew --kind compilation").success().json_lines();
    assert_eq!((records.len(), &records[0]["node"]), (1, &json!("lab")));
    assert_eq!(records[0]["compilation"]["hloModuleName"], "jit_train_step");
}

#[test]
fn a_selection_narrows_by_kind_node_and_time() {
    let event = Body::Event { device: String::new(), event: v1::Event::default() };
    let samples = (0..6).map(|n| {
        sample(["a", "b"][n % 2], n as i64 * 1000, &[(Metric::TEMPERATURE_GPU, n as f64)])
    });
    let records: Vec<_> = samples.chain([record("a", 9000, event)]).collect();
    let folder = Folder::new();
    folder.write("in.ew", capture(&records));
    let period = "--since 1970-01-01T00:00:01Z --until 1970-01-01T00:00:05Z";
    let found = folder.run(&format!("decode in.ew --node b {period} --message DeviceTemperature"));
    let found: Vec<_> = found.success().json_lines().iter().map(|t| t["gpu"].as_f64()).collect();
    assert_eq!(found, [Some(1.0), Some(3.0)]);
    assert_eq!(folder.run("decode in.ew --kind event,loss").success().json_lines().len(), 1);
    assert!(
        folder
            .run("decode in.ew --node c")
            .success()
            .stderr
            .contains("the selection leaves nothing")
    );
}

#[test]
#[ignore = "needs Python protobuf"]
fn googles_protobuf_reads_the_same_from_binary_and_json() {
    let folder = Folder::new();
    let any = prost_types::Any { type_url: "example.com/Unknown".into(), value: vec![8, 1] };
    let pass = PassMetrics { custom_metrics: Some(any), ..Default::default() };
    let opaque = CompilationLogEntry { pass_metrics: vec![pass], ..Default::default() };
    let entries = emberwire_schema::xla::EntryReader::new(
        std::fs::File::open(fixtures().join("xla/mlp.pb")).unwrap(),
    );
    let hard = [
        (Metric::TEMPERATURE_GPU, -0.0),
        (Metric::POWER, f64::NAN),
        (Metric::FREQUENCY, f64::INFINITY),
        (Metric::SOC_OK, 0.0),
        (Metric::HEALTH_ERROR, f64::from(0x7000_0001)),
        (Metric::MEMORY_SIZE, 17_179_869_184.0),
        (Metric::custom("fan \"1\"", "µ", 1), 1e-300),
    ];
    let event =
        v1::Event { name: "\x1b[2J\u{9b}箱".into(), defmt: vec![0xff, 0], ..Default::default() };
    let latency = Some(v1::Latency { max_ns: u64::MAX, ..Default::default() });
    let bodies = [
        Body::Event { device: "gpu".into(), event },
        Body::Inference {
            device: "cpu:0".into(),
            result: v1::Inference { latency, ..Default::default() },
        },
        Body::Compilation(opaque.encode_to_vec()),
    ];
    let bodies = bodies.into_iter().chain(entries.map(|entry| Body::Compilation(entry.unwrap())));
    let records: Vec<_> =
        bodies.map(|body| record("box", 1500, body)).chain([sample("box", 2000, &hard)]).collect();
    folder.write("in.ew", capture(&records)).write("schema.pb", DESCRIPTORS);
    for format in ["proto", "json"] {
        folder
            .write(format, folder.run(&format!("decode in.ew --format {format}")).success().stdout);
    }
    let mut python = tools::python();
    python
        .arg(fixtures().join("compare_formats.py"))
        .args(["schema.pb", "proto", "json"].map(|name| folder.path(name)));
    let found = python.run().success().json_lines();
    let expected =
        json!({"compilation": 7, "event": 1, "inference": 1, "sample": 1, "wrapped_any": 1});
    assert_eq!(found, [expected]);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let folder = Folder::new();
    folder.write("in.csv", samples_csv(20_000)).run("encode in.csv -o in.ew").success();
    for args in [
        "decode in.ew",
        "decode in.ew --format csv",
        "decode in.ew --format text",
        "trace in.ew -o -",
    ] {
        let mut child =
            folder.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let ended = child.wait_with_output().unwrap();
        assert_eq!(
            (ended.status.code(), String::from_utf8_lossy(&ended.stderr)),
            (Some(0), "".into()),
            "{args}"
        );
    }
}

#[test]
fn a_live_decode_prints_at_once_and_a_signal_ends_it_cleanly() {
    let frames = capture(&[sample("box", 1000, &[(Metric::POWER, 7.5)])]);
    for (signal, format) in [(Signal::INT, "text"), (Signal::TERM, "csv")] {
        let port = Pty::open();
        let mut decode =
            emberwire_e2e::emberwire().args(["decode", &port.url(), "--format", format]).start();
        emberwire_e2e::wait_until("the sample", || {
            port.far_end().write_all(&frames).unwrap();
            decode.stdout().contains("7.5")
        });
        decode.signal(signal);
        assert_eq!(decode.wait().success().text().matches("7.5").count(), 1);
    }
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_a_command() {
    let folder = Folder::new();
    let script = folder.run("completions bash").success().text();
    let ask = "COMP_WORDS=(emberwire dec); COMP_CWORD=1; _emberwire emberwire dec emberwire; echo ${COMPREPLY[@]}";
    let answer =
        std::process::Command::new("bash").run_with_input(format!("{script}\n{ask}").as_bytes());
    assert_eq!(answer.success().text(), "decode\n");
}
