//! What the relay remembers of a node. It is saved as that node's checkpoint.

use anyhow::{Context, Result};
use emberwire_schema::pb::v1::{Loss, loss::Cause};
use serde::{Deserialize, Serialize};

use super::session::{RelayedSession, SessionKey, loss};

/// The first byte of a checkpoint.
const VERSION: u8 = 1;
/// Most sessions that are remembered, and most of those that keep their context.
const MAX_SESSIONS: usize = 256;
const MAX_CONTEXTS: usize = 32;

/// The order of the fields is part of the checkpoint's format.
#[derive(Default, Serialize, Deserialize)]
pub struct History {
    /// Whether the node has ever sent a sealed frame.
    pub has_sealed: bool,
    /// Records that the node itself has reported as dropped from its spool. They also show as
    /// missing, and are subtracted from those so that they count once.
    pub reported_by_sender: u64,
    /// The session that was heard longest ago comes first.
    pub sessions: Vec<RelayedSession>,
    /// The losses that were found, and are yet to be passed on.
    #[serde(skip)]
    pub losses: Vec<Loss>,
}

impl History {
    pub fn from_checkpoint(checkpoint: &[u8]) -> Result<Self> {
        let Some((&version, fields)) = checkpoint.split_first() else { return Ok(Self::default()) };
        let history = postcard::from_bytes::<Self>(fields).ok().filter(|_| version == VERSION);
        let mut history = history.with_context(|| {
            format!("its checkpoint has version {version}, and this agent reads version {VERSION}")
        })?;
        history.sessions.iter_mut().for_each(RelayedSession::resume);
        Ok(history)
    }

    pub fn to_checkpoint(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![VERSION]).expect("postcard takes all of these types")
    }

    pub fn session(&self, key: SessionKey) -> Option<&RelayedSession> {
        self.sessions.iter().rfind(|session| session.key == key)
    }

    pub fn session_mut(&mut self, key: SessionKey) -> Option<&mut RelayedSession> {
        self.sessions.iter_mut().rfind(|session| session.key == key)
    }

    /// Notes that a session was heard, and adds it if it is new.
    pub fn hear(&mut self, key: SessionKey) -> &mut RelayedSession {
        match self.sessions.iter().rposition(|session| session.key == key) {
            Some(at) => self.sessions[at..].rotate_left(1),
            None => self.sessions.push(RelayedSession::new(key)),
        }
        if self.sessions.len() > MAX_SESSIONS
            && let Some(oldest) = self.sessions.iter().position(|it| it.context.is_none())
        {
            self.settle(self.sessions[oldest].key);
            self.sessions.remove(oldest);
        }
        self.sessions.last_mut().expect("the session was put last")
    }

    /// The highest floor that a later session of the same spool has announced.
    pub fn later_floor(&self, key: SessionKey) -> u64 {
        let later = self.sessions.iter().filter(|session| key.precedes(session.key));
        later.map(|session| session.announced_floor).max().unwrap_or(0)
    }

    /// The sessions that the decoder knows as acknowledged ones, the one heard longest ago first.
    pub fn open_sessions(&self) -> impl DoubleEndedIterator<Item = SessionKey> {
        self.sessions.iter().filter(|it| it.context.is_some()).map(|session| session.key)
    }

    /// The open sessions beyond the limit.
    pub fn surplus_sessions(&self) -> Vec<SessionKey> {
        self.open_sessions().rev().skip(MAX_CONTEXTS).collect()
    }

    /// The earlier sessions of which the floor of `running` says that nothing more will come.
    pub fn passed_by(&self, running: SessionKey) -> Vec<SessionKey> {
        let floor = self.session(running).map_or(0, |session| session.announced_floor);
        let unfinished = self.sessions.iter().filter(|it| it.is_unsettled || it.context.is_some());
        let keys = unfinished.map(|session| session.key);
        keys.filter(|key| key.precedes(running) && key.is_below(floor)).collect()
    }

    /// Reports what an acknowledged session lacks, now that nothing more of it will come.
    pub fn settle(&mut self, key: SessionKey) {
        let Some(session) = self.session_mut(key).filter(|it| it.is_unsettled) else { return };
        session.is_unsettled = false;
        let (missing, is_closed) = (session.take_missing(), session.is_closed());
        let counted_already = self.reported_by_sender.min(missing);
        self.reported_by_sender -= counted_already;
        if missing > counted_already {
            let detail = "records that their sender gave up before the relay could decode them";
            self.losses.push(loss(Cause::Link, missing - counted_already, detail));
        }
        if !is_closed {
            self.losses.push(loss(Cause::Unclosed, 0, "any records at the end of an earlier boot"));
        }
    }
}
