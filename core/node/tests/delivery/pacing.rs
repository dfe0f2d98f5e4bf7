//! What a link carries when, and how much.

use emberwire_collector::Source;
use emberwire_collector::store::Reader;
use emberwire_core::{Anchor, Clock, FleetKey, Millis};
use emberwire_host::{Disk, Keys, Now, ReadEvent, Receiver, SourceOptions};
use emberwire_netsim::Weather;
use emberwire_node::uplink::{Transmit, Uplink};
use emberwire_schema::pb::v1::{event::Kind, loss::Cause};
use emberwire_schema::{Body, Record, UnixMillis};

use crate::audit::Audit;
use crate::disk::SimDisk;
use crate::setup::{GENESIS, HOUR, MINUTE, SECOND, Setup};
use crate::workload::{compilation, event, number, sample};
use crate::world::World;

/// A link of 9,600 baud.
fn slow() -> Setup {
    let links = vec!["serial:///dev/ttyS0?baud=9600&ack=1".parse().unwrap()];
    let mut setup = Setup { links, ..Setup::default() };
    setup.encode.batch = 1;
    setup
}

#[test]
fn live_data_goes_before_the_backlog() {
    let mut world = World::running(slow());
    world.cut_link(HOUR);
    for _ in 0..3600 + 300 {
        world.write(sample);
        world.run_for(SECOND);
    }
    world.drain();
    let Audit { stored, missing, .. } = Audit::of(&world);
    assert_eq!(missing, [0; 0]);
    let place = |number| stored.iter().position(|&it| it == number).unwrap();
    assert!(place(3610) < place(1000) && place(3640) < place(3500));
}

#[test]
fn an_alert_overtakes_a_compile_backlog_and_the_rate_is_kept() {
    let mut world = World::running(slow());
    (0..50).for_each(|_| world.write(|number, rng| compilation(number, 600, rng)));
    world.run_for(20 * SECOND);
    let sent = world.up.bytes;
    assert!((15 * 960..=20 * 960 + 256).contains(&sent), "{sent} bytes in 20 s");
    world.write(|number, _| event(number, Kind::AlertRaised, 20));
    // The frame that is on the line takes up to 267 ms.
    world.run_for(300);
    world.stop_host();
    let Audit { stored, missing, .. } = Audit::of(&world);
    assert!(stored.contains(&50) && missing.contains(&49), "{stored:?}");
}

#[test]
fn a_link_without_answers_carries_little_more_than_the_live_data() {
    let datagrams_in_an_hour = |outage| {
        let mut world = World::running(Setup::default());
        world.cut_link(outage);
        for _ in 0..3600 {
            world.write(sample);
            world.run_for(SECOND);
        }
        world.up.datagrams
    };
    let (up, down) = (datagrams_in_an_hour(0), datagrams_in_an_hour(HOUR));
    // A probe is a few frames, and soon there is one a minute.
    assert!(down > up && down < up + 70 * 5, "{up} datagrams, and {down} in an outage");
}

/// A fifth of all frames and acknowledgements are lost, and the backlog is of nearly 10,000 frames.
#[test]
fn a_lossy_link_drains_thirty_frames_a_second_with_few_needless_copies() {
    let weather = Weather { loss: 20, delay: 25, ..Weather::default() };
    let mut world = World::running(Setup { weather, ..Setup::default() });
    (0..300).for_each(|_| world.write(|number, rng| compilation(number, 2000, rng)));
    world.drain();
    let counts = world.collector().unwrap().counts();
    assert!(counts.stored > 9000 && counts.repeated < counts.stored / 20, "{counts:?}");
    assert!(counts.stored as i64 >= 30 * world.now / SECOND, "{} s", world.now / SECOND);
}

#[test]
fn a_clean_link_carries_each_frame_once() {
    let mut world = World::running(Setup::default());
    world.write(|number, rng| compilation(number, 50_000, rng));
    for _ in 0..600 {
        world.write(sample);
        world.run_for(SECOND);
    }
    world.drain();
    assert_eq!(world.collector().unwrap().counts().repeated, 0);
    assert!(world.down.bytes < world.up.bytes);
}

#[test]
fn a_spool_sealed_with_an_old_key_drains_while_the_collector_has_both() {
    let keys = |lines: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let line = |byte| format!("fleet {}\n", format!("{byte:02x}").repeat(32));
        std::fs::write(&file, lines.iter().map(line).collect::<String>()).unwrap();
        Some(Keys::load(file.path()).unwrap())
    };
    let mut setup = Setup::default();
    (setup.encode.keys, setup.collector.keys) = (keys(&[1]), keys(&[2, 1]));
    let mut world = World::running(setup);
    world.cut_link(MINUTE);
    (0..100).for_each(|_| world.write(sample));
    world.stop_agent();
    world.setup.encode.keys = keys(&[2]);
    world.start_agent(0);
    (0..100).for_each(|_| world.write(sample));
    world.drain();
    assert_eq!(Audit::of(&world).stored.len(), 200);
}

#[test]
fn old_frames_that_the_collector_refuses_hold_up_no_newer_ones() {
    let mut setup = Setup::default();
    setup.collector.keys = Some(FleetKey::from_bytes([7; 32]).into());
    let mut world = World::running(setup);
    (0..100).for_each(|_| world.write(sample));
    world.stop_agent();
    world.setup.encode.keys = world.setup.collector.keys.clone();
    world.start_agent(0);
    world.cut_link(5 * MINUTE);
    for _ in 0..3600 {
        world.write(sample);
        world.run_for(SECOND);
    }
    world.run_for(MINUTE);
    assert!(world.warnings.iter().any(|warning| warning.contains("key")), "{:?}", world.warnings);
    world.drain();
    let audit = Audit::of(&world);
    assert_eq!(audit.missing, (0..100).collect::<Vec<_>>());
    assert_eq!(audit.reported(Cause::Rejected), 100);

    let (name, _) = &world.spool().list().unwrap()[0];
    let capture = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&capture, world.spool().read(name, 0, usize::MAX).unwrap()).unwrap();
    let kept = Source::open(&capture.path().to_owned().into(), &SourceOptions::default()).unwrap();
    let kept = kept.filter(|record| matches!(record, Ok(Record { body: Body::Sample(_), .. })));
    assert_eq!(kept.count(), 100, "in {name}");
}

#[test]
fn an_alert_deep_in_a_backlog_goes_first_also_after_a_restart() {
    let mut world = World::running(slow());
    world.cut_link(2 * HOUR);
    world.sample_for(3600);
    world.write(|number, _| event(number, Kind::AlertRaised, 20));
    world.sample_for(3600);
    world.stop_agent();
    world.start_agent(0);
    world.drain();
    assert_eq!(Audit::of(&world).stored[0], 3600);
}

#[test]
fn records_after_a_step_of_the_clock_have_true_times() {
    let mut world = World::running(Setup::default());
    world.sample_for(25);
    // To a monotonic clock that stands still, an hour's suspend is a step of the wall clock.
    let agent = world.agent().unwrap();
    agent
        .uplink
        .set_anchor(agent.node, Anchor { unix_at_zero: GENESIS + HOUR, clock: Clock::Synced });
    world.sample_for(25);
    world.drain();
    world.stop_host();
    let records = Reader::open(world.store().mount(), None).unwrap().map(Result::unwrap);
    let mut times: Vec<_> = records.map(|record| record.time.0 - GENESIS).collect();
    times.sort_unstable();
    let expected = (0..50).map(|second| second * SECOND + if second < 25 { 0 } else { HOUR });
    assert_eq!(times, expected.collect::<Vec<_>>());
}

#[test]
fn a_queue_that_drops_one_nodes_compile_log_starts_a_segment_for_that_node() {
    let mut uplink = Uplink::<SimDisk>::new(&["capture.ew".parse().unwrap()]);
    let mut options = Setup::default().encode;
    options.tagged = true;
    let [quiet, busy] =
        ["quiet", "busy"].map(|name| uplink.add_node(name, &options, None, UnixMillis(0)).unwrap());
    let (rng, now) = (&mut fastrand::Rng::with_seed(0), Millis(10_000));
    uplink.write(quiet, Millis(0), Millis(0), &compilation(0, 10, rng));
    uplink.handle_timeout(now);
    while uplink.take_dropped(0) == 0 {
        uplink.write(busy, now, now, &compilation(1, 20_000, rng));
    }
    uplink.write(quiet, now, now, &compilation(2, 10, rng));
    uplink.close(now);

    let mut receiver = Receiver::new(Default::default());
    while let Transmit::Frame(frame) = uplink.poll_transmit(0, now) {
        receiver.handle_frame(&frame, Now::default());
    }
    receiver.finish(Now::default());
    let is_later_entry = |event| matches!(event, ReadEvent::Record(Record { body: body @ Body::Compilation(_), .. }) if number(&body) == 2);
    assert!(std::iter::from_fn(|| receiver.pop_event()).any(is_later_entry));
}
