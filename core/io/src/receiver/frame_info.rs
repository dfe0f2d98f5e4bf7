//! What a receiver says about a frame when asked to.

use emberwire_core::receive::Arrival;
use emberwire_core::{Form, Origin, Role, SessionId};

/// A frame that has passed its check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameInfo {
    /// Its sender's name.
    pub node: Box<str>,
    /// Its sender's session.
    pub session: SessionId,
    /// How it is wrapped.
    pub form: Form,
    /// What it carries.
    pub role: Role,
    /// Its counter, unless it is bare.
    pub counter: Option<u32>,
    /// Its bytes as a datagram: header, packet and check.
    pub len: u16,
    /// Its bytes on a byte stream, with COBS and the delimiter.
    pub stream_len: u16,
    /// Whether it came earlier, and had to wait for its catalog or keyframe.
    pub was_held: bool,
}

impl FrameInfo {
    pub(super) fn new(origin: &Origin<'_>, arrival: &Arrival<'_>) -> Self {
        let Arrival { bytes, counter, role, sealed, was_held, .. } = *arrival;
        let form = match counter {
            None => Form::Bare,
            Some(_) if sealed => Form::Sealed,
            Some(_) => Form::Tagged,
        };
        let mut stream = Vec::new();
        crate::append_frame(&mut stream, bytes);
        let (node, session) = (origin.node.into(), origin.session);
        let (len, stream_len) = (bytes.len() as u16, stream.len() as u16);
        Self { node, session, form, role, counter, len, stream_len, was_held }
    }
}
