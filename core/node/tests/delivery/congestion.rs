//! How well a backlog uses a link that nobody has told the agent about, and how it shares it.
//!
//! Each figure is taken over the whole of a drain's first minutes, with its start. `--nocapture`
//! prints them.

use std::fmt;

use emberwire_core::FleetKey;
use emberwire_netsim::{Bottleneck, Rival, Weather};
use emberwire_schema::pb::v1::event::Kind;

use crate::setup::{MINUTE, SECOND, Setup};
use crate::workload::{compilation, event, sample};
use crate::world::World;

/// What a backlog is made of.
#[derive(Clone, Copy, Debug)]
enum Backlog {
    /// Samples, in frames of about 35 bytes.
    SmallFrames,
    /// Compile logs, in frames of 1,200 bytes.
    LargeFrames,
}

const BACKLOGS: [Backlog; 2] = [Backlog::SmallFrames, Backlog::LargeFrames];

/// 64 kbit/s with a round trip of 600 ms.
fn thin(queue_bytes: i64) -> Weather {
    Weather {
        delay: 300,
        bottleneck: Some(Bottleneck::new(64_000, queue_bytes)),
        ..Weather::default()
    }
}

/// A world whose agent has just started with a backlog that takes the link `seconds` or more.
fn with_backlog(backlog: Backlog, weather: Weather, seconds: i64, seed: u64) -> World {
    let mut setup = Setup { weather, ..Setup::default() };
    (setup.encode.batch, setup.encode.frame_size, setup.encode.max_delay) = (1, 1200, Some(1000));
    setup.encode.keys = Some(FleetKey::from_bytes([7; 32]).into());
    setup.collector.keys = setup.encode.keys.clone();
    (setup.collector.records, setup.collector.compilations) = (true, true);
    let bytes = (weather.bottleneck.unwrap().bytes_per_second * seconds) as usize;
    let mut world = World::new(seed, setup);
    world.start_agent(0);
    while world.spool().size() < bytes {
        match backlog {
            Backlog::SmallFrames => (0..1000).for_each(|_| world.write(sample)),
            Backlog::LargeFrames => world.write(|number, rng| compilation(number, 2000, rng)),
        }
    }
    world.stop_agent();
    world.up.delivered = Some(Default::default());
    world.start_host();
    world.start_agent(0);
    world
}

/// Shares of the link's capacity in percent, and how late the latest live sample was.
struct Figures {
    useful: usize,
    offered: usize,
    late_millis: i64,
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}% useful, {}% offered, live data {} ms late",
            self.useful, self.offered, self.late_millis
        )
    }
}

/// Runs for a while, with one live sample a second.
fn measure(world: &mut World, seconds: i64) -> Figures {
    let first = world.written.len();
    world.sample_for(seconds);
    let capacity = (world.setup.weather.bottleneck.unwrap().bytes_per_second * seconds) as usize;
    let late = world.written[first..].iter().map(|it| it.arrived.unwrap_or(world.now) - it.at);
    Figures {
        useful: 100 * world.up.useful / capacity,
        offered: 100 * world.up.offered() / capacity,
        late_millis: late.max().unwrap(),
    }
}

/// Measures a link with each kind of backlog and these seeds, and checks each result.
#[track_caller]
fn assert_drains(
    name: &str,
    weather: Weather,
    seconds: i64,
    seeds: u64,
    is_good: fn(&Figures) -> bool,
) {
    let mut are_all_good = true;
    for (backlog, seed) in
        BACKLOGS.into_iter().flat_map(|it| (0..seeds).map(move |seed| (it, seed)))
    {
        let figures = measure(&mut with_backlog(backlog, weather, seconds, seed), seconds);
        println!("{name}, {backlog:?}: {figures}");
        are_all_good &= is_good(&figures);
    }
    assert!(are_all_good, "{name}");
}

#[test]
fn a_thin_link_is_filled_and_not_overrun() {
    let is_good = |it: &Figures| it.useful >= 85 && it.offered <= 110;
    assert_drains("4 kB queue", thin(4000), 60, 1, is_good);
    assert_drains("4 kB queue, 1.2 s", Weather { delay: 600, ..thin(4000) }, 90, 1, is_good);
    assert_drains("4 kB queue, 20 ms", Weather { delay: 10, ..thin(4000) }, 60, 1, is_good);
}

#[test]
fn a_deep_queue_is_kept_short_for_as_long_as_a_backlog_lasts() {
    assert_drains("64 kB queue", thin(64_000), 900, 1, |it| {
        it.useful >= 85 && it.late_millis < 1500
    });
}

#[test]
fn random_loss_does_not_stall_a_backlog() {
    assert_drains("20% loss", Weather { loss: 20, ..thin(4000) }, 120, 3, |it| it.useful >= 60);
}

#[test]
fn bursts_of_loss_do_not_stall_a_backlog() {
    let weather = Weather { loss: 20, burst: 10, ..thin(4000) };
    assert_drains("20% loss in bursts", weather, 240, 3, |it| it.useful >= 50);
}

#[test]
fn jitter_is_not_taken_for_congestion() {
    assert_drains(
        "50 ms of jitter",
        Weather { delay: 50, jitter: 50, ..thin(16_000) },
        120,
        1,
        |it| it.useful >= 70,
    );
}

#[test]
fn a_fast_link_is_filled() {
    for queue_bytes in [64_000, 16_000] {
        let bottleneck = Some(Bottleneck::new(10_000_000, queue_bytes));
        let weather = Weather { delay: 25, bottleneck, ..Weather::default() };
        let name = format!("10 Mbit/s, {queue_bytes} B queue");
        assert_drains(&name, weather, 10, 1, |it| it.useful >= 80 && it.offered <= 115);
    }
}

#[test]
fn a_backlog_yields_to_a_flow_that_steers_by_loss() {
    let fast = Weather {
        delay: 25,
        bottleneck: Some(Bottleneck::new(2_000_000, 32_000)),
        ..Weather::default()
    };
    let mut are_all_good = true;
    for (name, weather, seconds) in
        [("4 kB", thin(4000), 180), ("64 kB", thin(64_000), 180), ("2 Mbit/s", fast, 20)]
    {
        let rate = weather.bottleneck.unwrap().bytes_per_second;
        let run_rival = |world: &mut World| {
            world.up.rival = Some(Rival::default());
            world.sample_for(seconds);
            world.up.rival.take().unwrap().delivered
        };
        let alone = run_rival(&mut World::new(0, Setup { weather, ..Setup::default() }));
        // The other flow comes first, or it comes when the backlog has the link to itself.
        for (backlog, lead) in BACKLOGS.into_iter().flat_map(|it| [(it, 0), (it, seconds / 6)]) {
            let mut world = with_backlog(backlog, weather, seconds, 0);
            world.sample_for(lead);
            let share = 100 * run_rival(&mut world) / alone;
            let capacity = 100 * alone / (rate * seconds) as usize;
            println!(
                "{name}, {backlog:?}, {lead} s ahead: the other flow keeps {share}% of its {capacity}%"
            );
            are_all_good &= share >= 75;
        }
    }
    assert!(are_all_good);
}

#[test]
fn an_alert_and_a_compile_entry_from_a_fade_arrive_within_five_seconds() {
    for (backlog, into_fade) in
        BACKLOGS.into_iter().flat_map(|it| [(it, 0), (it, 1000), (it, 1900)])
    {
        let mut world = with_backlog(backlog, thin(4000), 60, 0);
        // This run has a compile log of its own that is behind, too.
        (0..20).for_each(|_| world.write(|number, rng| compilation(number, 2000, rng)));
        world.sample_for(15);
        world.cut_link(2 * SECOND);
        world.run_for(into_fade);
        let first = world.written.len();
        world.write(|number, _| event(number, Kind::AlertRaised, 20));
        world.write(|number, rng| compilation(number, 100, rng));
        world.sample_for(5);
        let waits: Vec<_> =
            world.written[first..first + 2].iter().map(|it| Some(it.arrived? - it.at)).collect();
        println!("a fade, {backlog:?}: {waits:?}");
        assert!(waits.iter().all(Option::is_some), "{backlog:?}, {into_fade} ms into the fade");
    }
}

#[test]
fn live_data_never_stops_beside_a_backlog_on_a_lossy_link() {
    let lossy = Weather { loss: 20, ..thin(4000) };
    let fast = Weather { bottleneck: Some(Bottleneck::new(1_000_000, 64_000)), ..lossy };
    for weather in [lossy, fast] {
        let mut world = with_backlog(Backlog::SmallFrames, weather, 60, 0);
        let (first, start) = (world.written.len(), world.now);
        while world.now < start + MINUTE {
            world.write(sample);
            world.run_for(40);
        }
        world.run_for(10 * SECOND);
        for (second, live) in world.written[first..].chunks(25).enumerate().skip(3) {
            let prompt =
                live.iter().filter(|it| it.arrived.is_some_and(|at| at < it.at + 5 * SECOND));
            let prompt = prompt.count();
            assert!(prompt >= 18, "{prompt} of 25 samples are on time in second {second}");
        }
    }
}
