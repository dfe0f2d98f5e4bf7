//! The spool when it is full, damaged, or not what it should be.

use emberwire_host::{Disk, Error};
use emberwire_node::uplink::Uplink;
use emberwire_schema::UnixMillis;
use emberwire_schema::pb::v1::loss::Cause;

use crate::audit::Audit;
use crate::setup::{HOUR, MINUTE, NODE, SECOND, Setup};
use crate::workload::{any, compilation, sample};
use crate::world::World;

fn capped(limit: u64) -> World {
    let mut setup = Setup::default();
    setup.spool.limit = limit;
    World::running(setup)
}

#[track_caller]
fn assert_counted(world: &World, audit: &Audit) {
    assert!(world.has_said("the spool is full"));
    assert_eq!(audit.reported(Cause::SpoolFull), audit.missing.len(), "{:?}", audit.losses);
    assert_eq!(audit.possibly_lost(), audit.missing.len(), "{:?}", audit.losses);
}

/// An agent that has stopped with an hour of samples in several files.
pub fn left_with_backlog() -> (World, Vec<String>) {
    let mut world = capped(256 << 10);
    world.cut_link(HOUR);
    world.sample_for(3600);
    world.stop_agent();
    let names = world.spool().list().unwrap().into_iter().map(|(name, _)| name);
    let files: Vec<_> = names.filter(|name| name.ends_with(".spool")).collect();
    assert!(files.len() >= 3, "{files:?}");
    (world, files)
}

#[test]
fn a_full_spool_drops_the_oldest_records_and_says_how_many() {
    let mut world = capped(32 << 10);
    world.cut_link(3 * HOUR);
    for _ in 0..3 * 60 {
        world.sample_for(60);
        // A file that is evicted stays until the record of its loss is synced.
        assert!(world.spool().size() <= 36 << 10, "{} bytes", world.spool().size());
    }
    world.drain();
    let audit = Audit::of(&world);
    assert!(audit.missing.len() > 5000 && audit.stored.len() > 500, "{}", audit.stored.len());
    // Each of two devices fills a batch of its own.
    assert!(audit.missing.last().unwrap() < &(audit.missing.len() + 20));
    assert_counted(&world, &audit);
}

#[test]
fn what_is_evicted_on_its_way_to_the_collector_is_not_counted_as_lost() {
    let mut world = capped(16 << 10);
    world.cut_link(20 * SECOND);
    for _ in 0..60_000 {
        world.write(sample);
        world.run_for(1);
    }
    world.drain();
    let audit = Audit::of(&world);
    assert!(audit.missing.len() > 5000);
    assert_eq!(audit.certainly_lost(), audit.missing.len(), "{:?}", audit.losses);
}

#[test]
fn a_compile_segment_is_evicted_whole_and_later_entries_arrive() {
    let mut world = capped(128 << 10);
    world.cut_link(HOUR);
    for _ in 0..200 {
        world.write(|number, rng| compilation(number, 500, rng));
        world.run_for(15 * SECOND);
    }
    world.drain();
    let audit = Audit::of(&world);
    assert!(!audit.missing.is_empty() && audit.stored.contains(&199));
    assert_eq!(audit.missing, (0..audit.missing.len()).collect::<Vec<_>>());
    assert_counted(&world, &audit);
}

#[test]
fn an_overflowing_spool_counts_every_record_across_restarts() {
    for seed in 0..20 {
        let mut world = capped(16 << 10);
        world.rng.seed(seed);
        world.cut_link(HOUR);
        for _ in 0..10 {
            for _ in 0..300 {
                world.write(any);
                world.run_for(SECOND);
            }
            world.stop_agent();
            world.start_agent(0);
        }
        world.drain();
        let audit = Audit::of(&world);
        assert!(audit.missing.len() > 1000);
        assert_counted(&world, &audit);
    }
}

#[test]
fn a_full_spool_and_a_restart_count_only_what_the_collector_lacks() {
    for (is_killed, arrives) in [(false, false), (true, false), (false, true), (true, true)] {
        let mut world = capped(32 << 10);
        world.sample_for(95);
        // The last frames before an outage arrive, and their acknowledgements do not.
        world.down.down_until = world.now + 2 * HOUR + MINUTE;
        world.sample_for(20);
        world.up.down_until = if arrives { 0 } else { world.down.down_until };
        world.sample_for(7200);
        world.run_for(30 * SECOND);
        if is_killed {
            world.spool().kill(true)
        } else {
            world.stop_agent()
        }
        world.run_for(0);
        world.start_agent(0);
        world.drain();
        let audit = Audit::of(&world);
        assert_eq!(audit.missing.is_empty(), arrives);
        assert_counted(&world, &audit);
    }
}

#[test]
fn damage_is_skipped_and_reported_and_the_agent_starts() {
    let (mut world, files) = left_with_backlog();
    world.spool().edit(&files[1], |bytes| bytes[5000..5300].fill(0xA5));
    world.start_agent(0);
    world.run_for(MINUTE);
    world.drain();
    let audit = Audit::of(&world);
    assert!((1..=80).contains(&audit.missing.len()), "{:?}", audit.missing);
    assert!(audit.losses.iter().any(|loss| loss.cause() == Cause::Damaged));
    assert_eq!(audit.reported(Cause::Link), audit.missing.len());
}

#[test]
fn any_one_damaged_byte_costs_no_more_than_its_frame() {
    let (world, files) = left_with_backlog();
    let size = world.spool().read(&files[1], 0, usize::MAX).unwrap().len();
    for at in (0..300).step_by(7).chain((300..size).step_by(499)) {
        let (mut world, files) = left_with_backlog();
        world
            .spool()
            .edit(&files[1], |bytes| *bytes.iter_mut().take(at + 1).last().unwrap() ^= 0x55);
        world.start_agent(0);
        world.drain();
        let audit = Audit::of(&world);
        // A damaged delimiter joins two frames.
        assert!(audit.missing.len() <= 12, "byte {at} costs {:?}", audit.missing);
    }
}

#[test]
fn a_spool_without_its_state_file_loses_nothing() {
    let (mut world, _) = left_with_backlog();
    world.spool().edit("state", |bytes| bytes.fill(0xFF));
    world.start_agent(0);
    world.sample_for(30);
    world.drain();
    assert_eq!(Audit::of(&world).missing, [0; 0]);
}

#[test]
fn a_wiped_box_starts_a_generation_of_its_own() {
    let mut world = World::running(Setup::default());
    world.sample_for(30);
    world.drain();
    world.spool().mount().remove("state").unwrap();
    world.start_agent(0);
    world.sample_for(30);
    world.drain();
    assert_eq!(Audit::of(&world).stored.len(), 60);
}

#[test]
fn a_spool_with_frames_of_another_node_is_refused_and_left_alone() {
    let (world, _) = left_with_backlog();
    let (before, Setup { links, encode, spool, .. }) =
        (world.spool().list().unwrap(), &world.setup);
    let spool = Some((world.spool().mount(), *spool));
    let refusal = Uplink::new(links).add_node("other", encode, spool, UnixMillis(0)).unwrap_err();
    assert!(matches!(&refusal, Error::Spool(why) if why.contains("box-7")), "{refusal}");
    assert_eq!(world.spool().list().unwrap(), before);
}

#[test]
fn a_spool_of_a_newer_version_is_refused_by_name_and_left_alone() {
    let (world, _) = left_with_backlog();
    world.spool().edit("state", |bytes| {
        let mut line = b"\0ewspool\x02 and whatever that version has".to_vec();
        line.extend(crc::Crc::<u32>::new(&crc::CRC_32_ISCSI).checksum(&line).to_le_bytes());
        bytes.clear();
        emberwire_host::append_frame(bytes, &line);
    });
    let (before, Setup { links, encode, spool, .. }) =
        (world.spool().list().unwrap(), &world.setup);
    let spool = Some((world.spool().mount(), *spool));
    let refusal = Uplink::new(links).add_node(NODE, encode, spool, UnixMillis(0)).unwrap_err();
    assert!(refusal.to_string().contains("format version 2"), "{refusal}");
    assert_eq!(world.spool().list().unwrap(), before);
}

#[test]
fn a_full_disk_on_the_box_stops_no_live_data() {
    let mut world = World::running(Setup::default());
    world.sample_for(100);
    world.spool().set_full(true);
    world.sample_for(100);
    world.spool().set_full(false);
    world.sample_for(100);
    world.drain();
    assert_eq!(Audit::of(&world).missing, [0; 0]);
    assert!(world.warnings.iter().any(|warning| warning.contains("write to the spool")));
}

#[test]
fn a_box_whose_disk_is_full_still_starts() {
    let (mut world, _) = left_with_backlog();
    world.spool().set_full(true);
    world.start_agent(0);
    world.sample_for(100);
    world.spool().set_full(false);
    world.sample_for(100);
    world.drain();
    let audit = Audit::of(&world);
    assert!(audit.stored.contains(&3650) && audit.stored.contains(&3799));
    assert!(audit.reported(Cause::SpoolFull) >= audit.missing.len());
}

#[test]
fn a_box_whose_disk_is_full_at_its_first_start_sends_its_live_data() {
    let mut world = World::new(0, Setup::default());
    world.start_host();
    world.spool().set_full(true);
    for _ in 0..2 {
        world.start_agent(0);
        world.sample_for(100);
        world.drain();
    }
    assert_eq!(Audit::of(&world).stored.len(), 200);
}

#[test]
fn a_frame_that_a_full_store_has_torn_is_no_damage() {
    let mut world = World::running(Setup::default());
    for is_full in [false, true, false] {
        world.store().set_full(is_full);
        world.sample_for(100);
    }
    world.drain();
    let audit = Audit::of(&world);
    assert!(audit.missing.is_empty() && audit.stats.is_clean(), "{:?}", audit.stats);
}

#[test]
fn syncs_are_batched() {
    let mut setup = Setup::default();
    setup.encode.batch = 1;
    let mut world = World::running(setup);
    world.sample_for(600);
    let while_up = world.spool().syncs();
    world.cut_link(10 * MINUTE);
    world.sample_for(600);
    let while_down = world.spool().syncs() - while_up;
    assert!(while_up <= 60 && (50..=61).contains(&while_down), "{while_up}, {while_down}");
}
