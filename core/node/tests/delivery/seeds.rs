//! Random mixes of every fault at once. `SEED=N` runs one alone, and `SEEDS=N` that many from
//! there on.

use std::collections::HashSet;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;

use emberwire_core::{Deframer, FleetKey};
use emberwire_host::{Disk, Now, ReadEvent, Receiver, ReceiverOptions};
use emberwire_netsim::{Bottleneck, Rival, Weather};
use emberwire_schema::pb::v1::{Loss, loss::Cause};
use emberwire_schema::{Body, Record};
use fastrand::Rng;

use crate::audit::Audit;
use crate::disk::{Faults, SimDisk};
use crate::edge::Edge;
use crate::setup::{GENESIS, HOUR, MINUTE, SECOND, Setup};
use crate::workload;
use crate::world::World;

#[test]
fn every_spooled_record_is_stored_once_or_counted_as_lost() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let (first, count) = number("SEED").map_or((0, 600), |seed| (seed, 1));
    let seeds = first..first + number("SEEDS").unwrap_or(count);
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

/// What befalls a world, beside the faults of links, disks, clocks and processes that all have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Plot {
    /// Nothing else, so nothing may be lost.
    Plain,
    /// The spool is tiny or its disk fills up, so records are lost and have to be counted.
    Overflow,
    /// Spools and stores are cloned, restored from backups, and swapped for empty ones.
    Copies,
}

/// The disks that an operator has put on the shelf.
#[derive(Default)]
struct Shelf {
    spool_backup: Option<SimDisk>,
    store_backup: Option<SimDisk>,
    old_stores: Vec<SimDisk>,
}

fn run(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let plot = [Plot::Plain, Plot::Overflow, Plot::Copies][seed as usize % 3];
    let (mut world, mut shelf) = (World::new(rng.u64(..), setup(plot, rng)), Shelf::default());
    for _ in 0..24 {
        world.edge = rng.usize(..world.edges.len());
        if world.agent().is_none() && rng.u8(..4) > 0 {
            world.start_agent(skew(rng));
        }
        if world.collector().is_none() && rng.u8(..4) > 0 {
            world.start_host();
        }
        let interval = pick(rng, [10, 200, SECOND, 5 * SECOND, 20 * SECOND]);
        let is_contested = world.setup.weather.bottleneck.is_some() && interval <= SECOND;
        world.up.rival = (is_contested && rng.bool()).then(Rival::default);
        for _ in 0..rng.u32(..80) {
            world.write(workload::any);
            world.run_for(interval);
        }
        world.up.rival = None;
        strike(&mut world, plot, rng);
        if plot == Plot::Copies && rng.u8(..3) == 0 {
            copy_disks(&mut world, &mut shelf, rng);
        }
        world.run_for(0);
    }
    recover(&mut world);
    check(&world, &shelf, plot, seed);
}

/// Mends every disk, starts what is not running, and lets each spool drain.
fn recover(world: &mut World) {
    world.store().defuse();
    world.store().set_faults(Faults::default());
    for edge in 0..world.edges.len() {
        world.edge = edge;
        world.spool().defuse();
        world.set_spool_faults(Faults::default());
    }
    world.run_for(0);
    if world.collector().is_none() {
        world.start_host();
    }
    for edge in 0..world.edges.len() {
        world.edge = edge;
        if world.agent().is_none() {
            world.start_agent(0);
        }
        world.run_for(MINUTE);
        world.drain();
        let left = world.spool().list().unwrap();
        assert_eq!(left.len(), 1, "the spool keeps more than its state: {left:?}");
    }
}

fn check(world: &World, shelf: &Shelf, plot: Plot, seed: u64) {
    let audit = match plot {
        Plot::Plain => Audit::of(world),
        _ => Audit::of_store(world, world.store(), false),
    };
    let old: Vec<_> = shelf.old_stores.iter().map(|it| Audit::of_store(world, it, false)).collect();
    let shelved: HashSet<_> = old.iter().flat_map(|audit| &audit.stored).copied().collect();
    let is_lost = |number: &&usize| !world.written[**number].at_risk && !shelved.contains(number);
    let lost: Vec<_> = audit.missing.iter().filter(is_lost).collect();
    let (losses, missing) = (&audit.losses, audit.missing.len());
    let told: Vec<_> = losses.iter().map(|it| format!("{} {}", it.records, it.detail)).collect();

    let may_be_lost: usize = (old.iter().chain([&audit]))
        .filter(|audit| plot == Plot::Overflow || has_marks(&audit.losses))
        .map(Audit::possibly_lost)
        .sum();
    assert!(
        lost.len() <= may_be_lost,
        "seed {seed} ({plot:?}) loses {} from {:?} on, and reports {told:?}",
        lost.len(),
        lost[0]
    );
    // A loss record is a record too, and a store that lacks one says so.
    let own =
        losses_made(world).saturating_sub(losses.iter().filter(|it| is_from_sender(it)).count());
    let reported = audit.certainly_lost();
    assert!(
        reported <= missing + own + named_exceptions(world, plot, losses)
            || has_failing_store_kept_frames(world, losses),
        "seed {seed} ({plot:?}) reports {reported} of {missing} + {own}: {told:?}"
    );
}

/// The most records that two exceptions which the manual names can add to the count.
fn named_exceptions(world: &World, plot: Plot, losses: &[Loss]) -> usize {
    match plot {
        Plot::Plain => 0,
        // A power cut may have destroyed their keyframe, so that they could not be acknowledged.
        Plot::Overflow => {
            world.store().frames_behind_holes() * usize::from(world.setup.encode.batch)
        }
        // Each clone of a damaged spool reports the damage.
        Plot::Copies => {
            let is_repeat = |&(at, loss): &(usize, &Loss)| {
                world.edges.len() > 1
                    && loss.cause() == Cause::Damaged
                    && losses[..at].contains(loss)
            };
            losses.iter().enumerate().filter(is_repeat).map(|(_, it)| it.records as usize).sum()
        }
    }
}

/// Whether a third exception may apply: a store that failed may have frames which it
/// never acknowledged, and a power cut may have damaged the same frames in the spool.
fn has_failing_store_kept_frames(world: &World, losses: &[Loss]) -> bool {
    world.has_said("cannot write to the store: Input/output")
        && losses.iter().any(|loss| loss.cause() == Cause::Damaged && loss.records > 0)
}

/// Whether a run has ended on a disk that took no frames.
fn has_marks(losses: &[Loss]) -> bool {
    losses.iter().any(|loss| loss.detail.contains("disk was full or failing"))
}

fn is_from_sender(loss: &Loss) -> bool {
    !matches!(loss.cause(), Cause::Link | Cause::Unclosed)
}

/// How many loss records the agents have made.
fn losses_made(world: &World) -> usize {
    let mut options = ReceiverOptions::default();
    options.keys = world.setup.encode.keys.clone();
    options.decoder.compilations = false;
    let (mut receiver, mut deframer) = (Receiver::new(options), Deframer::new());
    let mut rest = &world.tap[..];
    while !rest.is_empty() {
        rest = deframer.feed(rest, |scan| receiver.handle_scan(scan, Now::default()));
    }
    let is_loss = |event: &ReadEvent| matches!(event, ReadEvent::Record(Record { body: Body::Loss { loss, .. }, .. }) if is_from_sender(loss));
    std::iter::from_fn(|| receiver.pop_event()).filter(is_loss).count()
}

fn setup(plot: Plot, rng: &mut Rng) -> Setup {
    let mut setup = Setup::default();
    let link = |option| format!("udp://collector:7355{option}").parse().unwrap();
    setup.links =
        (0..pick(rng, [1, 1, 2])).map(|_| link(pick(rng, ["?rate=960", "", ""]))).collect();
    setup.links.push("tap.ew".parse().unwrap());
    setup.encode.batch = pick(rng, [1, 10, 60]);
    setup.encode.max_delay = Some(pick(rng, [1000, 10_000]));
    setup.encode.frame_size = pick(rng, [128, 256, 1200]);
    setup.encode.parity = pick(rng, [0, 0, 25]);
    setup.encode.keys = rng.bool().then(|| FleetKey::from_bytes([7; 32]).into());
    setup.spool.sync_every = pick(rng, [0, 1000, 10_000]);
    setup.spool.limit =
        pick(rng, if plot == Plot::Overflow { [16 << 10, 32 << 10] } else { [1 << 20, 64 << 20] });
    setup.disk_delay = pick(rng, [None, Some(5), Some(2000)]);
    setup.collector.keys = setup.encode.keys.clone();
    setup.collector.segment_bytes = pick(rng, [4 << 10, 64 << 20]);
    setup.weather = Weather {
        loss: rng.u8(..=40).min(30),
        burst: pick(rng, [0, 0, 3, 10]),
        repeats: rng.u8(..10),
        stragglers: rng.u8(..10),
        delay: rng.i64(0..600),
        jitter: rng.i64(0..1000),
        bottleneck: pick(
            rng,
            [None, Some(Bottleneck::new(64_000, 4000)), Some(Bottleneck::new(64_000, 64_000))],
        ),
        largest: None,
    };
    setup
}

fn strike(world: &mut World, plot: Plot, rng: &mut Rng) {
    let outage = pick(rng, [10 * SECOND, 2 * MINUTE, 10 * MINUTE]);
    let mut faults = Faults::default();
    match rng.u8(..6) {
        0 => faults.reads = pick(rng, [30, 100]),
        1 => faults.syncs = pick(rng, [30, 100]),
        2 => faults.is_full = true,
        _ => {}
    }
    match rng.u8(..17) {
        0 => world.stop_agent(),
        1 => world.stop_host(),
        2 if world.agent().is_some() => world.spool().kill(rng.u8(..4) > 0),
        3 => world.store().kill(rng.u8(..4) > 0),
        4 => world.spool().kill_after(rng.u32(..20), rng.u8(..4) > 0),
        5 => world.store().kill_after(rng.u32(..20), rng.u8(..4) > 0),
        6 => world.cut_link(outage),
        7 => world.down.down_until = world.now + outage,
        8 => {
            world.cut_link(HOUR + rng.i64(0..10 * MINUTE));
            for _ in 0..60 {
                world.write(workload::any);
                world.run_for(MINUTE);
            }
        }
        9 | 10 => world.agent().into_iter().for_each(|agent| agent.set_clock(skew(rng))),
        11 => world.host_skew = pick(rng, [0, -HOUR, 48 * HOUR]),
        // A frame that a failing store has written is read, although it was never acknowledged. If a
        // full spool drops it as well, it is counted as lost. The manual names that exception.
        12 | 13 if plot != Plot::Overflow => world.store().set_faults(faults),
        14 | 15 => world.set_spool_faults(Faults {
            is_full: faults.is_full && plot == Plot::Overflow,
            ..faults
        }),
        _ => world.edges[world.edge].port += 1,
    }
}

fn copy_disks(world: &mut World, shelf: &mut Shelf, rng: &mut Rng) {
    match rng.u8(..6) {
        0 if world.edges.len() < 3 => world.edges.push(Edge::new(world.spool().image())),
        1 => shelf.spool_backup = Some(world.spool().image()),
        2 => shelf.store_backup = Some(world.store().image()),
        // The box's own disk goes on in another box, since nothing could save what is only on it.
        3 if world.edges.len() < 3 => world.edges.extend(shelf.spool_backup.take().map(Edge::new)),
        _ => {
            world.stop_host();
            let next = shelf.store_backup.take().unwrap_or_else(|| SimDisk::new(rng.fork()));
            shelf.old_stores.push(std::mem::replace(&mut world.hosts[0].store, next));
        }
    }
}

/// A true clock, one in 1970, or one that is days off.
fn skew(rng: &mut Rng) -> i64 {
    pick(rng, [0, 0, -GENESIS, 100 * HOUR, -100 * HOUR])
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}
