//! Turns a firmware's defmt log lines into text, with the strings in its ELF file.

use std::path::Path;
use std::{fs, panic};

use anyhow::{Context, Result};
use defmt_decoder::Table;
use emberwire_schema::pb::v1::Event;

use crate::console::say_once;

pub(crate) struct Logs(Table);

impl Logs {
    pub fn load(elf: &Path) -> Result<Self> {
        let table = || Table::parse(&fs::read(elf)?)?.context("it has no .defmt section");
        table().map(Self).with_context(|| format!("cannot read log strings from {}", elf.display()))
    }

    /// Fills in the level and the message. A line that does not fit the file keeps its bytes.
    pub fn expand(&self, event: &mut Event) {
        // The decoder trusts its input, and the bytes may come from another build.
        let decoded = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            let (frame, used) = self.0.decode(&event.defmt).ok()?;
            let level = frame.level().map_or("", |level| level.as_str());
            (used == event.defmt.len()).then(|| (level.into(), frame.display_message().to_string()))
        }));
        match decoded {
            Ok(Some(line)) => {
                (event.name, event.message) = line;
                event.defmt.clear();
            }
            _ => say_once(
                "a log line does not fit the ELF file: is it the build that the node runs?",
            ),
        }
    }
}
