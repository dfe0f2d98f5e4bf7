//! How well the real agent and collector use a link that they were told nothing about.
//!
//! An agent starts with a sealed backlog, and samples the host once a second while it drains. The
//! link is simulated, by a proxy on loopback.

mod backlog;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use backlog::Backlog;
use emberwire_e2e::{Run, agent, emberwire, free_udp_addr};
use emberwire_io::{Item, Keys, Now, Receiver, ReceiverOptions};
use emberwire_netsim::{Bottleneck, Proxy, Rival, Weather};
use emberwire_schema::Kind;

#[derive(clap::Args)]
pub struct Options {
    /// How long each thin link is watched. The fast one is watched for a twelfth of that
    #[arg(long, default_value_t = 180, value_parser = clap::value_parser!(i64).range(60..=900))]
    seconds: i64,
}

/// A link, and what has to be reached on it.
#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    weather: Weather,
    has_rival: bool,
    seconds: i64,
    target: &'static str,
    is_met: fn(&Figures) -> bool,
}

/// Shares of the link's capacity in percent, and how late the latest live sample was.
struct Figures {
    useful: usize,
    offered: usize,
    late_millis: i64,
    /// What the competing flow has delivered, as a share of what it does alone.
    rival: Option<usize>,
}

/// Prints every figure, and then fails if one misses its target.
pub fn run(options: &Options) -> Result<()> {
    let seconds = options.seconds;
    let link = |bits, queue_bytes, round_trip: i64| Weather {
        delay: round_trip / 2,
        bottleneck: Some(Bottleneck::new(bits, queue_bytes)),
        ..Weather::default()
    };
    let case = |name, weather, target, is_met| Case {
        name,
        weather,
        has_rival: false,
        seconds,
        target,
        is_met,
    };
    let (thin, deep) = (link(64_000, 4000, 600), link(64_000, 64_000, 600));
    let beside_rival = |name, weather| Case {
        has_rival: true,
        ..case(name, weather, "it keeps 75%", |it| it.rival >= Some(75))
    };
    let thin_cases = [
        case("64 kbit/s, 600 ms, 4 kB queue", thin, "85% useful, 110% offered", |it| {
            it.useful >= 85 && it.offered <= 110
        }),
        case("with a 64 kB queue", deep, "1500 ms late", |it| it.late_millis < 1500),
        case("20% loss", Weather { loss: 20, ..thin }, "60% useful", |it| it.useful >= 60),
        case("in bursts of ten", Weather { loss: 20, burst: 10, ..thin }, "50% useful", |it| {
            it.useful >= 50
        }),
        beside_rival("beside a bulk flow, 4 kB queue", thin),
        beside_rival("beside a bulk flow, 64 kB queue", deep),
    ];
    let fast =
        case("10 Mbit/s, 50 ms", link(10_000_000, 64_000, 50), "80% useful", |it| it.useful >= 80);

    println!("{:<46} useful  offered    late  bulk flow   target", "");
    // Thin links take next to no CPU time, so they run side by side.
    let mut is_met = thread::scope(|scope| {
        let runs = thin_cases.iter().flat_map(|case| Backlog::ALL.map(|backlog| (case, backlog)));
        let runs: Vec<_> =
            runs.map(|(case, it)| (case, it, scope.spawn(move || measure(case, it)))).collect();
        runs.into_iter().try_fold(true, |is_met, (case, backlog, run)| {
            anyhow::Ok(report(case, backlog, &run.join().expect("a run has failed")?) && is_met)
        })
    })?;
    for backlog in Backlog::ALL {
        let fast = Case { seconds: seconds / 12, ..fast };
        is_met &= report(&fast, backlog, &measure(&fast, backlog)?);
    }
    ensure!(is_met, "a target is missed");
    Ok(())
}

/// Prints a row, and returns whether its target is met.
fn report(case: &Case, backlog: Backlog, figures: &Figures) -> bool {
    let Figures { useful, offered, late_millis, rival } = figures;
    let (name, target) = (format!("{}, {}", case.name, backlog.name()), case.target);
    let rival = rival.map(|share| format!("{share}%")).unwrap_or_default();
    println!("{name:<46} {useful:>5}% {offered:>7}% {late_millis:>5} ms {rival:>9}   {target}");
    (case.is_met)(figures)
}

fn measure(case: &Case, backlog: Backlog) -> Result<Figures> {
    let (folder, keys, listen) = (tempfile::tempdir()?, Keys::generate()?, free_udp_addr());
    let rate = case.weather.bottleneck.map_or(0, |link| link.bytes_per_second);
    let capacity = (rate * case.seconds) as usize;
    keys.save(&folder.path().join("key"))?;
    backlog.spool(&folder.path().join("spool"), &keys, capacity)?;

    let mut collect = emberwire();
    collect.current_dir(&folder).args(["collect", "--store=store", "--key-file=key"]);
    let collector = collect.arg(format!("udp://{listen}")).start();
    collector.wait_for_stderr("listening on");
    let mut run = agent();
    let latest = Arc::new(AtomicI64::new(0));
    let proxy = Proxy::start(listen, case.weather, lateness_meter(keys, latest.clone()))?;
    proxy.lock().up.delivered = Some(Default::default());
    proxy.lock().up.rival = case.has_rival.then(Rival::default);
    run.current_dir(&folder).args(["run", "--spool=spool", "--key-file=key", "--batch=1"]);
    run.args(["--node", backlog::NODE, "--clock=synced"]);
    let mut sender = run.arg(format!("--to=udp://{}", proxy.address)).start();

    sleep(Duration::from_secs(case.seconds as u64));
    ensure!(sender.is_running(), "the agent ended:\n{}", sender.stderr());
    let up = &proxy.lock().up;
    Ok(Figures {
        useful: 100 * up.useful / capacity,
        offered: 100 * up.offered() / capacity,
        late_millis: latest.load(Relaxed),
        rival: up.rival.as_ref().map(|rival| 100 * rival.delivered / rival_alone(case)),
    })
}

/// Decodes the datagrams as they arrive, and keeps the greatest age of a sample from now on.
fn lateness_meter(keys: Keys, latest: Arc<AtomicI64>) -> impl FnMut(&[u8]) {
    let mut options = ReceiverOptions::default();
    (options.keys, options.decoder.compilations) = (Some(keys), false);
    let (mut receiver, start) = (Receiver::new(options), Instant::now());
    let began = Now::since(start).wall;
    move |datagram| {
        let now = Now::since(start);
        receiver.handle_frame(datagram, now);
        while let Some(item) = receiver.pop() {
            if let Item::Record(record) = item
                && record.body.kind() == Kind::Sample
                && record.time >= began
            {
                latest.fetch_max(now.wall.0 - record.time.0, Relaxed);
            }
        }
    }
}

/// The bytes that the competing flow delivers when it has the link to itself.
fn rival_alone(case: &Case) -> usize {
    let mut net = emberwire_netsim::Net::<()>::new(case.weather, fastrand::Rng::new());
    net.rival = Some(Rival::default());
    (0..case.seconds * 1000).for_each(|now| _ = net.receive(now));
    net.rival.map_or(0, |rival| rival.delivered)
}
