//! The state file: every ledger and every session's context, as of the start of one segment.

use std::io::ErrorKind;

use emberwire_host::{Disk, Error, Notice, checksum};
use emberwire_schema::UnixMillis;
use serde::{Deserialize, Serialize};

use super::fleet::{Fleet, Node};
use super::ledger::{Account, SavedLedger, Subject};
use crate::store::{Segment, VERSION};

pub(super) const FILE: &str = "state";
const MAGIC: &[u8] = b"emberwire state\n";
/// More than the tables can hold.
const MAX_LEN: usize = 1 << 30;

#[derive(Serialize, Deserialize)]
struct SavedNode<'a> {
    name: &'a str,
    heard: i64,
    accounts: Vec<(Subject, SavedLedger)>,
}

pub(super) struct State<P> {
    /// The first segment whose frames are not in the ledgers.
    pub next: u64,
    pub fleet: Fleet<P>,
    /// The sessions' context, as a capture.
    pub contexts: Vec<u8>,
    /// Why the file is of no use, if there is one.
    pub fault: Option<Notice>,
}

/// The file's bytes. Every ledger must be committed.
pub(super) fn encode<P: Clone + PartialEq>(
    fleet: &Fleet<P>,
    next: u64,
) -> std::io::Result<Vec<u8>> {
    let nodes = fleet.sorted().into_iter().map(|node| SavedNode {
        name: &node.name,
        heard: node.heard.0,
        accounts: node.accounts.iter().map(|it| (it.subject, it.snapshot())).collect(),
    });
    let ledgers = (next, nodes.collect::<Vec<_>>());
    let mut bytes = postcard::to_extend(&ledgers, [MAGIC, &[VERSION]].concat())
        .map_err(|cause| std::io::Error::other(cause.to_string()))?;
    fleet.save_contexts(&mut bytes);
    checksum::append(&mut bytes);
    Ok(bytes)
}

impl<P: Clone + PartialEq> State<P> {
    /// Reads the file. One that is missing or damaged gives an empty state.
    pub fn load(disk: &impl Disk) -> Result<Self, Error> {
        let empty = |fault| Self { next: 0, fleet: Fleet::new(), contexts: Vec::new(), fault };
        let bytes = match disk.read(FILE, 0, MAX_LEN) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(empty(None)),
            Err(error) => {
                return Ok(empty(Some(Notice::StateRebuilt { cause: Some((&error).into()) })));
            }
        };
        let state = match checksum::verify(&bytes).and_then(|covered| covered.strip_prefix(MAGIC)) {
            Some(&[version, ..]) if version > VERSION => {
                return Err(Error::NewerStore { file: "the store's state file".into(), version });
            }
            Some([VERSION, body @ ..]) => Self::decode(body),
            _ => None,
        };
        Ok(state.unwrap_or_else(|| empty(Some(Notice::StateRebuilt { cause: None }))))
    }

    fn decode(body: &[u8]) -> Option<Self> {
        let ((next, nodes), contexts) =
            postcard::take_from_bytes::<(u64, Vec<SavedNode<'_>>)>(body).ok()?;
        let mut fleet = Fleet::new();
        for SavedNode { name, heard, accounts } in nodes {
            let mut node = Node::new(name.into(), UnixMillis(heard));
            node.accounts = accounts.iter().map(|(of, saved)| Account::new(*of, saved)).collect();
            fleet.nodes.insert(node.name.clone(), node);
        }
        Some(Self { next: next.min(Segment::LAST), fleet, contexts: contexts.into(), fault: None })
    }
}
