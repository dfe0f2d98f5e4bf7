//! The state file: every ledger and every session's context, as of the start of one segment.
//!
//! `docs/store.md` specifies it. The first release reads the same file, and passes over the note
//! that holds the ledgers of spooled sessions.

use std::io::{self, ErrorKind};

use emberwire_core::Millis;
use emberwire_host::note::Note;
use emberwire_host::{Disk, Error, Notice, Now, checksum};
use serde::{Deserialize, Serialize};

use super::fleet::Fleet;
use super::generation::Generation;
use super::ledger::SavedLedger;
use super::node::Node;
use super::session::{SessionKey, StoredSession};
use crate::store::{Segment, VERSION, is_damage};

pub(super) const FILE: &str = "state";
const MAGIC: &[u8] = b"emberwire state\n";
/// More bytes than the tables can fill.
const MAX_LEN: usize = 1 << 30;

/// The part of the file in front of the contexts.
#[derive(Serialize, Deserialize)]
struct Head<'a> {
    next_segment: u64,
    #[serde(borrow)]
    nodes: Vec<SavedNode<'a>>,
}

#[derive(Serialize, Deserialize)]
struct SavedNode<'a> {
    name: &'a str,
    /// When the node was last heard, in milliseconds since 1970.
    heard: i64,
    /// The ledger that was used longest ago comes first.
    ledgers: Vec<(LedgerOwner, SavedLedger)>,
}

/// Whose frames a ledger in the [`Head`] counts.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum LedgerOwner {
    /// All sessions of the spool generation with this id.
    Generation(u64),
    /// The session with this id, which has no spool.
    Session(u64),
}

/// What the note of session ledgers adds to one [`SavedNode`].
#[derive(Serialize, Deserialize)]
struct NodeSessions {
    /// The watermark of each generation, in order of their ids.
    watermarks: Vec<Option<u32>>,
    sessions: Vec<SavedSession>,
}

#[derive(Serialize, Deserialize)]
struct SavedSession {
    key: SessionKey,
    /// Milliseconds since it was last heard. A time of day would not survive a step of the clock.
    silence: i64,
    announced_floor: u64,
    ledger: SavedLedger,
}

/// The file's bytes. Every ledger must be committed.
pub(super) fn encode<P: Clone + PartialEq>(
    fleet: &Fleet<P>,
    next_segment: u64,
    now: Now,
) -> io::Result<Vec<u8>> {
    let nodes = fleet.sorted();
    let head =
        Head { next_segment, nodes: nodes.iter().map(|node| save_node(node, now)).collect() };
    let sessions: Vec<_> = nodes.iter().map(|node| save_sessions(node, now.elapsed)).collect();
    let unwritable = |cause: postcard::Error| io::Error::other(cause.to_string());

    let mut bytes = postcard::to_extend(&head, [MAGIC, &[VERSION]].concat()).map_err(unwritable)?;
    Note::SessionLedgers(&postcard::to_allocvec(&sessions).map_err(unwritable)?)
        .append_to(&mut bytes);
    fleet.save_contexts(&mut bytes, now);
    checksum::append(&mut bytes);
    Ok(bytes)
}

fn save_node<P>(node: &Node<P>, now: Now) -> SavedNode<'_> {
    let merged =
        node.generations.iter().map(|it| (it.heard, LedgerOwner::Generation(it.id), &it.merged));
    let unspooled = node.sessions.iter().filter(|session| session.key.generation.is_none());
    let windows = unspooled.map(|it| (it.heard, LedgerOwner::Session(it.key.id), &it.ledger));
    let mut ledgers: Vec<_> = merged.chain(windows).collect();
    ledgers.sort_by_key(|&(heard, ..)| heard);
    let ledgers = ledgers.into_iter().map(|(_, owner, ledger)| (owner, SavedLedger::of(ledger)));
    SavedNode { name: &node.name, heard: now.wall_at(node.heard).0, ledgers: ledgers.collect() }
}

fn save_sessions<P>(node: &Node<P>, now: Millis) -> NodeSessions {
    let sessions = node.sessions.iter().map(|session| SavedSession {
        key: session.key,
        silence: now.0.saturating_sub(session.heard.0),
        announced_floor: session.announced_floor,
        ledger: SavedLedger::of(&session.ledger),
    });
    let watermarks = node.generations.iter().map(|generation| generation.watermark).collect();
    NodeSessions { watermarks, sessions: sessions.collect() }
}

/// What the state file holds.
pub(super) struct State<P> {
    /// The first segment whose frames are not in the ledgers.
    pub next_segment: u64,
    pub fleet: Fleet<P>,
    /// The sessions' context, as a capture.
    pub contexts: Vec<u8>,
    /// Why the file is of no use, if there is a file.
    pub fault: Option<Notice>,
}

impl<P: Clone + PartialEq> State<P> {
    /// Reads the file. One that is missing or damaged gives an empty state. Any other failure is an
    /// error, because the file may be whole and must not be replaced.
    pub fn load(disk: &impl Disk, now: Now) -> Result<Self, Error> {
        let empty =
            |fault| Self { next_segment: 0, fleet: Fleet::new(), contexts: Vec::new(), fault };
        let bytes = match disk.read(FILE, 0, MAX_LEN) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(empty(None)),
            Err(error) if is_damage(&error) => {
                return Ok(empty(Some(Notice::StateRebuilt { cause: Some((&error).into()) })));
            }
            Err(error) => return Err(Error::during("read the store's state file")(error)),
        };
        let state = match checksum::verify(&bytes).and_then(|covered| covered.strip_prefix(MAGIC)) {
            Some(&[version, ..]) if version > VERSION => {
                return Err(Error::NewerStore { file: "the store's state file".into(), version });
            }
            Some([VERSION, body @ ..]) => Self::decode(body, now),
            _ => None,
        };
        Ok(state.unwrap_or_else(|| empty(Some(Notice::StateRebuilt { cause: None }))))
    }

    fn decode(body: &[u8], now: Now) -> Option<Self> {
        let (head, contexts) = postcard::take_from_bytes::<Head<'_>>(body).ok()?;
        let mut sessions = read_sessions(contexts).unwrap_or_default().into_iter();
        let mut fleet = Fleet::new();
        for saved in head.nodes {
            let mut node = restore_node(&saved, now);
            if let Some(sessions) = sessions.next() {
                restore_sessions(&mut node, sessions, now.elapsed);
            }
            node.sessions.sort_by_key(|session| session.key);
            fleet.nodes.insert(node.name.clone(), node);
        }
        let next_segment = head.next_segment.min(Segment::LAST);
        Some(Self { next_segment, fleet, contexts: contexts.into(), fault: None })
    }
}

/// The session ledgers in the first frame of the contexts, unless the first release wrote the file.
fn read_sessions(contexts: &[u8]) -> Option<Vec<NodeSessions>> {
    let mut frame = contexts.split(|&byte| byte == 0).next()?.to_vec();
    let len = cobs::decode_in_place(&mut frame).ok()?;
    match Note::parse(&frame[..len])? {
        Note::SessionLedgers(body) => postcard::from_bytes(body).ok(),
        _ => None,
    }
}

/// A node as the first release knows it: every spooled session is known only to a merged ledger.
fn restore_node<P: Clone + PartialEq>(saved: &SavedNode<'_>, now: Now) -> Node<P> {
    let silence = now.wall.0.saturating_sub(saved.heard).max(0);
    let mut node = Node::new(saved.name.into(), Millis(now.elapsed.0.saturating_sub(silence)));
    for (place, (owner, ledger)) in saved.ledgers.iter().enumerate() {
        // The file has only the order in which the ledgers were used, and these times keep it.
        let heard = Millis(now.elapsed.0.saturating_sub((saved.ledgers.len() - place) as i64));
        match *owner {
            LedgerOwner::Generation(id) => {
                let mut generation = Generation::new(id, heard);
                generation.merged = ledger.restore();
                generation.watermark = generation.highest_boot();
                node.generations.push(generation);
            }
            LedgerOwner::Session(id) => {
                let key = SessionKey { generation: None, boot: 0, id };
                node.sessions.push(StoredSession::new(key, ledger.restore(), heard));
            }
        }
    }
    node.generations.sort_by_key(|generation| generation.id);
    node.generations.shrink_to_fit();
    node
}

fn restore_sessions<P>(node: &mut Node<P>, saved: NodeSessions, now: Millis) {
    for (generation, watermark) in node.generations.iter_mut().zip(saved.watermarks) {
        generation.watermark = watermark;
    }
    let restore = |saved: SavedSession| {
        let heard = Millis(now.0.saturating_sub(saved.silence));
        let session = StoredSession::new(saved.key, saved.ledger.restore(), heard);
        StoredSession { announced_floor: saved.announced_floor, ..session }
    };
    node.sessions = saved.sessions.into_iter().map(restore).collect();
}
