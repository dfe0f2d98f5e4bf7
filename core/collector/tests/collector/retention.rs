//! The age limit under a wall clock that is wrong, and is then stepped.

use std::time::Duration;

use emberwire_collector::collector::Options;

use crate::rig::{Node, Rig, START, options, up_to};

const HOUR: u32 = 3_600_000;
const DAY: i64 = 24 * HOUR as i64;
/// What wrong clocks read when the true time is `START`.
const WRONG_CLOCKS: [i64; 3] = [0, START - 3 * DAY, START + 400 * DAY];

fn one_day() -> Options {
    let mut options = options(None);
    (options.max_age, options.segment_age) =
        (Some(Duration::from_secs(86_400)), Duration::from_secs(1));
    options
}

/// Stores this many samples, each in a segment of its own.
fn store(rig: &mut Rig, node: &mut Node, count: usize) {
    (0..count).for_each(|_| _ = rig.deliver(&node.samples(1)));
}

fn wait_hours(rig: &mut Rig, hours: u32) {
    (0..hours).for_each(|_| _ = rig.wait(HOUR));
}

fn restarted(rig: &Rig, wall: i64) -> Rig {
    Rig::on(rig.disk.after_power_cut(), one_day(), wall)
}

#[test]
fn a_step_of_the_clock_neither_ages_data_nor_keeps_it_for_ever() {
    for wrong in WRONG_CLOCKS {
        for (restart_before, restart_after) in
            [(false, false), (true, false), (false, true), (true, true)]
        {
            let (mut rig, mut node) =
                (Rig::on(Default::default(), one_day(), wrong), Node::new("box", None));
            store(&mut rig, &mut node, 5);
            if restart_before {
                rig = restarted(&rig, rig.now.wall.0 + 1000);
            }
            store(&mut rig, &mut node, 5);
            rig.now.wall.0 += START - wrong;
            rig.wait(1000);
            if restart_after {
                rig = restarted(&rig, rig.now.wall.0 + 1000);
            }
            wait_hours(&mut rig, 23);
            assert_eq!(
                rig.disk.samples(None),
                up_to(10),
                "{wrong} {restart_before} {restart_after}"
            );
            wait_hours(&mut rig, 2);
            assert_eq!(rig.disk.samples(None), [0; 0], "{wrong} {restart_before} {restart_after}");
        }
    }
}

#[test]
fn a_run_whose_clock_is_never_set_right_does_not_make_its_data_old() {
    for wrong in [0, START - 3 * DAY] {
        let (mut rig, mut node) = (Rig::new(one_day()), Node::new("box", None));
        store(&mut rig, &mut node, 2);
        for _ in 0..2 {
            rig = restarted(&rig, wrong);
            store(&mut rig, &mut node, 2);
        }
        let mut rig = restarted(&rig, START + 60_000);
        wait_hours(&mut rig, 23);
        assert_eq!(rig.disk.samples(None), up_to(6), "{wrong}");
    }
}

#[test]
fn the_time_without_a_collector_counts_once_the_clock_is_credible() {
    for boots_at in [START + 2 * DAY, 0] {
        let (mut rig, mut node) = (Rig::new(one_day()), Node::new("box", None));
        store(&mut rig, &mut node, 3);
        let mut rig = restarted(&rig, boots_at);
        store(&mut rig, &mut node, 2);
        rig.now.wall.0 += START + 2 * DAY - boots_at;
        wait_hours(&mut rig, 1);
        assert_eq!(rig.disk.samples(None), [3, 4], "{boots_at}");
    }
}

#[test]
fn without_an_index_only_credible_times_in_names_make_a_segment_old() {
    for wrong in [0, START - 3 * DAY] {
        let (mut rig, mut node) = (Rig::new(one_day()), Node::new("box", None));
        store(&mut rig, &mut node, 2);
        let mut rig = restarted(&rig, wrong);
        store(&mut rig, &mut node, 3);
        rig.disk.files().all.remove("index");
        assert_eq!(restarted(&rig, START + 60_000).disk.samples(None), up_to(5), "{wrong}");
        // Only the first segment has a successor whose name is credible.
        assert_eq!(restarted(&rig, START + 2 * DAY).disk.samples(None), [1, 2, 3, 4], "{wrong}");
    }
}

#[test]
fn a_step_of_the_clock_ends_no_session_and_keeps_none_open() {
    for wrong in WRONG_CLOCKS {
        let (mut rig, mut node) =
            (Rig::on(Default::default(), one_day(), wrong), Node::new("box", None));
        store(&mut rig, &mut node, 2);
        let mut stepped_while_down = restarted(&rig, START);
        rig.now.wall.0 = START;
        for rig in [&mut rig, &mut stepped_while_down] {
            wait_hours(rig, 23);
            assert_eq!(rig.collector.counts().nodes, 1, "{wrong}");
            wait_hours(rig, 2);
            assert_eq!(rig.collector.counts().nodes, 0, "{wrong}");
        }
    }
}
