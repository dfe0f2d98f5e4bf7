//! Takes from a worker the capabilities that are granted for the agent's own readings.

use rustix::io::Result;
use rustix::thread::{self, CapabilitySet};

/// They are for other users' processes and for the kernel's log. With the first, vendor code or a
/// model could take over any process on the box.
const AGENTS_ALONE: [CapabilitySet; 2] = [CapabilitySet::SYS_PTRACE, CapabilitySet::SYSLOG];

/// Gives them up for good. Each thread has its own, so call this before starting any.
pub fn give_up() -> Result<()> {
    let mut sets = thread::capabilities(None)?;
    for capability in AGENTS_ALONE.into_iter().filter(|&it| sets.permitted.contains(it)) {
        // Root would get it back by starting a program. Either of these prevents that, but the
        // first takes CAP_SETPCAP, which the shipped unit does not grant.
        thread::remove_capability_from_bounding_set(capability)
            .or_else(|_| thread::set_no_new_privs(true))?;
    }
    for set in [&mut sets.effective, &mut sets.permitted, &mut sets.inheritable] {
        set.remove(CapabilitySet::from_iter(AGENTS_ALONE));
    }
    // The kernel takes them out of the ambient set too.
    thread::set_capabilities(None, sets)
}
