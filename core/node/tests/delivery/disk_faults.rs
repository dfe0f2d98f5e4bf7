//! A box's disk that fails, fills up or is slow, and files that vanish from it.

use emberwire_host::Disk;
use emberwire_schema::pb::v1::{event::Kind, loss::Cause};

use crate::audit::Audit;
use crate::disk::Faults;
use crate::setup::{HOUR, MINUTE, SECOND, Setup};
use crate::spool::left_with_backlog;
use crate::workload::{event, sample};
use crate::world::World;

#[test]
fn a_read_that_fails_is_tried_again_and_costs_nothing() {
    for reads in [100, 50] {
        let (mut world, files) = left_with_backlog();
        world.start_agent(0);
        world.set_spool_faults(Faults { reads, ..Faults::default() });
        world.write(|number, _| event(number, Kind::AlertRaised, 20));
        world.sample_for(1800);
        if reads == 100 {
            assert!(
                world.spool().names(".spool").starts_with(&files) && world.has_said("tried again")
            );
            assert!(world.collector().unwrap().counts().stored > 300, "live data goes on");
        }
        world.set_spool_faults(Faults::default());
        world.drain();
        let audit = Audit::of(&world);
        assert_eq!((audit.missing, audit.losses), (Vec::new(), Vec::new()));
    }
}

#[test]
fn a_spool_that_cannot_be_read_at_the_start_is_left_alone() {
    let (mut world, _) = left_with_backlog();
    let before = world.spool().list().unwrap();
    world.set_spool_faults(Faults { reads: 100, ..Faults::default() });
    world.start_agent(0);
    assert!(world.agent().is_none() && world.spool().list().unwrap() == before);
}

#[test]
fn files_on_bad_sectors_are_given_up_in_the_end_and_counted() {
    let (mut world, _) = left_with_backlog();
    world.start_agent(0);
    world.set_spool_faults(Faults { reads: 100, has_bad_sectors: true, ..Faults::default() });
    world.run_for(2 * HOUR);
    world.drain();
    let audit = Audit::of(&world);
    assert!(audit.missing.len() > 3500 && audit.reported(Cause::Damaged) > 0);
    assert_eq!(audit.certainly_lost(), audit.missing.len());
}

#[test]
fn a_file_that_is_emptied_removed_or_cut_short_is_reported() {
    type Harm = fn(&World, &str);
    let empty: Harm = |world, file| world.spool().edit(file, Vec::clear);
    let remove: Harm = |world, file| world.spool().mount().remove(file).unwrap();
    // The cut is at the end of a line, so nothing in the file itself shows it.
    let cut: Harm = |world, file| {
        world.spool().edit(file, |bytes| {
            bytes.truncate(
                bytes[..bytes.len() / 2].iter().rposition(|&byte| byte == 0).unwrap() + 1,
            );
        });
    };
    let count = left_with_backlog().1.len();
    for (harm, victims) in [empty, remove, cut]
        .into_iter()
        .flat_map(|it| [0..1, 1..2, count - 1..count, 0..count].map(|at| (it, at)))
    {
        let (mut world, files) = left_with_backlog();
        files[victims.clone()].iter().for_each(|file| harm(&world, file));
        world.start_agent(0);
        world.drain();
        let audit = Audit::of(&world);
        assert!(
            audit.losses.iter().any(|loss| loss.cause() == Cause::Damaged)
                && !audit.stats.is_clean()
        );
        assert!(!audit.missing.is_empty());
        assert_eq!(audit.certainly_lost(), audit.missing.len(), "{victims:?}: {:?}", audit.losses);
    }
}

#[test]
fn an_emptied_file_is_reported_even_without_an_index() {
    let (mut world, files) = left_with_backlog();
    files.iter().for_each(|file| world.spool().edit(file, Vec::clear));
    world.spool().mount().remove("index").unwrap();
    world.start_agent(0);
    world.drain();
    let audit = Audit::of(&world);
    assert!(
        audit.losses.iter().any(|loss| loss.cause() == Cause::Damaged) && !audit.stats.is_clean()
    );
}

#[test]
fn a_run_on_a_full_disk_is_reported_by_the_next_also_if_it_was_killed() {
    for (is_killed, stays_full) in [(false, false), (false, true), (true, false)] {
        let mut world = World::running(Setup::default());
        world.drain();
        world.spool().set_full(true);
        world.cut_link(2100 * SECOND);
        world.start_agent(0);
        world.sample_for(2000);
        world.run_for(100 * SECOND - 1);
        if is_killed {
            world.spool().kill(true)
        } else {
            world.stop_agent()
        }
        world.run_for(SECOND);
        world.spool().set_full(stays_full);
        world.start_agent(0);
        world.drain();
        let audit = Audit::of(&world);
        assert!(audit.missing.len() > 1900 && !audit.stats.is_clean());
        assert!(
            audit.losses.iter().any(|it| it.records == 2000 && it.detail.starts_with("at most")),
            "{:?}",
            audit.losses
        );
        assert_eq!(
            world.spool().list().unwrap().iter().filter(|(it, _)| it.starts_with("lost-")).count(),
            0
        );
    }
}

#[test]
fn frames_that_a_full_disk_refuses_are_sent_again_from_memory() {
    let mut world = World::running(Setup::default());
    world.spool().set_full(true);
    world.cut_link(10 * MINUTE);
    world.sample_for(900);
    world.drain();
    world.spool().set_full(false);
    world.start_agent(0);
    world.drain();
    let audit = Audit::of(&world);
    assert_eq!((audit.missing, audit.losses), (Vec::new(), Vec::new()));
}

#[test]
fn what_a_failed_sync_has_dropped_is_written_again() {
    let mut world = World::running(Setup::default());
    world.cut_link(10 * MINUTE);
    world.sample_for(60);
    world.spool().set_faults(Faults { syncs: 100, ..Faults::default() });
    world.sample_for(60);
    world.spool().set_faults(Faults::default());
    world.sample_for(60);
    world.run_for(MINUTE);
    world.spool().kill(true);
    world.run_for(0);
    world.start_agent(0);
    world.drain();
    assert_eq!(Audit::of(&world).missing, [0; 0]);
    assert!(world.has_said("cannot write to the spool") && world.has_said("can be written again"));
}

#[test]
fn a_slow_disk_holds_up_no_alert() {
    let mut setup = Setup { disk_delay: Some(20 * SECOND), ..Setup::default() };
    (setup.spool.sync_every, setup.collector.records) = (0, true);
    let mut world = World::running(setup);
    for _ in 0..10 {
        world.sample_for(7);
        world.write(|number, _| event(number, Kind::AlertRaised, 20));
        world.run_for(1);
        assert!(world.written.last().unwrap().arrived.is_some());
    }
    world.write(sample);
    world.drain();
    assert_eq!(Audit::of(&world).missing, [0; 0]);
}

/// A source writes its records with the number of the next one, and resumes from what it finds.
#[test]
fn a_source_that_resumes_from_its_checkpoint_neither_skips_nor_repeats_a_record() {
    for seed in 0..60 {
        let disk_delay = [None, Some(300)][seed as usize % 2];
        let mut world = World::new(seed, Setup { disk_delay, ..Setup::default() });
        world.start_host();
        world.cut_link(seed as i64 % 3 * MINUTE);
        let mut next = 0;
        while next < 100 {
            if world.agent().is_none() {
                world.start_agent(0);
                let agent = world.agent().unwrap();
                next = agent
                    .uplink
                    .checkpoint(agent.node)
                    .first()
                    .map_or(0, |&next| usize::from(next));
                // The audit finds it if one of these was stored, and so is stored twice.
                world.written.truncate(next);
                let writes = world.rng.u32(..60);
                world.spool().kill_after(writes, seed % 5 > 0);
            }
            next += 1;
            world.write_with(
                |number, _| event(number, Kind::Notice, 10),
                |agent, now, body| {
                    let node = agent.node;
                    agent
                        .uplink
                        .commit(node, now, vec![next as u8], |it| it.write(node, now, now, body));
                },
            );
            world.run_for(SECOND);
            next -= usize::from(world.agent().is_none());
        }
        world.spool().defuse();
        world.drain();
        let audit = Audit::of_store(&world, world.store(), false);
        assert_eq!((audit.stored.len(), audit.certainly_lost()), (100, 0), "seed {seed}");
    }
}
