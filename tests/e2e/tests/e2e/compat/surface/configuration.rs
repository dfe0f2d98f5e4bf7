//! The keys of the agent's configuration file.

use emberwire_e2e::Run;

use super::{Lines, check};
use crate::compat::programs::Version::{self, Current, Released};
use crate::host::Folder;

#[test]
#[ignore = "needs the first release"]
fn every_released_key_is_known() {
    let mut released = Lines::new();
    for table in ["", "model."] {
        // The complaint about an unknown key lists the known ones.
        let complaint = complaint(Released, &format!("{table}no-such-key"));
        let known =
            complaint.split_once("expected one of").unwrap().1.split('`').skip(1).step_by(2);
        released.extend(known.map(|key| format!("{table}{key}")));
    }
    let is_known = |key: &str| !complaint(Current, key).contains("unknown field");
    assert!(!is_known("no-such-key") && !is_known("model.no-such-key"));
    check("configuration.txt", &released, is_known);
}

/// What the agent says of a file that gives `key` a value which no key takes.
fn complaint(version: Version, key: &str) -> String {
    let folder = Folder::new();
    let setting = key.replace("model.", "[[model]]\n");
    folder.write("agent.toml", format!("{setting} = [[0.5]]\n"));
    let mut agent = version.command(&folder, "emberwire-agent run --config agent.toml --count 1");
    agent.run().failure(1, "agent.toml").stderr
}
