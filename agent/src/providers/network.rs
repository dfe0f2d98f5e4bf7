//! The provider for the network interfaces of the agent's own network namespace.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;

use emberwire_schema::descriptor::table::TableKind;

use super::Environment;
use super::files::Files;
use super::provider::Provider;
use super::readings::{Missing, TableReading};
use crate::config::selection::Selection;
use crate::log::say;

/// How the names of containers' interfaces begin. Their traffic stays in the box, or is counted
/// again where it leaves.
const INTERNAL: [&str; 9] =
    ["veth", "docker", "br-", "cni", "flannel", "cali", "lxc", "podman", "virbr"];
/// Most interfaces that are listed.
const MAX_INTERFACES: usize = 16;

pub fn provider(environment: &Environment) -> Box<dyn Provider> {
    Box::new(Network {
        files: environment.sysfs.files().clone(),
        path: environment.proc_root.join("net/dev"),
        selection: environment.selection.clone(),
    })
}

struct Network {
    files: Files,
    path: PathBuf,
    selection: Arc<Selection>,
}

impl Provider for Network {
    fn name(&self) -> &'static str {
        "network"
    }

    fn is_slow(&self) -> bool {
        true
    }

    fn tables(&mut self) -> Vec<TableReading> {
        let mut reading = TableReading::new(TableKind::Network);
        let all = self.files.required_text(&self.path).and_then(|text| parse(&text));
        let mut interfaces = reading.require(&self.path, all).unwrap_or_default();
        interfaces.retain(|(name, counts)| {
            let is_internal = name == "lo" || INTERNAL.iter().any(|start| name.starts_with(start));
            !is_internal && *counts != [0; 4] && self.selection.has_device(name)
        });
        if interfaces.len() > MAX_INTERFACES {
            say!("of {} interfaces, the {MAX_INTERFACES} busiest are listed", interfaces.len());
            interfaces.sort_by_key(|(_, counts)| Reverse(counts[0].saturating_add(counts[1])));
        }
        for (name, counts) in interfaces.iter().take(MAX_INTERFACES) {
            reading.table.push(&[name], &counts.map(Some));
        }
        vec![reading]
    }
}

/// Each interface's name, and its counts in the table's order. They start over when the interface
/// is made anew, as a modem's is at each reconnection.
fn parse(text: &str) -> Result<Vec<(String, [u64; 4])>, Missing> {
    let interface = |line: &str| {
        let (name, counts) = line.rsplit_once(':')?;
        let counts: Vec<u64> = counts.split_whitespace().map_while(|it| it.parse().ok()).collect();
        let [received, _, receive_errors, _, _, _, _, _, sent, _, send_errors, ..] = counts[..]
        else {
            return None;
        };
        Some((name.trim().to_owned(), [received, sent, receive_errors, send_errors]))
    };
    let all: Option<Vec<_>> = text.lines().skip(2).map(interface).collect();
    all.filter(|_| text.starts_with("Inter-|")).ok_or_else(Missing::garbled)
}
