//! Random mixes of every fault at once. `SEED=N` runs one alone, and `SEEDS=N` that many.

use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;

use emberwire_core::FleetKey;
use emberwire_host::Disk;
use emberwire_schema::pb::v1::loss::Cause;
use fastrand::Rng;

use crate::audit::Audit;
use crate::net::Weather;
use crate::workload;
use crate::world::{GENESIS, HOUR, MINUTE, SECOND, Setup, World};

#[test]
fn every_spooled_record_is_stored_exactly_once() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("SEED").map_or(0..number("SEEDS").unwrap_or(1000), |one| one..one + 1);
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    let work = || {
        let fails = |&seed: &u64| catch_unwind(|| run(seed)).is_err();
        std::iter::from_fn(next).filter(fails).for_each(|seed| failed.lock().unwrap().push(seed));
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work));
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

fn run(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let mut world = World::new(rng.u64(..), setup(rng));
    for _ in 0..24 {
        if world.agent.is_none() && rng.u8(..4) > 0 {
            world.start_agent(skew(rng));
        }
        if world.host.is_none() && rng.u8(..4) > 0 {
            world.start_host();
        }
        let interval = pick(rng, [10, 200, SECOND, 5 * SECOND, 20 * SECOND]);
        for _ in 0..rng.u32(..80) {
            world.write(workload::any);
            world.run_for(interval);
        }
        strike(&mut world, rng);
    }

    world.spool.defuse();
    world.store.defuse();
    world.store.set_full(false);
    world.run_for(0);
    if world.agent.is_none() {
        world.start_agent(0);
    }
    if world.host.is_none() {
        world.start_host();
    }
    world.drain();

    let audit = Audit::of(&world);
    let lost: Vec<_> = audit.missing.iter().filter(|&&it| !world.written[it].at_risk).collect();
    assert!(lost.is_empty(), "seed {seed} lost {lost:?}, and reports {:?}", audit.losses);
    let (reported, missing) = (audit.reported(Cause::Link), audit.missing.len());
    assert!(reported <= missing, "seed {seed} reports {:?} for {missing} records", audit.losses);
    assert_eq!(world.spool.list().unwrap().len(), 1, "seed {seed} leaves more than its state");
}

fn setup(rng: &mut Rng) -> Setup {
    let mut setup = Setup::default();
    let link = |rate| format!("udp://collector:7355?rate={rate}").parse().unwrap();
    setup.links = (0..pick(rng, [1, 1, 2])).map(|_| link(pick(rng, [960, 1_000_000]))).collect();
    setup.encode.batch = pick(rng, [1, 10, 60]);
    setup.encode.max_delay = Some(pick(rng, [1000, 10_000]));
    setup.encode.frame_size = pick(rng, [128, 256, 1200]);
    setup.encode.parity = pick(rng, [0, 0, 25]);
    setup.encode.keys = rng.bool().then(|| FleetKey::from_bytes([7; 32]).into());
    setup.spool.sync_every = pick(rng, [0, 1000, 10_000]);
    setup.spool.limit = pick(rng, [512 << 10, 64 << 20]);
    setup.collector.keys = setup.encode.keys.clone();
    setup.collector.segment_bytes = pick(rng, [4 << 10, 64 << 20]);
    setup.weather = Weather {
        loss: rng.u8(..=40).min(30),
        repeats: rng.u8(..10),
        stragglers: rng.u8(..10),
        delay: rng.i64(0..600),
        jitter: rng.i64(0..1000),
    };
    setup
}

fn strike(world: &mut World, rng: &mut Rng) {
    let outage = pick(rng, [10 * SECOND, 2 * MINUTE, 10 * MINUTE]);
    match rng.u8(..14) {
        0 => world.stop_agent(),
        1 => world.stop_host(),
        2 if world.agent.is_some() => world.spool.kill(rng.u8(..4) > 0),
        3 => world.store.kill(rng.u8(..4) > 0),
        4 => world.spool.kill_after(rng.u32(..20), rng.u8(..4) > 0),
        5 => world.store.kill_after(rng.u32(..20), rng.u8(..4) > 0),
        6 => world.cut_link(outage),
        7 => world.down.down_until = world.now + outage,
        8 => {
            world.cut_link(HOUR + rng.i64(0..10 * MINUTE));
            for _ in 0..60 {
                world.write(workload::any);
                world.run_for(MINUTE);
            }
        }
        9 | 10 => world.set_clock(skew(rng)),
        11 => world.host_skew = pick(rng, [0, -HOUR, 48 * HOUR]),
        12 => world.store.set_full(rng.bool()),
        _ => world.port += 1,
    }
    world.run_for(0);
}

/// A true clock, one in 1970, or one that is days off.
fn skew(rng: &mut Rng) -> i64 {
    pick(rng, [0, 0, -GENESIS, 100 * HOUR, -100 * HOUR])
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
