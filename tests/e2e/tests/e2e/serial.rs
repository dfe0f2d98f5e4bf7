//! The agent on serial lines that are slow, blocked or unplugged.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use emberwire_core::Deframer;
use emberwire_e2e::{DEADLINE, Pty, Run, SimBox, agent, wait_for, wait_until};
use emberwire_io::{Item, Now, Receiver};
use emberwire_schema::pb::{v1::event::Kind, xla};
use emberwire_schema::{Body, Record};
use prost::Message;

use crate::host::{Folder, samples_csv};

/// The far end of a line, which takes at most `rate` bytes a second. A pty ignores baud.
struct Line {
    port: Pty,
    rate: f64,
    opened: Instant,
    deframer: Deframer,
    receiver: Receiver,
    /// Bytes so far, and when each count was reached.
    taken: Vec<(Now, usize)>,
}

impl Line {
    fn new(rate: f64) -> Self {
        let (receiver, opened) = (Receiver::new(Default::default()), Instant::now());
        Self { port: Pty::open(), rate, opened, deframer: Deframer::new(), receiver, taken: vec![] }
    }

    fn total(&self) -> usize {
        self.taken.last().map_or(0, |&(_, total)| total)
    }

    /// Takes 16 bytes, and as much time as they need.
    fn step(&mut self) -> Vec<Record> {
        assert!(self.opened.elapsed() < DEADLINE, "the line is silent");
        let mut bytes = [0; 16];
        let len = self.port.read(&mut bytes, Duration::from_millis(100));
        if self.taken.is_empty() {
            self.opened = if len == 0 { self.opened } else { Instant::now() };
        }
        let due = Duration::from_secs_f64((self.total() + len) as f64 / self.rate);
        std::thread::sleep(due.saturating_sub(self.opened.elapsed()));
        let (now, mut rest) = (Now::since(self.opened), &bytes[..len]);
        self.taken.extend((len > 0).then_some((now, self.total() + len)));
        while !rest.is_empty() {
            rest = self.deframer.feed(rest, |scan| self.receiver.handle_scan(scan, now));
        }
        let items = std::iter::from_fn(|| self.receiver.pop());
        items.filter_map(|item| if let Item::Record(it) = item { Some(it) } else { None }).collect()
    }

    fn next(&mut self, wanted: impl Fn(&Body) -> bool) -> Record {
        loop {
            if let Some(record) = self.step().into_iter().find(|record| wanted(&record.body)) {
                return record;
            }
        }
    }
}

/// About 3 KB on the wire.
fn noisy_entry(seed: i32) -> Vec<u8> {
    let pass = |n: i32| xla::PassMetrics {
        pass_name: "fusion".into(),
        pass_duration: Some(prost_types::Duration {
            seconds: 0,
            nanos: (n + seed).wrapping_pow(5).rem_euclid(999_999_937),
        }),
        ..Default::default()
    };
    let pass_metrics = (1000..1800).map(pass).collect();
    xla::CompilationLogEntry { pass_metrics, ..Default::default() }.encode_length_delimited_to_vec()
}

#[test]
fn an_alert_passes_a_compile_backlog_within_a_second_of_9600_baud() {
    let (sim, mut line) = (SimBox::without_level_zero(), Line::new(960.0));
    let zone =
        |temp| sim.sysfs("class/thermal/thermal_zone0", &[("type", "gpu-thermal"), ("temp", temp)]);
    zone("50000");
    let url = format!("serial://{}?baud=9600", line.port.path().display());
    let mut run = sim.agent("run");
    run.args(["--interval", "500ms", "--to", &url, "--ingest-socket"]).arg(sim.path("ingest"));
    let _agent = run.start();
    let mut ingest = wait_for("the socket", || UnixStream::connect(sim.path("ingest")).ok());
    (0..40).for_each(|seed| ingest.write_all(&noisy_entry(seed)).unwrap());
    line.next(|body| matches!(body, Body::Compilation(_)));

    zone("99000");
    let alert = line.next(
        |body| matches!(body, Body::Event { event, .. } if event.kind() == Kind::AlertRaised),
    );
    // In bytes of the line, which a busy test machine does not stretch.
    let before = line.taken.iter().rfind(|(now, _)| now.wall <= alert.time).unwrap().1;
    assert!(line.total() - before <= 960, "{} bytes went first", line.total() - before);
    assert!(line.total() < 60_000, "the backlog had run out");
    line.next(|body| matches!(body, Body::Compilation(_)));
}

#[test]
fn a_line_that_nobody_reads_holds_up_neither_sampling_nor_other_links() {
    let (folder, blocked) = (Folder::new(), Pty::open());
    folder.write("rows.csv", samples_csv(6000));
    let mut run = agent();
    run.current_dir(folder.path(""))
        .args("run --replay rows.csv --batch 1 --interval 1ms".split(' '));
    let url = format!("serial://{}?baud=4000000", blocked.path().display());
    let finished = run.args(["--to", &url, "--to", "rows.ew"]).run().success();
    assert!(finished.stderr.contains("frames were not sent"), "{finished}");
    assert_eq!(folder.run("decode rows.ew --strict --kind sample").json_lines().len(), 6000);
}

#[test]
fn an_unplugged_port_is_reopened_and_its_new_listener_can_join() {
    let (sim, mut line) = (SimBox::without_level_zero(), Line::new(1e6));
    let device = sim.path("ttyUSB0");
    symlink(line.port.path(), &device).unwrap();
    let url = format!("serial://{}", device.display());
    let args = ["--interval", "20ms", "--batch", "1", "--to", &url];
    let agent = sim.agent("run").args(args).start();
    let first = line.next(|body| matches!(body, Body::Sample(_)));
    // The link goes first: another test may get this pty's number next.
    fs::remove_file(&device).unwrap();
    drop(line);
    wait_until("a message", || agent.stderr().contains("ttyUSB0"));

    let mut line = Line::new(1e6);
    symlink(line.port.path(), &device).unwrap();
    assert!(line.next(|body| matches!(body, Body::Sample(_))).time > first.time);
    assert_eq!(agent.terminate().success().stderr.matches("is back").count(), 1);
}
