//! What a process is called: its name, and its systemd unit or its container.

use std::path::Path;

use crate::providers::files::Files;

/// The digits of a container's id, and as many as `docker ps` shows.
const CONTAINER_ID: usize = 64;
const SHORT_ID: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub name: String,
    /// Such as `triton.service` or `container:3f2a1b9c0d4e`. It is empty if there is none.
    pub unit: String,
}

impl Identity {
    /// Gives `None` for a process that has ended.
    pub fn of(files: &Files, root: &Path, pid: u32) -> Option<Self> {
        let text = |file: &str| files.text(&root.join(format!("{pid}/{file}")))?.ok();
        let from_stat = || Some(text("stat")?.split_once('(')?.1.rsplit_once(')')?.0.to_owned());
        let mut name = text("comm").or_else(from_stat)?;
        // The kernel's workers have names like `kworker/3:1-events`, which change all the time.
        if name.starts_with("kworker/") {
            name.truncate("kworker".len());
        }
        let unit = text("cgroup").and_then(|groups| groups.lines().rev().find_map(unit));
        Some(Self { name, unit: unit.unwrap_or_default() })
    }

    /// A process of which only the id is known.
    pub fn unknown(pid: u32) -> Self {
        Self { name: format!("pid {pid}"), unit: String::new() }
    }
}

/// Whether `root` shows the host's processes. Only there is the second one the kernel's own.
pub fn is_hosts_procfs(files: &Files, root: &Path) -> bool {
    files.constant(&root.join("2/comm")).as_deref() == Some("kthreadd")
}

/// The container in a line like `0::/system.slice/docker-ID.scope`, or else the innermost unit.
fn unit(line: &str) -> Option<String> {
    let path = line.splitn(3, ':').nth(2)?;
    let is_id =
        |word: &&str| word.len() == CONTAINER_ID && word.bytes().all(|it| it.is_ascii_hexdigit());
    if let Some(id) = path.rsplit(['/', '-', '.', ':']).find(is_id) {
        return Some(format!("container:{}", &id[..SHORT_ID]));
    }
    path.rsplit('/')
        .find(|part| part.ends_with(".service") || part.ends_with(".scope"))
        .map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_group_names_the_container_or_the_unit() {
        let id = "3f2a1b9c0d4e".repeat(6)[..64].to_owned();
        let container = Some("container:3f2a1b9c0d4e");
        for (line, expected) in [
            ("0::/system.slice/triton.service".into(), Some("triton.service")),
            ("0::/user.slice/user@1000.service/app.slice/a.service/x".into(), Some("a.service")),
            (format!("0::/system.slice/docker-{id}.scope"), container),
            (format!("4:cpu,cpuacct:/docker/{id}"), container),
            (format!("0::/kubepods.slice/pod1.slice/cri-containerd-{id}.scope"), container),
            (
                format!("0::/system.slice/containerd.service/pod1.slice:cri-containerd:{id}"),
                container,
            ),
            ("0::/".to_owned(), None),
        ] {
            assert_eq!(unit(&line).as_deref(), expected, "{line}");
        }
    }
}
