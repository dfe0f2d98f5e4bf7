//! The file in which one run of the agent leaves word for the next.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::log::say;

const FILE: &str = "boot";

/// One run of the agent. The file has a line for each field.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub boot_id: String,
    /// How the boot before ended.
    pub reason: String,
    /// Whether the run ended in good order.
    pub has_stopped: bool,
    /// The checksums of the crash dumps that were there at its start.
    pub dumps: Vec<u32>,
}

/// The file, and what this run has written to it.
pub struct BootRecord {
    /// Without a state directory, nothing is remembered.
    path: Option<PathBuf>,
    saved: Mutex<Option<Run>>,
}

impl BootRecord {
    pub fn new(state_dir: Option<&Path>) -> Self {
        Self { path: state_dir.map(|folder| folder.join(FILE)), saved: Mutex::default() }
    }

    /// The run before, unless there was none or its file is damaged.
    pub(super) fn load(&self) -> Option<Run> {
        let text = fs::read_to_string(self.path.as_ref()?).ok()?;
        let [boot_id, reason, state, dumps] = text.lines().collect::<Vec<_>>()[..] else {
            return None;
        };
        let dumps = dumps.split(' ').filter_map(|checksum| checksum.parse().ok()).collect();
        let has_stopped = state == "stopped";
        Some(Run { boot_id: boot_id.into(), reason: reason.into(), has_stopped, dumps })
    }

    pub(super) fn save(&self, run: Run) {
        let mut saved = self.saved.lock().unwrap_or_else(PoisonError::into_inner);
        self.write(saved.insert(run));
    }

    /// Notes that this run ends in good order, as it does when the box shuts down.
    pub fn note_orderly_stop(&self) {
        if let Some(run) = &mut *self.saved.lock().unwrap_or_else(PoisonError::into_inner) {
            run.has_stopped = true;
            self.write(run);
        }
    }

    fn write(&self, Run { boot_id, reason, has_stopped, dumps }: &Run) {
        let Some(path) = &self.path else { return };
        let state = if *has_stopped { "stopped" } else { "running" };
        let dumps: Vec<_> = dumps.iter().map(u32::to_string).collect();
        let text = format!("{boot_id}\n{reason}\n{state}\n{}\n", dumps.join(" "));
        if let Err(error) = replace(path, &text) {
            say!("cannot write {}, so a reboot may be misjudged: {error}", path.display());
        }
    }
}

/// The file must outlast a loss of power, which is what it is there to show.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}
