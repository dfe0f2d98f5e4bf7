//! What all nodes of an uplink share: the links' queues, and the notices for the operator.

use emberwire_delivery::Lane;
use emberwire_host::Link;

use super::queue::{LinkQueue, NodeId, Queued};
use crate::notice::UplinkNotice;

/// The most notices that wait to be taken.
const MAX_NOTICES: usize = 16;

pub(super) struct Links {
    pub queues: Vec<LinkQueue>,
    pub notices: Vec<UplinkNotice>,
    /// Whether the caller runs the spools' jobs. Otherwise they run within each call.
    pub has_disk_thread: bool,
}

impl Links {
    pub fn new(links: &[Link]) -> Self {
        let mut channels = 0..;
        let queue = |link: &Link| LinkQueue::new(link, link.ack.then(|| channels.next()).flatten());
        Self {
            queues: links.iter().map(queue).collect(),
            notices: Vec::new(),
            has_disk_thread: false,
        }
    }

    /// How many links acknowledge.
    pub fn channels(&self) -> usize {
        self.queues.iter().filter_map(|queue| queue.channel).count()
    }

    /// Queues a frame on every link, or if it is spooled on those that do not acknowledge.
    pub fn broadcast(&mut self, lane: Lane, frame: &Queued, is_spooled: bool) {
        for queue in self.queues.iter_mut().filter(|queue| !is_spooled || queue.channel.is_none()) {
            queue.push(lane, frame.clone());
        }
    }

    /// Whether any link has dropped a part of this node's compile log since this was last asked.
    pub fn take_broken_log(&mut self, node: NodeId) -> bool {
        let mut is_broken = false;
        for queue in &mut self.queues {
            is_broken |= queue.broken_logs.extract_if(.., |broken| *broken == node).count() > 0;
        }
        is_broken
    }

    pub fn notify(&mut self, notice: UplinkNotice) {
        if self.notices.len() < MAX_NOTICES && !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }
}
