//! Canaries in `run`, as a host sees them over UDP.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use emberwire_e2e::tools::{Loader, Tvm};
use emberwire_e2e::{Process, Run, SimBox, agent, children_of, emberwire, free_udp_addr};
use emberwire_e2e::{wait_for, wait_for_udp_listener};
use serde_json::Value;

use super::{RUNTIMES, other, write_truncated};

/// An agent with a simulated GPU, and the host that decodes it.
struct Watch {
    agent: Process,
    host: Process,
    /// Records before this one have been looked at.
    seen: usize,
    _sim: SimBox,
}

impl Watch {
    /// Starts `emberwire-agent run`, in the folder of the models, with what `set_up` adds.
    fn start(tvm: Tvm, set_up: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let sim = SimBox::new(Loader::Current, "[[device]]\ntemperatures = { gpu = 60 }");
        let mut run = sim.agent("run");
        run.current_dir(tvm.models()).env("TVM_LIBRARY_PATH", tvm.site_packages());

        let address = free_udp_addr();
        let link = format!("udp://{address}");
        let host = emberwire().args(["decode", &link, "--format", "json"]).start();
        wait_for_udp_listener(address);
        run.args(["--to", &link, "--interval", "20ms", "--max-delay", "20ms"]);
        Self { agent: set_up(&mut run).start(), host, seen: 0, _sim: sim }
    }

    fn records(&self) -> Vec<Value> {
        self.host.stdout().lines().map_while(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The next record of which `matches` holds.
    #[track_caller]
    fn next(&mut self, what: &str, matches: impl Fn(&Value) -> bool) -> Value {
        let (index, record) = wait_for(what, || {
            assert!(self.agent.is_running(), "the agent ended before {what}");
            self.records().into_iter().enumerate().skip(self.seen).find(|(_, it)| matches(it))
        });
        self.seen = index + 1;
        record
    }

    #[track_caller]
    fn next_verdict(&mut self, verdict: &str) -> Value {
        self.next(verdict, |record| record["inference"]["verdict"] == verdict)
    }

    #[track_caller]
    fn next_event(&mut self, kind: &str, text: &str) -> Value {
        self.next(text, |record| is_event(record, kind, text))
    }

    #[track_caller]
    fn next_temperature(&mut self) {
        self.next("a temperature", |record| record["sample"]["temperature"].is_object());
    }

    /// Waits until a sample has this metric, as the host's has for each standing alert.
    #[track_caller]
    fn next_mention_in_a_sample(&mut self, metric: &str) {
        self.next(metric, |record| record["sample"].to_string().contains(metric));
    }

    /// The `/proc` folder of the only TVM worker.
    fn worker(&self) -> PathBuf {
        let children = children_of(self.agent.id()).into_iter();
        let mut children = children.map(|id| PathBuf::from(format!("/proc/{id}")));
        let command = |child: &Path| fs::read_to_string(child.join("cmdline")).unwrap_or_default();
        children.find(|child| command(child).contains("tvm-worker")).unwrap()
    }
}

fn is_event(record: &Value, kind: &str, text: &str) -> bool {
    let event = &record["event"];
    // JSON leaves out an enum's default value.
    event["kind"].as_str().unwrap_or("KIND_NOTICE") == kind
        && event["message"].as_str().is_some_and(|all| all.contains(text))
}

fn threads(process: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    process.join("task").read_dir().unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn a_mistyped_model_flag_stops_the_agent() {
    let run = |args: &str| agent().args(["run", "--to", "/dev/null"]).args(args.split(' ')).run();
    run("--model absent.so").failure(1, "cannot read absent.so");
    run("--model-input x.npy").failure(2, "exactly one --model");
    run("--model /dev/null --model /dev/null").failure(2, "set `name`");
}

#[test]
#[ignore = "needs TVM and a Level Zero loader"]
fn latency_operators_and_verdict_arrive_beside_the_temperatures() {
    for tvm in RUNTIMES {
        let flags = "--model cnn.so --model-input image.npy --model-expected logits.npy";
        let mut watch = Watch::start(tvm, |run| run.args(flags.split(' ')));
        let record = watch.next_verdict("VERDICT_MATCH");
        let inference = &record["inference"];
        assert!(record["device"] == "cpu:0" && inference["model"] == "cnn", "{record}");
        assert!(inference["latency"]["p50Ns"].is_string(), "{record}");
        let operators = inference["operators"].as_array().unwrap();
        assert!(operators.len() == 4 && operators.iter().any(|op| op["name"] == "conv2d"));
        watch.next_temperature();
        watch.next_verdict("VERDICT_MATCH");

        let maps = fs::read_to_string(format!("/proc/{}/maps", watch.agent.id())).unwrap();
        assert!(!maps.contains("libtvm"), "TVM is loaded outside a worker");
        let worker = watch.worker();
        watch.agent.terminate().success();
        assert!(!worker.exists(), "the worker outlived the agent");
    }
}

#[test]
#[ignore = "needs TVM and a Level Zero loader"]
fn a_canary_that_checks_one_output_of_two_says_so_once_before_its_verdicts() {
    let flags =
        "--model pair.so --model-input a.npy --model-input b.npy --model-expected difference.npy";
    for tvm in RUNTIMES {
        let mut watch = Watch::start(tvm, |run| run.args(flags.split(' ')));
        let notice = watch.next_event("KIND_NOTICE", "only 1 of 2 outputs is checked");
        assert_eq!(notice["event"]["name"], "tvm/pair");
        for _ in 0..3 {
            watch.next_verdict("VERDICT_MATCH");
        }
        let notices =
            watch.records().into_iter().filter(|it| is_event(it, "KIND_NOTICE", "only 1"));
        assert_eq!(notices.count(), 1);
    }
}

#[test]
#[ignore = "needs TVM"]
fn a_short_run_still_times_a_model_that_has_no_stored_input() {
    for tvm in RUNTIMES {
        let mut run = agent();
        run.args(["run", "--to", "-", "--count", "1", "--tvm-lib"]).arg(tvm.site_packages());
        let frames = run.arg("--model").arg(tvm.models().join("cnn.so")).run().success().stdout;
        let decoded = emberwire().args(["decode", "-", "--format", "json"]).run_with_input(&frames);
        let records = decoded.success().json_lines();
        let inference = records.iter().find_map(|record| record.get("inference")).unwrap();
        assert!(inference["runs"].is_u64() && inference.get("verdict").is_none(), "{inference}");
    }
}

#[test]
#[ignore = "needs TVM and a Level Zero loader"]
fn a_replaced_model_is_picked_up_and_a_wrong_output_raises_an_alert() {
    for tvm in RUNTIMES {
        let dir = tempfile::tempdir().unwrap();
        let (model, staged) = (dir.path().join("net.so"), dir.path().join("staged"));
        fs::copy(tvm.models().join("add_one.so"), &model).unwrap();
        let flags = "--model-input ramp.npy --model-expected ramp_plus_one.npy --model";
        let mut watch = Watch::start(tvm, |run| run.args(flags.split(' ')).arg(&model));
        watch.next_verdict("VERDICT_MATCH");

        fs::copy(tvm.models().join("add_two.so"), &staged).unwrap();
        fs::rename(&staged, &model).unwrap();
        let alert = watch.next_event("KIND_ALERT_RAISED", "output 0 has 2.0");
        assert_eq!(alert["event"]["name"], "tvm/net");
        assert_eq!(watch.next_verdict("VERDICT_MISMATCH")["inference"]["maxError"], 1.0);
        watch.next_mention_in_a_sample("alert:tvm/net@cpu:0");

        // This time it is overwritten in place, under the worker that has it mapped.
        fs::copy(tvm.models().join("add_one.so"), &model).unwrap();
        watch.next_event("KIND_ALERT_CLEARED", "matches again");
        watch.next_verdict("VERDICT_MATCH");
    }
}

#[test]
#[ignore = "needs TVM and a Level Zero loader"]
fn a_model_that_stops_writing_does_not_pass_on_its_last_output() {
    for tvm in RUNTIMES {
        let dir = tempfile::tempdir().unwrap();
        let [model, ramp] = ["stalling.so", "ramp.npy"].map(|name| tvm.models().join(name));
        let mut watch = Watch::start(tvm, |run| {
            run.current_dir(&dir).arg("--model").arg(model);
            run.arg("--model-input").arg(&ramp).arg("--model-expected").arg(&ramp)
        });
        watch.next_verdict("VERDICT_MATCH");
        fs::write(dir.path().join("stalled"), "").unwrap();
        watch.next_event("KIND_ALERT_RAISED", "at element 0");
        fs::remove_file(dir.path().join("stalled")).unwrap();
        watch.next_event("KIND_ALERT_CLEARED", "matches again");
    }
}

#[test]
#[ignore = "needs TVM and a Level Zero loader"]
fn broken_models_give_events_while_samples_and_other_models_go_on() {
    for tvm in RUNTIMES {
        let dir = tempfile::tempdir().unwrap();
        let (config, truncated) = (dir.path().join("agent.toml"), dir.path().join("cut.so"));
        write_truncated(tvm, &truncated);
        let foreign = other(tvm).models().join("cnn.so");
        let models = [
            ("cut", format!("path = {truncated:?}"), "truncated"),
            ("foreign", format!("path = {foreign:?}"), "ABI, but the runtime has"),
            ("absent", "path = 'absent.so'".into(), "No such file"),
            ("crash", "path = 'crash.so'\ninput = 'ramp.npy'".into(), "SIGSEGV"),
            ("hang", "path = 'hang.so'\ntimeout = '1s'\ninterval = '1h'".into(), "no answer"),
            ("gpu", "path = 'cnn.so'\ndevice = 'opencl:0'".into(), "without the opencl back end"),
        ];
        let tables =
            models.iter().map(|(name, keys, _)| format!("[[model]]\nname = '{name}'\n{keys}\n"));
        let sound = "[[model]]\npath = 'cnn.so'\ninput = 'image.npy'\nexpected = 'logits.npy'\n";
        fs::write(&config, tables.collect::<String>() + sound).unwrap();

        let mut watch = Watch::start(tvm, |run| run.arg("--config").arg(&config));
        for (name, _, cause) in &models {
            watch.seen = 0;
            let event = watch.next_event("KIND_WORKER_FAILED", cause);
            assert_eq!(event["event"]["name"], format!("tvm/{name}"));
        }
        watch.seen = watch.records().len();
        watch.next_temperature();
        for _ in 0..3 {
            assert_eq!(watch.next_verdict("VERDICT_MATCH")["inference"]["model"], "cnn");
        }
        let records = watch.records();
        let repeats = records.iter().filter(|it| is_event(it, "KIND_WORKER_FAILED", "truncated"));
        assert_eq!(repeats.count(), 1, "an unchanged failure is reported once");
        let mut results = records.iter().filter_map(|record| record.get("inference"));
        assert!(results.all(|result| result["model"] == "cnn"), "a broken model was timed");

        // The download completes.
        fs::copy(tvm.models().join("cnn.so"), &truncated).unwrap();
        watch.next("the mended model", |record| record["inference"]["model"] == "cut");
        // An alert overtakes other records, so its clearing may have come first.
        watch.seen = 0;
        watch.next_event("KIND_ALERT_CLEARED", "the model runs again");
    }
}

#[test]
#[ignore = "needs TVM and a Level Zero loader"]
fn a_missing_runtime_is_an_event_and_samples_go_on() {
    let empty = tempfile::tempdir().unwrap();
    let flags = ["--model", "cnn.so", "--tvm-lib"];
    let mut watch = Watch::start(Tvm::Ffi, |run| run.args(flags).arg(empty.path()));
    watch.next_event("KIND_WORKER_FAILED", "no TVM runtime");
    watch.next_mention_in_a_sample("alert:quiet/tvm/cnn@cpu:0");
    watch.next_temperature();
}

#[test]
#[ignore = "needs TVM and a Level Zero loader"]
fn a_workers_threads_neither_spin_nor_pin_themselves() {
    let field = |thread: &Path, name: &str| {
        let status = fs::read_to_string(thread.join("status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
    };
    for tvm in RUNTIMES {
        let mut watch = Watch::start(tvm, |run| {
            run.args(["--model", "add_one.so"]).env("TVM_NUM_THREADS", "2")
        });
        for _ in 0..5 {
            watch.next("a round", |record| record["inference"].is_object());
        }
        let worker = watch.worker();
        let pool: Vec<_> =
            threads(&worker).filter(|it| it.file_name() != worker.file_name()).collect();
        assert_eq!(pool.len(), 1, "the kernel runs on the calling thread and on one more");

        let allowed = field(Path::new("/proc/self"), "Cpus_allowed_list:");
        assert!(threads(&worker).all(|thread| field(&thread, "Cpus_allowed_list:") == allowed));
        // Its work takes well under a clock tick. Spinning takes several ticks in every round.
        let stat = fs::read_to_string(pool[0].join("stat")).unwrap();
        let times = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
        assert!(ticks <= 3, "an idle thread used {ticks} ticks");
    }
}
