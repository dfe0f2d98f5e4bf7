//! What the engine asks of its driver.

/// What the driver has to do for a lane.
///
/// A driver whose storage is busy may leave a request undone. It is made again at the next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// Read a frame and send it, and then call [`Engine::handle_sent`](crate::Engine::handle_sent).
    Send(SendRequest),
    /// Give [`Engine::handle_list`](crate::Engine::handle_list) the metadata of spooled frames.
    List {
        /// The lowest number to list.
        from: u64,
    },
}

/// A frame to send, and the context that has to go ahead of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SendRequest {
    /// The frame's number.
    pub number: u64,
    /// Whether to send a catalog of the frame's session first.
    pub with_catalog: bool,
    /// The epoch of a keyframe whose parts to send between the catalog and the frame.
    pub with_keyframe: Option<u32>,
}

/// What the driver has to do for a link, ahead of any lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// Send the running session's latest catalog again, or make its first. The collector may not know
    /// the session, and cannot answer without it.
    Catalog,
    /// Send a new floor frame with this value, and then call
    /// [`Engine::handle_floor_sent`](crate::Engine::handle_floor_sent). It is not spooled.
    Floor(u64),
    /// The collector keeps ignoring the frame with this number, while it acknowledges later ones.
    /// The frame's lane rests for a minute, unless the driver [discards](crate::Engine::discard) it.
    Refused(u64),
}
