//! What an acknowledgement may and may not make a sender do.

use emberwire_core::FleetKey;
use emberwire_core::delivery::Extensions;
use emberwire_netsim::Weather;
use emberwire_schema::pb::v1::event::Kind;

use crate::audit::Audit;
use crate::setup::{HOUR, MINUTE, SECOND, Setup};
use crate::workload::{event, sample};
use crate::world::World;

#[test]
fn a_genuine_acknowledgement_that_is_repeated_while_frames_are_dropped_does_nothing() {
    let mut setup = Setup::default();
    (setup.spool.limit, setup.encode.keys) =
        (256 << 10, Some(FleetKey::from_bytes([7; 32]).into()));
    setup.collector.keys = setup.encode.keys.clone();
    let mut world = World::running(setup);
    world.cut_link(HOUR);
    world.sample_for(3600);
    world.stop_agent();
    world.start_agent(0);
    while world.last_ack.is_none() {
        world.run_for(1);
    }
    let (to, ack) = world.last_ack.clone().unwrap();
    world.up.down_until = world.now + 30 * MINUTE;
    let before = world.up.datagrams;
    for _ in 0..1800 {
        world.down.send(world.now, to, &ack);
        world.sample_for(1);
    }
    assert!(world.uplink().is_backed_off(0) && world.up.datagrams < before + 2000);
    world.drain();
    assert_eq!((Audit::of(&world).missing, world.spool().names(".ew")), (Vec::new(), Vec::new()));
}

#[test]
fn frames_that_are_too_large_for_the_link_stay_in_the_spool_and_hold_up_no_others() {
    let weather = Weather { largest: Some(200), ..Weather::default() };
    let mut world = World::running(Setup { weather, ..Setup::default() });
    world.write(|number, _| event(number, Kind::Notice, 1000));
    world.sample_for(600);
    assert!(
        world.has_said("may drop large datagrams") && world.up.datagrams < 2000,
        "{}",
        world.up.datagrams
    );
    world.up.weather.largest = None;
    world.drain();
    assert_eq!(Audit::of(&world).missing, [0; 0]);
}

/// An extension of some later release.
const LATER: Extensions = Extensions(1 << 8);

/// Offers a record that needs [`LATER`], and returns whether it was taken.
fn write_extended(world: &mut World, kind: Kind) -> bool {
    let mut is_taken = false;
    world.write_with(
        |number, _| event(number, kind, 20),
        |agent, now, body| {
            is_taken = agent.uplink.write_extended(agent.node, now, now, body, LATER)
        },
    );
    world.written.truncate(world.written.len() - usize::from(!is_taken));
    is_taken
}

fn restart_collector(world: &mut World, offer: Extensions) {
    world.stop_host();
    world.setup.collector.offer = offer;
    world.start_host();
}

#[test]
fn an_extension_is_used_only_while_it_is_offered_and_never_for_an_alert() {
    let mut world = World::running(Setup::default());
    for (offer, is_taken) in [(Extensions::NONE, false), (LATER, true), (Extensions::NONE, false)] {
        restart_collector(&mut world, offer);
        world.sample_for(15);
        assert_eq!(write_extended(&mut world, Kind::Notice), is_taken);
        assert!(!write_extended(&mut world, Kind::AlertRaised));
        world.run_for(2 * SECOND);
    }
}

#[test]
fn a_collector_that_was_rolled_back_releases_no_frame_that_it_cannot_read() {
    for restarts in [false, true] {
        let mut world = World::running(Setup::default());
        restart_collector(&mut world, LATER);
        world.sample_for(15);
        restart_collector(&mut world, Extensions::NONE);
        assert!(write_extended(&mut world, Kind::Notice));
        let extended = world.written.len() - 1;
        if restarts {
            world.stop_agent();
            world.start_agent(0);
        }
        world.sample_for(600);
        world.write(|number, _| event(number, Kind::AlertRaised, 20));
        world.run_for(MINUTE);
        assert!(!world.uplink().is_acknowledged() && world.up.datagrams < 300);
        world.stop_host();
        assert_eq!(Audit::of(&world).missing, [0; 0], "all else goes on");

        // The collector that understands the frame starts on a store that lacks it.
        world.hosts[0].store = crate::disk::SimDisk::new(world.rng.fork());
        restart_collector(&mut world, LATER);
        world.write(sample);
        world.drain();
        assert!(Audit::of(&world).stored.contains(&extended));
    }
}
