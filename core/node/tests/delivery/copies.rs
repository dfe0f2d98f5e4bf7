//! Spools and stores that are cloned, restored or swapped, and spools with several collectors.

use emberwire_core::FleetKey;
use emberwire_node::uplink::Release;

use crate::audit::Audit;
use crate::disk::SimDisk;
use crate::edge::Edge;
use crate::setup::{GENESIS, HOUR, MINUTE, SECOND, Setup};
use crate::workload::{compilation, sample};
use crate::world::World;

fn sealed() -> Setup {
    let mut setup = Setup::default();
    setup.encode.keys = Some(FleetKey::from_bytes([7; 32]).into());
    setup.collector.keys = setup.encode.keys.clone();
    setup
}

/// A world whose box has run and stopped, with or without a backlog, and an image of its disk.
fn imaged(has_backlog: bool) -> (World, SimDisk) {
    let mut world = World::running(sealed());
    world.sample_for(30);
    if has_backlog {
        world.cut_link(30 * SECOND);
        world.sample_for(30);
        world.stop_agent();
    } else {
        world.drain();
    }
    let image = world.spool().image();
    (world, image)
}

#[test]
fn one_image_on_two_boxes_is_stored_whole_and_kept_apart() {
    for (has_backlog, later) in [(false, 0), (true, 0), (false, 5 * MINUTE), (true, 5 * MINUTE)] {
        let (mut world, image) = imaged(has_backlog);
        world.edges.push(Edge::new(image));
        world.start_agent(0);
        world.sample_for(later / SECOND);
        world.edge = 1;
        world.start_agent(0);
        for turn in 0..1000 {
            world.edge = turn / 2 % 2;
            world.write(sample);
            world.run_for(250);
        }
        for edge in [0, 1] {
            world.edge = edge;
            world.drain();
        }
        let audit = Audit::of_store(&world, world.store(), true);
        assert_eq!((&audit.missing[..], &audit.losses[..]), (&[][..], &[][..]));
        let names: Vec<_> = audit.names.iter().map(|(_, name)| name.as_str()).collect();
        assert_eq!(names, ["box-7", "box-7", "box-7#2"]);
        assert!(world.has_said("box-7#2"), "{:?}", world.warnings);
    }
}

#[test]
fn clones_that_restart_during_an_outage_each_deliver_their_own_backlog() {
    let (mut world, image) = imaged(true);
    world.edges.push(Edge::new(image));
    world.cut_link(10 * MINUTE);
    for edge in [0, 1, 0, 1] {
        world.edge = edge;
        // Without a clock, both boxes count their boots alike.
        world.start_agent(-GENESIS);
        world.sample_for(60 + 30 * edge as i64);
        world.stop_agent();
    }
    for edge in [1, 0] {
        world.edge = edge;
        world.start_agent(-GENESIS);
        world.drain();
    }
    assert_eq!(Audit::of_store(&world, world.store(), false).missing, [0; 0]);
}

#[test]
fn a_spool_that_is_restored_from_a_backup_loses_nothing_whatever_its_clock() {
    for (has_backlog, skew) in [(false, 0), (true, 0), (false, -GENESIS), (true, -GENESIS)] {
        let (mut world, backup) = imaged(has_backlog);
        for _ in 0..3 {
            world.start_agent(skew);
            world.sample_for(100);
            world.drain();
        }
        world.edges[0].spool = backup;
        // The collector sees the same address as before, as it does on a serial line.
        world.edges[0].port -= 1;
        world.start_agent(skew);
        world.sample_for(100);
        world.drain();
        assert_eq!(Audit::of_store(&world, world.store(), false).missing, [0; 0]);
    }
}

fn compile_for(world: &mut World, entries: usize) {
    for _ in 0..entries {
        world.write(|number, rng| compilation(number, 50, rng));
        world.sample_for(15);
    }
}

#[test]
fn a_collector_on_an_empty_or_restored_store_can_read_all_that_it_acknowledges() {
    for (is_restored, has_outage) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut world = World::running(sealed());
        compile_for(&mut world, 5);
        let backup = world.store().image();
        compile_for(&mut world, 5);
        world.run_for(15 * SECOND);
        world.stop_host();
        let first = world.written.len();
        if has_outage {
            compile_for(&mut world, 5);
            world.stop_agent();
            world.start_agent(0);
        }
        world.hosts[0].store = if is_restored { backup } else { SimDisk::new(world.rng.fork()) };
        world.start_host();
        compile_for(&mut world, 20);
        world.drain();
        let missing = Audit::of(&world).missing;
        assert!(missing.iter().all(|&number| number < first), "{missing:?} from {first}");
    }
}

#[test]
fn a_compile_segment_leaves_the_spool_within_an_hour() {
    let mut setup = Setup::default();
    (setup.spool.limit, setup.encode.batch) = (1 << 20, 1);
    let mut world = World::running(setup);
    compile_for(&mut world, 1);
    world.sample_for(HOUR / SECOND - 60);
    world.run_for(2 * SECOND);
    assert!(world.spool().names(".spool").len() > 1 && world.uplink().is_acknowledged());
    world.sample_for(120);
    assert_eq!(world.spool().names(".spool").len(), 1);
}

/// Two collectors, of which the second starts after `late` seconds. Returns what each is missing.
fn with_two_collectors(release: Release, late: i64, restarts: bool) -> [Vec<usize>; 2] {
    let mut setup = Setup { collectors: 2, ..sealed() };
    setup.links.push("udp://other:7355".parse().unwrap());
    setup.spool.release = release;
    let mut world = World::running(setup);
    compile_for(&mut world, late as usize / 15);
    if restarts {
        world.stop_agent();
        world.start_agent(0);
    }
    world.host = 1;
    world.start_host();
    compile_for(&mut world, 10);
    world.run_for(MINUTE);
    world.drain();
    world.run_for(5 * SECOND);
    [0, 1].map(|host| Audit::of_store(&world, &world.hosts[host].store, true).missing)
}

#[test]
fn by_default_the_first_collector_that_acknowledges_a_frame_releases_it() {
    assert_eq!(with_two_collectors(Release::Any, 0, false), [[0; 0], [0; 0]]);
    let [first, second] = with_two_collectors(Release::Any, 600, true);
    assert_eq!((first, second), (Vec::new(), (0..640).collect()));
}

#[test]
fn each_collector_gets_all_if_the_spool_is_told_so() {
    for (late, restarts) in [(15, false), (600, false), (600, true)] {
        assert_eq!(with_two_collectors(Release::All, late, restarts), [[0; 0], [0; 0]]);
    }
}

#[test]
fn a_collector_that_stays_away_too_long_learns_what_it_alone_has_missed() {
    for absent in [0, 1] {
        let mut setup = Setup { collectors: 2, ..sealed() };
        setup.links.push("udp://other:7355".parse().unwrap());
        (setup.spool.release, setup.spool.limit, setup.encode.batch) = (Release::All, 16 << 10, 1);
        let mut world = World::new(0, setup);
        world.host = 1 - absent;
        world.start_host();
        for seconds in [20, 20, 20, 900, 20, 20] {
            world.start_agent(0);
            world.sample_for(seconds);
            world.stop_agent();
        }
        world.host = absent;
        world.start_host();
        world.start_agent(0);
        world.run_for(MINUTE);
        world.drain();
        world.run_for(5 * SECOND);
        let [late, present] = [absent, 1 - absent]
            .map(|host| Audit::of_store(&world, &world.hosts[host].store, true));
        assert!(present.missing.is_empty() && present.stats.is_clean(), "{:?}", present.losses);
        assert!(late.missing.len() > 900 && late.missing[0] == 0);
        assert_eq!(late.certainly_lost(), late.missing.len(), "{:?}", late.losses);
        assert!(late.losses.iter().any(|loss| loss.detail.ends_with("the spool was full")));
    }
}

#[test]
fn a_backlog_goes_over_the_second_link_only_while_the_first_is_silent() {
    for is_first_up in [true, false] {
        let mut setup = Setup { collectors: 2, ..Setup::default() };
        setup.links.push("udp://other:7355".parse().unwrap());
        let mut world = World::new(0, setup);
        world.start_agent(0);
        world.sample_for(600);
        world.stop_agent();
        for host in usize::from(!is_first_up)..2 {
            world.host = host;
            world.start_host();
        }
        world.start_agent(0);
        world.run_for(MINUTE);
        world.drain();
        let stored = Audit::of(&world).stored.len();
        assert_eq!(stored, if is_first_up { 0 } else { 600 });
    }
}
