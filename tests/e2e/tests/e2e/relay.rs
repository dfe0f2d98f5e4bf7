//! `run --relay`, between a simulated microcontroller and a real collector.

mod acknowledgements;
mod mcu;
mod ports;
mod replays;

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use emberwire_e2e::{
    Process, Pty, Run, Signal, SimBox, free_udp_addr, wait_for_udp_listener, wait_until,
};
use emberwire_host::Keys;
use mcu::{Firmware, Mcu, Wire};
use serde_json::Value;

use crate::collect::{LOOPBACK, collect};
use crate::host::Folder;

/// A box with keys for itself and for `mcu`, and its collector.
struct Rig {
    folder: Folder,
    sim: SimBox,
    _collector: Process,
    uplink: String,
    /// Where the box listens for the microcontroller, if that is on UDP.
    address: SocketAddr,
}

impl Rig {
    fn new() -> Self {
        let folder = Folder::new();
        let fleet = Keys::generate().unwrap();
        fleet.save(&folder.path("fleet.key")).unwrap();
        for node in ["box", "mcu"] {
            fleet.only_for(node).unwrap().save(&folder.path(node)).unwrap();
        }
        folder.write("box.key", [folder.read("box"), folder.read("mcu")].concat());
        let (collector, uplink) = collect(&folder, &format!("{LOOPBACK} --key-file fleet.key"));
        let (sim, address) = (SimBox::without_level_zero(), free_udp_addr());
        Self { folder, sim, _collector: collector, uplink, address }
    }

    fn sealed(&self, is_spooled: bool) -> Firmware {
        let key = Keys::load(&self.folder.path("mcu")).unwrap().for_sending("mcu").unwrap();
        Firmware { key: Some(key), is_spooled }
    }

    fn mcu(&self, firmware: Firmware, boots: u32) -> Mcu {
        Mcu::new(firmware, boots, Wire::udp(self.address))
    }

    fn agent(&self, args: &str) -> Process {
        let mut command = self.sim.agent("run");
        command.current_dir(self.folder.path("")).args(["--to", &self.uplink]);
        command.env("STATE_DIRECTORY", self.folder.path("")).args(["--key-file", "box.key"]);
        command.args((!args.contains("--max-delay")).then_some("--max-delay=20ms"));
        command.args(args.split_whitespace()).start()
    }

    /// Starts the agent, and waits until it listens on UDP.
    fn udp_relay(&self, args: &str) -> Process {
        let agent = self.agent(&format!("--relay udp://{} {args}", self.address));
        wait_for_udp_listener(self.address);
        agent
    }

    fn serial_relay(&self, args: &str) -> Process {
        self.agent(&format!("--relay serial://{}?ack=1 {args}", self.folder.path("tty").display()))
    }

    /// Makes a new serial port appear where the agent looks for one.
    fn plug_in(&self) -> Wire {
        let port = Pty::open();
        self.unplug();
        symlink(port.path(), self.folder.path("tty")).unwrap();
        Wire::serial(port)
    }

    /// The link has to go before its pty does, because another test may get that pty's number next.
    fn unplug(&self) {
        let _ = fs::remove_file(self.folder.path("tty"));
    }

    /// Puts a directory in the place of the index of the microcontroller's spool, and returns it.
    fn break_spool(&self) -> PathBuf {
        let index = self.folder.path("spool/relay-6d6375/index");
        wait_until("a directory in the index's place", || {
            fs::remove_file(&index).and_then(|()| fs::create_dir(&index)).is_ok()
        });
        index
    }

    fn stored(&self) -> Vec<Value> {
        self.folder.run("decode store --key-file fleet.key --node mcu").json_lines()
    }

    /// The microcontroller's losses in the store, each as its cause and its count. A relay that was
    /// killed leaves a session unclosed, which is left out.
    fn losses(&self) -> Vec<String> {
        let stored = self.stored();
        let losses = stored.iter().filter_map(|record| record.get("loss"));
        let losses = losses.filter(|loss| loss["detail"] != "any records after this");
        let field = |loss: &Value, name, default| loss[name].as_str().unwrap_or(default).to_owned();
        losses
            .map(|it| field(it, "cause", "CAUSE_LINK") + " " + &field(it, "records", "0"))
            .collect()
    }

    /// Waits until the store has all of `expected`, stops the agent, and checks that it has no more.
    #[track_caller]
    fn assert_stores(&self, agent: Process, expected: &[String]) -> String {
        wait_until("the records in the store", || {
            let stored = records(&self.stored());
            expected.iter().all(|record| stored.binary_search(record).is_ok())
        });
        let stderr = agent.terminate().success().stderr;
        let mut expected = expected.to_vec();
        expected.sort();
        assert_eq!(records(&self.stored()), expected, "{stderr}");
        stderr
    }
}

fn kill(mut agent: Process) {
    agent.signal(Signal::KILL);
    agent.wait();
}

/// The samples, events and compile entries among `stored`, each in two words, sorted.
fn records(stored: &[Value]) -> Vec<String> {
    let worded = |record: &Value| {
        let at = |path| record.pointer(path);
        if record.get("sample").is_some() {
            let value = at("/sample/readings/0/value").and_then(Value::as_f64);
            Some(format!("sample {}", value.unwrap_or(0.0)))
        } else if let Some(name) = at("/event/name") {
            Some(format!("event {}", name.as_str()?))
        } else {
            Some(format!("compile {}", at("/compilation/passMetrics/0/passName")?.as_str()?))
        }
    };
    let mut records: Vec<_> = stored.iter().filter_map(worded).collect();
    records.sort();
    records
}
