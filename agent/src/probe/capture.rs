//! Saves the files that `probe` has read in a tar archive, from which they can be read again.
//!
//! The archive has sysfs at its top, and procfs in the folder `proc`. The providers keep what names
//! users' programs and data out of the journal. What is left of addresses and serial numbers is in
//! the names of some devices, and is replaced here.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

use crate::providers::files::{Use, name_of};
use crate::providers::sysfs::Sysfs;

/// The links that providers follow or take a name from, without reading a file behind them.
const LINKS: [&str; 2] = ["device", "driver"];
/// A hardware address has this many hexadecimal digits, and a serial number at least as many.
const SERIAL_DIGITS: usize = 12;

enum Node {
    Folder,
    File(String),
    /// The target is a path from the top of the archive.
    Link(PathBuf),
}

/// What the archive is to hold, by the paths in it.
type Tree = BTreeMap<PathBuf, Node>;

/// Writes the archive. `findings` is what `probe` made of the files, and has what the vendors'
/// libraries said, which no file holds.
pub fn save(path: &Path, sysfs: &Sysfs, proc_root: &Path, findings: &str) -> io::Result<()> {
    let mut tree = Tree::from([("proc".into(), Node::Folder)]);
    let top = fs::canonicalize(sysfs.root()).unwrap_or(sysfs.root().into());
    for (file, how) in sysfs.files().take_journal() {
        let node = match how {
            Use::Listed => None,
            Use::Read(text) => Some(Node::File(text)),
            // Reading a folder fails too, so a sensor that is blind here is blind in the replay.
            Use::Failed => Some(Node::Folder),
        };
        if let Ok(inside) = file.strip_prefix(proc_root) {
            tree.extend(node.map(|node| (Path::new("proc").join(inside), node)));
        } else if let Ok(inside) = file.strip_prefix(sysfs.root()).or(file.strip_prefix(&top))
            && let (Some(real), Some(node)) = (add_way(&mut tree, &top, inside), node)
        {
            tree.insert(real, node);
        }
    }

    let (mut archive, mut aliases) = (Builder::new(File::create(path)?), Aliases::default());
    tree.insert("probe.json".into(), Node::File(findings.into()));
    for (inside, node) in tree {
        let (mut header, name) = (Header::new_gnu(), aliases.scrub(&inside.to_string_lossy()));
        header.set_mode(if matches!(node, Node::File(_)) { 0o644 } else { 0o755 });
        header.set_size(0);
        match node {
            Node::Folder => {
                header.set_entry_type(EntryType::Directory);
                archive.append_data(&mut header, name, io::empty())?;
            }
            Node::File(text) => {
                let text = aliases.scrub_text(name_of(&inside), &text) + "\n";
                header.set_size(text.len() as u64);
                archive.append_data(&mut header, name, text.as_bytes())?;
            }
            Node::Link(target) => {
                let up = "../".repeat(inside.components().count() - 1);
                let target = aliases.scrub(&format!("{up}{}", target.display()));
                header.set_entry_type(EntryType::Symlink);
                archive.append_link(&mut header, name, target)?;
            }
        }
    }
    archive.into_inner()?.sync_all()
}

/// Adds the folders and the links on the way to `inside`, and returns where that really lies. Gives
/// `None` if it has gone, or if a link leads out of the tree.
fn add_way(tree: &mut Tree, top: &Path, inside: &Path) -> Option<PathBuf> {
    let mut real = PathBuf::new();
    for part in inside.components() {
        real.push(part);
        if top.join(&real).is_symlink() {
            let target = fs::canonicalize(top.join(&real)).ok()?.strip_prefix(top).ok()?.to_owned();
            if tree.insert(real, Node::Link(target.clone())).is_none() {
                add_way(tree, top, &target);
            }
            real = target;
        } else if !tree.contains_key(&real) && top.join(&real).is_dir() {
            tree.insert(real.clone(), Node::Folder);
            for link in LINKS.map(|link| real.join(link)) {
                if top.join(&link).is_symlink() {
                    add_way(tree, top, &link);
                }
            }
        }
    }
    Some(real)
}

/// The addresses and serial numbers that have been met. Each is replaced by its place here, so that
/// two devices stay two.
#[derive(Default)]
struct Aliases(Vec<String>);

impl Aliases {
    /// Only these files hold names. In the others, a long number is a count.
    fn scrub_text(&mut self, file: &str, text: &str) -> String {
        let name_then_counts = |line: &str| match line.rsplit_once(':') {
            Some((name, counts)) => format!("{}:{counts}", self.scrub(name)),
            None => line.into(),
        };
        match file {
            "dev" => text.lines().map(name_then_counts).collect::<Vec<_>>().join("\n"),
            // Numbers stand between its strings.
            "probe.json" => {
                let part = |(at, part): (usize, &str)| {
                    if at % 2 == 1 { self.scrub(part) } else { part.into() }
                };
                text.split('"').enumerate().map(part).collect::<Vec<_>>().join("\"")
            }
            _ if ["name", "type", "label"].iter().any(|end| file.ends_with(end)) => {
                self.scrub(text)
            }
            _ => text.into(),
        }
    }

    fn scrub(&mut self, text: &str) -> String {
        let (mut scrubbed, mut rest) = (String::new(), text);
        while let Some(first) = rest.chars().next() {
            let Some(length) = identifier_length(rest.as_bytes()) else {
                scrubbed.push(first);
                rest = &rest[first.len_utf8()..];
                continue;
            };
            let digits = rest[..length].replace([':', '-', '_'], "").to_lowercase();
            let known = self.0.iter().position(|known| *known == digits);
            let place = known.unwrap_or_else(|| {
                self.0.push(digits);
                self.0.len() - 1
            });
            scrubbed += &format!("id{place}");
            rest = &rest[length..];
        }
        scrubbed
    }
}

/// The length of the serial number or the hardware address with which `text` begins, if it does.
fn identifier_length(text: &[u8]) -> Option<usize> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let fits = |(at, byte): (usize, &u8)| match at % 3 {
        2 => b":-_".contains(byte),
        _ => byte.is_ascii_hexdigit(),
    };
    let in_pairs = text.get(..17).filter(|start| start.iter().enumerate().all(fits));
    in_pairs.map(<[u8]>::len).or((digits >= SERIAL_DIGITS).then_some(digits))
}
