//! Running the frames of all relayed links through their receivers, and the records to their nodes.

use std::time::Duration;

use emberwire_core::receive::{FrameOutcome, Options, Trust};
use emberwire_core::{Decoder, Form, Role, Scan, peek_catalog, peek_form};
use emberwire_host::udp::Remote;
use emberwire_host::{
    Error, Heap, Link, NoteReader, Notice, Now, ReadEvent, Receiver, ReceiverOptions,
};
use emberwire_schema::text::printable;
use emberwire_schema::{Record, UnixMillis};

use super::admission::{Admission, Admitted, Introduction, SavedOnly};
use super::nodes::Nodes;
use super::report::Reporter;
use super::routes::Peer;
use super::session::SessionKey;
use crate::log::say;

/// How long dropped records are summed up before they are reported.
const REPORT_AFTER: Duration = Duration::from_secs(10);
/// The receiver that all links which acknowledge share, so that a session may use any of them.
const ACKNOWLEDGING: usize = 0;

/// How one link's frames are treated.
#[derive(Clone, Copy)]
pub struct LinkPolicy {
    pub allows_unsealed: bool,
    pub acknowledges: bool,
    /// Whether it is a port or a socket. A file or a pipe holds all that its sessions sent.
    pub is_live: bool,
}

struct LinkState {
    policy: LinkPolicy,
    /// The place of its receiver.
    receiver: usize,
    /// A file or a pipe may hold segments of a store. Each pass over it has notes of its own.
    notes: NoteReader,
    preview_notes: NoteReader,
    /// The acknowledgements for its thread to send.
    answers: Vec<(Option<Remote>, Vec<u8>)>,
    has_ended: bool,
}

pub struct Intake {
    pub reporter: Reporter,
    nodes: Nodes,
    links: Vec<LinkState>,
    receivers: Vec<Receiver>,
    /// The latest time on the clock of the shared receiver.
    shared_now: Now,
    /// Why the last node that could not be relayed was refused.
    refusal: String,
}

impl Intake {
    /// Resumes the nodes that have a backlog.
    pub fn new(nodes: Nodes, policies: &[LinkPolicy], reporter: Reporter) -> Self {
        let receiver = |policy: LinkPolicy| {
            let mut options = ReceiverOptions::default();
            options.keys = nodes.keys().cloned();
            options.allow_unsealed = policy.allows_unsealed;
            options.complete = !policy.is_live;
            options.frames = policy.acknowledges;
            options.decoder.await_backlog = policy.acknowledges;
            options.caller_counts_spooled_losses = policy.acknowledges;
            Receiver::new(options)
        };
        let shared = LinkPolicy { allows_unsealed: true, acknowledges: true, is_live: true };
        let mut receivers = vec![receiver(shared)];
        let link = |&policy: &LinkPolicy| {
            receivers.extend((!policy.acknowledges).then(|| receiver(policy)));
            LinkState {
                policy,
                receiver: if policy.acknowledges { ACKNOWLEDGING } else { receivers.len() - 1 },
                notes: NoteReader::default(),
                preview_notes: NoteReader::default(),
                answers: Vec::new(),
                has_ended: false,
            }
        };
        let links = policies.iter().map(link).collect();
        let (shared_now, refusal) = (Now::default(), String::new());
        let mut intake = Self { reporter, nodes, links, receivers, shared_now, refusal };
        for name in intake.nodes.with_backlog() {
            if intake.add_node(&name).is_none() {
                say!("{}", intake.refusal);
            }
        }
        intake
    }

    /// Takes what a first pass over a file has found, for its clock anchors.
    pub fn preview(&mut self, link: usize, scan: Scan<'_>, now: Now) -> bool {
        let LinkState { receiver, preview_notes: notes, .. } = &mut self.links[link];
        let receiver = &mut self.receivers[*receiver];
        matches!(scan, Scan::Frame(frame) if notes.take(frame, receiver))
            || receiver.preview_scan(scan, notes.date(now))
    }

    /// Takes what a deframer has found, and returns the answer to it.
    pub fn handle_scan(&mut self, link: usize, scan: Scan<'_>, now: Now) -> bool {
        match scan {
            Scan::Frame(frame) => self.handle_frame(Peer { link, remote: None }, frame, now),
            Scan::Probe(frame) => self.receivers[self.links[link].receiver].verifies(frame),
            Scan::Text(text) => {
                text.lines().for_each(|line| say!("relay: {}", printable(line)));
                false
            }
            _ => false,
        }
    }

    /// Takes a frame, and returns whether it has passed its check.
    pub fn handle_frame(&mut self, peer: Peer, frame: &[u8], now: Now) -> bool {
        let mut now = self.clock_of(peer.link, now);
        let LinkState { policy, receiver: place, ref mut notes, .. } = self.links[peer.link];
        if policy.is_live {
            self.receivers[place].set_joining(false);
        } else if notes.take(frame, &mut self.receivers[place]) {
            return true;
        } else {
            now = notes.date(now);
        }
        if !policy.allows_unsealed && peek_form(frame) != Some(Form::Sealed) {
            if peek_catalog(frame) {
                self.reporter.tell_once(&Notice::Unsealed.to_string());
            }
            return false;
        }
        // What a session sent in an earlier run of the relay is not missing.
        if peek_catalog(frame) && self.introduce(frame, policy, now) {
            self.receivers[place].set_joining(true);
        }
        let mut admission = Admission {
            nodes: &mut self.nodes,
            reporter: &mut self.reporter,
            peer,
            acknowledges: policy.acknowledges,
            is_live: policy.is_live,
            arrived: now.wall,
            admitted: Vec::new(),
            is_decoding: false,
        };
        let verdict = self.receivers[place].handle_frame_with(frame, now, &mut admission);
        let admitted = admission.admitted;
        self.pass_on(place, None);
        admitted.iter().for_each(|frame| self.follow_up(frame, now));
        verdict == FrameOutcome::Verified
    }

    /// Lets time pass on a link, so that losses are reported when it is silent.
    pub fn handle_timeout(&mut self, link: usize, now: Now) {
        let (now, place) = (self.clock_of(link, now), self.links[link].receiver);
        self.receivers[place].handle_timeout(now);
        self.pass_on(place, None);
    }

    /// Saves, answers and reports what is due. Returns how soon to call again, if that is known.
    pub fn poll(&mut self) -> Option<Duration> {
        self.reporter.report_dropped(REPORT_AFTER);
        for node in &mut self.nodes.all {
            for answer in node.poll() {
                let link = &mut self.links[answer.peer.link];
                let ack = node.routes.write(&answer, &node.name, &self.receivers[ACKNOWLEDGING]);
                link.answers.extend(ack.map(|ack| (answer.peer.remote, ack)));
            }
        }
        self.nodes.all.iter().filter_map(|node| node.wait()).min()
    }

    pub fn take_answers(&mut self, link: usize) -> Vec<(Option<Remote>, Vec<u8>)> {
        std::mem::take(&mut self.links[link].answers)
    }

    /// Whether a link that can wait should.
    pub fn is_full(&self) -> bool {
        self.nodes.all.iter().any(|node| node.is_full())
    }

    pub fn has_verified_frames(&self, link: usize) -> bool {
        self.receivers[self.links[link].receiver].stats().verified > 0
    }

    /// Fails if a file is a segment of a later version of the store.
    pub fn check_store_version(&self, link: usize, name: &Link) -> Result<(), Error> {
        self.links[link].notes.check(&name.to_string())
    }

    /// Reports what a link's sessions lack, and hands the uplink all that waits.
    pub fn end_link(&mut self, link: usize, now: Now) {
        let (now, place) = (self.clock_of(link, now), self.links[link].receiver);
        self.links[link].has_ended = true;
        if self.links.iter().all(|link| link.receiver != place || link.has_ended) {
            if place == ACKNOWLEDGING {
                self.suspend_acknowledged_sessions(now);
            }
            self.receivers[place].finish(now);
            self.pass_on(place, None);
        }
        self.nodes.all.iter_mut().for_each(|node| node.hand_over());
        self.reporter.report_dropped(Duration::ZERO);
    }

    /// A link's time as its receiver is to see it. Links that share one each have their own clock.
    fn clock_of(&mut self, link: usize, now: Now) -> Now {
        if self.links[link].receiver != ACKNOWLEDGING {
            return now;
        }
        self.shared_now = Now { elapsed: now.elapsed.max(self.shared_now.elapsed), ..now };
        self.shared_now
    }

    /// Gets the node of a genuine catalog ready, and returns whether its session is known.
    fn introduce(&mut self, catalog: &[u8], policy: LinkPolicy, now: Now) -> bool {
        let trust = self.nodes.keys().map_or(Trust::UNSEALED, |it| Trust::sealed(it).or_unsealed());
        let mut found = Introduction::default();
        Decoder::<Heap>::new(Options::default()).handle_frame(
            catalog,
            now.elapsed,
            trust,
            &mut found,
        );
        let Some((name, key)) = found.0 else { return false };
        let Some(place) = self.nodes.find(&name).or_else(|| self.add_node(&name)) else {
            if policy.acknowledges && key.spool().is_some() {
                self.reporter.tell_once(&format!("a sender is not acknowledged: {}", self.refusal));
            }
            return false;
        };
        let node = &mut self.nodes.all[place];
        if key.is_sealed && !std::mem::replace(&mut node.history.has_sealed, true) {
            node.note_change();
            for unsealed in node.history.open_sessions().collect::<Vec<_>>() {
                self.end_session(place, unsealed, now);
            }
        }
        self.nodes.all[place].history.session(key).is_some()
    }

    /// Adds a node, and brings the decoder to where it was with that node's acknowledged sessions.
    fn add_node(&mut self, name: &str) -> Option<usize> {
        let place =
            self.nodes.add(name).map_err(|error| self.refusal = format!("{error:#}")).ok()?;
        let receiver = &mut self.receivers[ACKNOWLEDGING];
        for session in &mut self.nodes.all[place].history.sessions {
            let Some(context) = &session.context else { continue };
            if let Some(catalog) = &context.catalog {
                let now = Now { wall: UnixMillis(catalog.arrived), ..self.shared_now };
                if receiver.handle_frame_with(&catalog.bytes, now, &mut SavedOnly)
                    == FrameOutcome::Verified
                {
                    for frame in context.frames() {
                        receiver.handle_frame_with(frame, now, &mut SavedOnly);
                    }
                }
            }
            // The key file may have changed.
            session.context.take_if(|_| receiver.decoder(&session.key.origin(name)).is_none());
        }
        self.discard_records();
        Some(place)
    }

    /// Keeps an acknowledged session's context small, and ends the sessions that a frame shows to
    /// be over.
    fn follow_up(&mut self, frame: &Admitted, now: Now) {
        let node = &mut self.nodes.all[frame.node];
        if let Some(session) = node.history.session_mut(frame.key).filter(|_| frame.is_acknowledged)
        {
            let origin = frame.key.origin(&node.name);
            if let Some(context) = &mut session.context
                && let Some(decoder) = self.receivers[ACKNOWLEDGING].decoder(&origin)
            {
                context.prune(session.ledger.floor(), |it| decoder.holds_keyframe(&origin, it));
            }
            if session.is_complete() {
                node.history.settle(frame.key);
            }
            if let Role::Floor(_) = frame.role {
                for passed in node.history.passed_by(frame.key) {
                    self.end_session(frame.node, passed, now);
                    self.nodes.all[frame.node].history.settle(passed);
                }
            }
            for surplus in self.nodes.all[frame.node].history.surplus_sessions() {
                self.end_session(frame.node, surplus, now);
            }
        }
        self.nodes.all[frame.node].add_losses(now.wall);
    }

    /// Drops an acknowledged session's context, and passes on the entries that it still yields.
    fn end_session(&mut self, place: usize, key: SessionKey, now: Now) {
        let node = &mut self.nodes.all[place];
        if node.history.session_mut(key).and_then(|session| session.context.take()).is_some() {
            let origin = key.origin(&node.name);
            self.receivers[ACKNOWLEDGING].end_session(&origin, now, &mut SavedOnly);
            self.pass_on(ACKNOWLEDGING, Some((place, key)));
        }
    }

    /// Takes the acknowledged sessions out of the decoder and leaves them their context. What they
    /// yield now, they would yield again in the next run.
    fn suspend_acknowledged_sessions(&mut self, now: Now) {
        for node in &self.nodes.all {
            for key in node.history.open_sessions() {
                let origin = key.origin(&node.name);
                self.receivers[ACKNOWLEDGING].end_session(&origin, now, &mut SavedOnly);
            }
        }
        self.discard_records();
    }

    fn discard_records(&mut self) {
        while let Some(event) = self.receivers[ACKNOWLEDGING].pop_event() {
            if let ReadEvent::Notice(notice) = event {
                self.tell(&notice);
            }
        }
    }

    /// Hands a receiver's records to their nodes. They count for the session of the frame that came
    /// before them, and until then for `source`.
    fn pass_on(&mut self, receiver: usize, mut source: Option<(usize, SessionKey)>) {
        while let Some(event) = self.receivers[receiver].pop_event() {
            match event {
                ReadEvent::Frame(frame) => {
                    source = self.nodes.find(&frame.node).and_then(|place| {
                        let is_sealed = frame.form == Form::Sealed;
                        let mut open = self.nodes.all[place].history.open_sessions();
                        let key =
                            open.rfind(|it| (it.id, it.is_sealed) == (frame.session.0, is_sealed));
                        Some((place, key?))
                    });
                }
                ReadEvent::Record(record) => self.add_record(record, source),
                ReadEvent::Notice(notice) => self.tell(&notice),
                _ => {}
            }
        }
    }

    fn add_record(&mut self, record: Record, source: Option<(usize, SessionKey)>) {
        // A receiver numbers the senders that share a name. Their history is one, and so is their spool.
        let unnumbered = || self.nodes.find(record.node.rsplit_once('#')?.0);
        let place = source.map(|(place, _)| place).or_else(|| self.nodes.find(&record.node));
        let Some(place) = place.or_else(unnumbered) else {
            return self.reporter.drop_record(&self.refusal);
        };
        let node = &mut self.nodes.all[place];
        if let Some(session) = source.and_then(|(_, key)| node.history.session_mut(key)) {
            session.accounted += 1;
        }
        node.add_record(record);
    }

    fn tell(&mut self, notice: &Notice) {
        self.reporter.tell_once(&match notice {
            Notice::NameClash { node, cause } => format!(
                "more than one sender has the name {node:?}: {cause}. Their records are mixed, so give each a name of its own"
            ),
            _ => notice.with_advice(),
        });
    }
}
