//! Deciding, for each frame that passed its check, whether it is decoded and acknowledged.

use emberwire_core::delivery::Entered;
use emberwire_core::receive::{Arrival, Handler, Rejection};
use emberwire_core::{Catalog, Origin, Role};
use emberwire_schema::UnixMillis;
use emberwire_schema::pb::v1::loss::Cause;

use super::nodes::Nodes;
use super::report::Reporter;
use super::routes::{Heard, Peer};
use super::session::{SessionKey, loss};

const NO_SPOOL: &str =
    "a sender waits for acknowledgements, but without a spool this box acknowledges nothing";
const ONE_WAY: &str =
    "a sender waits for acknowledgements on a link that carries none; a serial one needs ack=1";

/// A frame with a counter that the decoder was given.
pub struct Admitted {
    /// The place of its node.
    pub node: usize,
    pub key: SessionKey,
    pub is_acknowledged: bool,
    pub role: Role,
    counter: u32,
    /// The frame, if it is a catalog. It is kept once the decoder has said what is in it.
    catalog: Option<Vec<u8>>,
}

/// The relay's part in the receiver's handling of one frame, and of the held frames that it frees.
pub struct Admission<'a> {
    pub nodes: &'a mut Nodes,
    pub reporter: &'a mut Reporter,
    pub peer: Peer,
    /// Whether the link acknowledges spooled senders.
    pub acknowledges: bool,
    /// Whether the link can lose frames that are not taken now. A file waits.
    pub is_live: bool,
    pub arrived: UnixMillis,
    pub admitted: Vec<Admitted>,
    /// Whether the decoder is working on the last of those frames.
    pub is_decoding: bool,
}

impl Admission<'_> {
    /// Enters a frame that its sender keeps until it is acknowledged, and returns whether to decode it.
    fn enter_acknowledged(&mut self, frame: &Admitted, arrival: &Arrival<'_>) -> bool {
        let (node, key) = (&mut self.nodes.all[frame.node], frame.key);
        let floor = node.history.later_floor(key);
        let session = node.history.hear(key);
        let is_late = u64::from(frame.counter) < session.end();
        let entered = session.enter_acknowledged(frame.counter, frame.role, floor);
        let is_new = entered == Entered::New;
        // A repeated catalog or keyframe has no records, and other frames may need it.
        let is_decoded = is_new || arrival.new_context;
        if is_decoded {
            session.is_unsettled |= is_new;
            session.context.get_or_insert_default().add(frame.counter, frame.role, arrival.bytes);
        }
        let heard = Heard {
            key,
            // A frame that was held may have come from another address than the one that freed it.
            bytes: if arrival.was_held { 0 } else { arrival.bytes.len() },
            new_number: is_new.then(|| key.number(frame.counter.into())),
            is_new_floor: is_new && matches!(frame.role, Role::Floor(_)),
        };
        node.routes.hear(self.peer, &heard);
        node.owe_answer(is_late);
        is_decoded
    }

    /// Enters a frame that will not be acknowledged, and returns whether it is new.
    fn enter_one_way(&mut self, frame: &Admitted) -> bool {
        let node = &mut self.nodes.all[frame.node];
        let session = node.history.hear(frame.key);
        if session.ledger.enter_sliding(frame.counter.into()) != Entered::New {
            // A spooled sender repeats its frames as a matter of course.
            if frame.key.spool().is_none() {
                self.reporter.tell_once(&format!(
                    "frames of node {:?} that were relayed before are dropped; if they are new, its firmware must not repeat a session id",
                    node.name
                ));
            }
            return false;
        }
        if let Some(detail) = session.loss_by_restart(frame.role) {
            node.history.losses.push(loss(Cause::Link, 0, detail));
        }
        node.note_change();
        true
    }
}

impl Handler for Admission<'_> {
    fn admit(&mut self, origin: &Origin<'_>, arrival: &Arrival<'_>) -> bool {
        self.is_decoding = false;
        let is_acknowledged = self.acknowledges && origin.spool.is_some();
        if origin.spool.is_some() && !is_acknowledged {
            self.reporter.tell_once(if self.nodes.has_spool() { ONE_WAY } else { NO_SPOOL });
        }
        // The records of a node that cannot be relayed are counted, unless their sender keeps them.
        let Some(place) = self.nodes.find(origin.node) else { return !is_acknowledged };
        let node = &self.nodes.all[place];
        if !arrival.sealed && node.history.has_sealed && self.nodes.keys().is_some() {
            self.reporter.tell_once(&format!(
                "node {:?} has sent sealed frames, so unsealed ones under its name are dropped",
                node.name
            ));
            return false;
        }
        if node.is_full() && self.is_live {
            self.reporter.tell_once(&format!(
                "frames of node {:?} are turned away, because its spool is behind",
                node.name
            ));
            return false;
        }
        let Some(counter) = arrival.counter else { return true };
        let frame = Admitted {
            node: place,
            key: SessionKey::of(origin, arrival.sealed),
            is_acknowledged,
            role: arrival.role,
            counter,
            catalog: (arrival.role == Role::Catalog).then(|| arrival.bytes.into()),
        };
        self.is_decoding = match is_acknowledged {
            true => self.enter_acknowledged(&frame, arrival),
            false => self.enter_one_way(&frame),
        };
        self.admitted.extend(self.is_decoding.then_some(frame));
        self.is_decoding
    }

    fn catalog(&mut self, catalog: &Catalog<'_>) {
        if let Some(frame) = self.admitted.last_mut().filter(|_| self.is_decoding)
            && let Some(bytes) = frame.catalog.take()
            && let Some(session) = self.nodes.all[frame.node].history.session_mut(frame.key)
        {
            session.note_catalog(catalog, frame.counter);
            if let Some(context) = &mut session.context {
                context.add_catalog(catalog, bytes, self.arrived);
            }
        }
    }

    fn rejected(&mut self, why: Rejection<'_>) {
        if matches!(why, Rejection::Unknown | Rejection::Malformed)
            && std::mem::take(&mut self.is_decoding)
            && let Some(frame) = self.admitted.pop_if(|frame| frame.is_acknowledged)
            && let node = &mut self.nodes.all[frame.node]
            && let Some(session) = node.history.session_mut(frame.key)
        {
            session.reject(frame.counter);
            self.reporter.tell_once(&format!(
                "node {:?} sends frames that this agent cannot decode, and they are not acknowledged",
                node.name
            ));
        }
    }
}

/// Admits the frames of a saved context. It drops those that waited for them, whose records would be
/// taken for the context's own. Their sender sends them again.
pub struct SavedOnly;

impl Handler for SavedOnly {
    fn admit(&mut self, _: &Origin<'_>, arrival: &Arrival<'_>) -> bool {
        !arrival.was_held
    }
}

/// Admits nothing, and notes whose frame has passed its check.
#[derive(Default)]
pub struct Introduction(pub Option<(String, SessionKey)>);

impl Handler for Introduction {
    fn admit(&mut self, origin: &Origin<'_>, arrival: &Arrival<'_>) -> bool {
        self.0 = Some((origin.node.into(), SessionKey::of(origin, arrival.sealed)));
        false
    }
}
