//! `run --relay`: passes on what a microcontroller sends, under its name.
//!
//! Its records are framed anew in a session of their own. So they are batched, spooled and sealed
//! like the box's, and a boot counter that repeats cannot make this box repeat a nonce.
//! `docs/relay.md` has the guarantees. This file has the thread of each link.

mod admission;
mod context;
mod history;
mod intake;
mod node;
mod nodes;
mod report;
mod routes;
mod session;
mod state_file;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use emberwire_core::{Deframer, Millis};
use emberwire_host::{Chunk, Endpoint, Link, LinkInput, Now, udp};
use intake::{Intake, LinkPolicy};
use nodes::Nodes;
use report::Reporter;
use routes::Peer;

use super::clock::WallClock;
use super::settings::Settings;
use super::shared::Shared;
use crate::config::links::{LinkSettings, RelayUnsealed};
use crate::log::say;
use crate::source::{SourceContext, Sources};

/// The longest wait for input, and how often a link's receiver is told that time has passed.
const TICK: Duration = Duration::from_millis(200);

/// Starts a source for each link, and resumes the spools of nodes that were relayed before.
pub fn start(
    config: &LinkSettings,
    settings: Settings,
    shared: &Arc<Shared>,
    clock: WallClock,
    sources: &Sources,
) -> Result<()> {
    let (mut inputs, mut policies) = (Vec::new(), Vec::new());
    for link in &config.relay {
        let allows_unsealed =
            config.relay_unsealed != Some(RelayUnsealed::Refuse) && is_own_wire(link)?;
        ensure!(
            allows_unsealed || settings.encode.keys.is_some(),
            "relaying from {link} needs a key file, or anyone could send"
        );
        let input = LinkInput::open(link, true)?;
        let acknowledges = link.ack && settings.spool.is_some();
        policies.push(LinkPolicy { allows_unsealed, acknowledges, is_live: input.is_live() });
        inputs.push(input);
    }
    let reporter = Reporter::new(sources.outbox().clone());
    let nodes = Nodes::new(settings, shared.clone(), clock);
    let intake = Arc::new(Mutex::new(Intake::new(nodes, &policies, reporter)));
    for (index, (input, link)) in inputs.into_iter().zip(&config.relay).enumerate() {
        let mut listener = Listener {
            index,
            link: link.clone(),
            input,
            intake: intake.clone(),
            deframer: Box::default(),
            has_read: false,
            waited: Duration::ZERO,
            last_tick: Duration::ZERO,
            now: Now::at(SystemTime::now()),
        };
        sources.spawn("relay", move |context| {
            if let Err(error) = listener.listen(context) {
                say!("relay: {error}");
            }
            listener.finish();
            Ok(())
        })?;
    }
    Ok(())
}

/// What this box relays it vouches for, so beyond its own wires it takes only sealed frames.
fn is_own_wire(link: &Link) -> Result<bool> {
    let Endpoint::Udp(target) = &link.endpoint else { return Ok(true) };
    Ok(udp::resolve(target)?.iter().all(|address| address.ip().is_loopback()))
}

/// One link's thread. It waits for its link only while it does not hold the intake.
struct Listener {
    index: usize,
    link: Link,
    input: LinkInput,
    intake: Arc<Mutex<Intake>>,
    deframer: Box<Deframer>,
    has_read: bool,
    /// The receiver's clock: the time spent waiting for input. It stops while the thread is busy, so
    /// that frames which are already in a buffer are not taken for lost.
    waited: Duration,
    last_tick: Duration,
    now: Now,
}

fn lock(intake: &Mutex<Intake>) -> MutexGuard<'_, Intake> {
    intake.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Listener {
    /// Runs until the input ends or fails, or the agent stops.
    fn listen(&mut self, context: &SourceContext) -> Result<()> {
        let (index, intake) = (self.index, &self.intake);
        let written = self.input.preview(|scan, now| lock(intake).preview(index, scan, now))?;
        self.now = written.unwrap_or(self.now);
        let mut buffer = Vec::new();
        while !context.shutdown.is_requested() {
            let mut intake = lock(&self.intake);
            let wait = intake.poll().map_or(TICK, |wait| wait.min(TICK));
            let (answers, is_full) = (intake.take_answers(index), intake.is_full());
            drop(intake);
            for (remote, frame) in answers {
                if let Err(error) = self.input.answer(&frame, remote) {
                    say!("relay: {error}");
                }
            }
            if is_full && !self.input.is_live() {
                std::thread::sleep(wait);
            } else if !self.receive(&mut buffer, wait)? {
                break;
            }
        }
        Ok(())
    }

    /// Waits for input and hands it over. Returns whether more may come.
    fn receive(&mut self, buffer: &mut Vec<u8>, wait: Duration) -> Result<bool> {
        let began = Instant::now();
        let chunk = self.input.read(buffer, wait)?;
        if self.input.size().is_none() {
            self.waited += began.elapsed();
            let elapsed = Millis(self.waited.as_millis() as i64);
            self.now = Now { elapsed, ..Now::at(SystemTime::now()) };
        }
        let (mut intake, link, now) = (lock(&self.intake), self.index, self.now);
        if self.waited >= self.last_tick + TICK {
            self.last_tick = self.waited;
            intake.handle_timeout(link, now);
        }
        match chunk {
            Chunk::Datagram(remote) => {
                intake.handle_frame(Peer { link, remote: Some(remote) }, buffer, now);
            }
            Chunk::Stream => {
                self.has_read = true;
                let mut rest = &buffer[..];
                while !rest.is_empty() {
                    rest = self.deframer.feed(rest, |scan| intake.handle_scan(link, scan, now));
                }
                intake.check_store_version(link, &self.link)?;
            }
            Chunk::Nothing => self.deframer.idle(|scan| intake.handle_scan(link, scan, now)),
            Chunk::Lost(notice) => intake.reporter.tell(&notice.to_string()),
            Chunk::End => {
                self.deframer.finish(|scan| intake.handle_scan(link, scan, now));
                let (name, is_capture) =
                    (&self.link, !self.has_read || intake.has_verified_frames(link));
                ensure!(is_capture, "{name} has no emberwire frames that can be read");
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn finish(&mut self) {
        let mut intake = lock(&self.intake);
        self.deframer.idle(|scan| intake.handle_scan(self.index, scan, self.now));
        intake.end_link(self.index, self.now);
    }
}
