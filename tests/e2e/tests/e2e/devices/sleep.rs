//! A sleeping card stays asleep, and an idle one gets the chance to fall asleep.

use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Instant;

use emberwire_e2e::tools::Loader;
use emberwire_e2e::{SimBox, children_of, wait_until};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::findings::probe;
use super::intel::plug_xe;
use super::watch::{Watch, reading};
use super::{FIRST, SECOND};

const RESIDENCY: &str = "device/tile0/gt0/gtidle/idle_residency_ms";
/// The files whose reading resumes an xe card.
const SENSORS: [(&str, &str); 7] = [
    ("device/hwmon/hwmon0/temp2_input", "51000"),
    ("device/hwmon/hwmon0/temp2_crit", "100000"),
    ("device/hwmon/hwmon0/energy1_input", "1"),
    ("device/tile0/gt0/freq0/act_freq", "400"),
    ("device/tile0/gt0/freq0/throttle/reason_pl1", "0"),
    ("device/max_link_speed", "16.0 GT/s PCIe"),
    (RESIDENCY, "0"),
];

/// A box whose first card is on xe and in this state. `others` is the rest of the driver's script.
fn box_with_a_card(status: &str, others: &str) -> SimBox {
    let sim = SimBox::new(Loader::Current, "");
    let card = "profile = 'arc-xe'\nbusy-percent = 0\ntemperatures.gpu = 52";
    sim.script(&format!("log = {:?}\n[[device]]\n{card}\n{others}", sim.path("calls")));
    plug_xe(&sim, &SENSORS);
    sim.sysfs("class/drm/card0/device/hwmon/hwmon0", &[("name", "xe")]);
    set_status(&sim, status);
    sim
}

fn set_status(sim: &SimBox, status: &str) {
    sim.sysfs("class/drm/card0/device/power", &[("runtime_status", status)]);
}

/// The calls so far about the first card, each as its process and its part.
fn calls(sim: &SimBox) -> Vec<(u32, String)> {
    let log = fs::read_to_string(sim.path("calls")).unwrap_or_default();
    let own = log.lines().filter_map(|line| line.split_once(" 0 "));
    own.map(|(process, part)| (process.parse().unwrap(), part.to_owned())).collect()
}

/// Has the kernel tell whenever one of some files is opened.
pub struct Opens(OwnedFd);

impl Opens {
    fn watch(sim: &SimBox) -> Self {
        Self::of(SENSORS.map(|(file, _)| sim.path(&format!("sys/class/drm/card0/{file}"))))
    }

    pub fn of(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        for path in paths {
            inotify::add_watch(&events, path, WatchFlags::OPEN).unwrap();
        }
        Self(events)
    }

    /// Whether any was opened since the last call.
    pub fn any(&self) -> bool {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        let kinds = std::iter::from_fn(|| reader.next().ok().map(|event| event.events()));
        kinds.filter(|kind| kind.contains(ReadFlags::OPEN)).count() > 0
    }
}

fn pass_rounds_asleep(watch: &mut Watch, rounds: usize) {
    for _ in 0..rounds {
        watch.next("a round asleep", |record| {
            reading(record, "asleep") == 1.0 && !reading(record, "temperature_gpu_c").is_number()
        });
    }
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn no_file_of_a_suspended_card_is_opened_and_no_driver_call_is_made_for_it() {
    let sim = box_with_a_card("suspended", "");
    let opens = Opens::watch(&sim);
    probe(&sim).assert_values(FIRST, &[("asleep", 1.0)]);
    let mut watch = Watch::start(&mut sim.agent("run"));
    pass_rounds_asleep(&mut watch, 10);
    watch.alerts(&[]);
    assert_eq!((opens.any(), calls(&sim), children_of(watch.agent.id())), (false, vec![], vec![]));

    set_status(&sim, "active");
    watch.sample(FIRST, "temperature_gpu_c", 52.0);
    assert!(opens.any() && !calls(&sim).is_empty(), "the test sees what it looks for");

    set_status(&sim, "suspended");
    pass_rounds_asleep(&mut watch, 3);
    let (_, before) = (opens.any(), calls(&sim));
    pass_rounds_asleep(&mut watch, 20);
    watch.alerts(&[]);
    assert_eq!((opens.any(), calls(&sim)), (false, before));
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn beside_a_card_that_is_awake_a_suspended_one_is_asked_only_for_its_address_and_only_once() {
    let sim = box_with_a_card("suspended", "[[device]]\ntemperatures.gpu = 47");
    sim.plug("drm/card1", SECOND, &[]);
    let opens = Opens::watch(&sim);
    let mut watch = Watch::start(&mut sim.agent("run"));
    watch.sample(SECOND, "temperature_gpu_c", 47.0);
    let at_the_start = calls(&sim);
    pass_rounds_asleep(&mut watch, 20);
    watch.alerts(&[]);
    assert!(at_the_start.iter().all(|(_, part)| part == "Identity"), "{at_the_start:?}");
    assert_eq!((opens.any(), calls(&sim)), (false, at_the_start));
}

#[test]
#[ignore = "needs the Level Zero loader"]
fn an_idle_card_is_left_alone_for_its_autosuspend_delay_and_its_engines_are_closed() {
    let sim = box_with_a_card("active", "");
    let power = [("control", "auto"), ("autosuspend_delay_ms", "1000")];
    sim.sysfs("class/drm/card0/device/power", &power);
    let mut watch = Watch::over_udp(sim.agent("run").args(["--interval", "1s", "--batch", "1"]));
    watch.sample(FIRST, "temperature_gpu_c", 52.0);
    let [with_engines] = children_of(watch.agent.id())[..] else { panic!("expected one worker") };

    let start = Instant::now();
    let stay_idle_until = |what, done: &dyn Fn(&[serde_json::Value]) -> bool| {
        wait_until(what, || {
            sim.sysfs("class/drm/card0", &[(RESIDENCY, &start.elapsed().as_millis().to_string())]);
            done(&watch.records().into_iter().filter(|r| r["device"] == FIRST).collect::<Vec<_>>())
        });
    };
    let is_unread =
        |record: &&serde_json::Value| reading(record, "temperature_gpu_c") == "ABSENCE_UNKNOWN";
    stay_idle_until("a rest", &|samples| samples.iter().filter(is_unread).count() >= 2);
    stay_idle_until("its end", &|samples| {
        samples.last().is_some_and(|last| reading(last, "temperature_gpu_c") == 52.0)
    });

    assert!(!children_of(watch.agent.id()).contains(&with_engines));
    let later: Vec<_> =
        calls(&sim).into_iter().filter(|(process, _)| *process != with_engines).collect();
    assert!(!later.is_empty() && later.iter().all(|(_, part)| part != "Engine"), "{later:?}");
    assert!(watch.records().iter().all(|record| record["event"]["kind"] != "KIND_ALERT_RAISED"));
}
