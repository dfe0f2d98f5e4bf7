//! Key files.

use std::collections::HashSet;
use std::fmt::{self, Write as _};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use emberwire_core::receive::Keyring;
use emberwire_core::{FleetKey, MAX_NAME, NodeKey};
use zeroize::Zeroizing;

use crate::error::Error;
use crate::random::fill_random;

/// Most bytes in a key file: room to deny a hundred thousand nodes.
const MAX_FILE: u64 = 8 << 20;

/// The contents of a key file. Neither `Debug` nor `Display` shows a secret.
///
/// Each line is `fleet KEY`, `node KEY NAME` or `deny NAME`, with the key in 64 hex digits. A sender
/// uses the first key that fits its name. A receiver tries them all, which is how keys are rotated.
/// A name may stand in double quotes, and has to if it holds `#`, `,`, `;` or a quote.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    keys: Vec<Key>,
    denied: HashSet<String>,
}

#[derive(Clone, Debug)]
enum Key {
    Fleet(FleetKey),
    Node(NodeKey, String),
}

impl Keys {
    /// A new, random fleet key.
    pub fn generate() -> Result<Self, Error> {
        let mut bytes = Zeroizing::new([0; 32]);
        fill_random(&mut *bytes)?;
        Ok(FleetKey::from_bytes(*bytes).into())
    }

    /// Only the key with which `node` sends: what belongs on that box.
    pub fn only_for(&self, node: &str) -> Result<Self, Error> {
        if node.is_empty()
            || node.len() > MAX_NAME
            || node.trim() != node
            || node.contains(char::is_control)
        {
            return Err(Error::NodeName(node.into()));
        }
        Ok(Self { keys: vec![Key::Node(self.for_sending(node)?, node.into())], ..Self::default() })
    }

    /// The key with which `node` seals its frames.
    pub fn for_sending(&self, node: &str) -> Result<NodeKey, Error> {
        self.key(node, 0).ok_or_else(|| Error::NoKeyFor(node.into()))
    }

    /// The name on the first key, if that is a node's.
    pub fn node(&self) -> Option<&str> {
        if let Some(Key::Node(_, name)) = self.keys.first() { Some(name) } else { None }
    }

    /// Whether the node is shut out. What it sent earlier can still be read.
    pub fn denies(&self, node: &str) -> bool {
        self.denied.contains(node)
    }

    /// Reads a key file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(4096));
        File::open(path)
            .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
            .map_err(Error::during(format_args!("read the key file {}", path.display())))?;
        let fail = |line, problem| Error::KeyFile { path: path.into(), line, problem };
        if bytes.len() as u64 > MAX_FILE {
            return Err(fail(1, "this is over 8 MiB, and so no key file"));
        }
        let text = Zeroizing::new(emberwire_schema::text::decode(&bytes).into_owned());
        let mut keys = Self::default();
        let line_end = if text.contains('\n') { '\n' } else { '\r' };
        for (index, line) in text.split(line_end).enumerate() {
            // Files that were joined can have a byte order mark on any line.
            let line = line.trim_start_matches('\u{feff}').trim();
            keys.parse_line(line).map_err(|problem| fail(index + 1, problem))?;
        }
        if keys.keys.is_empty() {
            return Err(fail(1, "there is no key in this file; make one with `emberwire keygen`"));
        }
        Ok(keys)
    }

    /// Writes a key file that only its owner can read. An existing file is never replaced.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let mut text = Zeroizing::new(String::from("# emberwire keys. Keep this file secret.\n"));
        for key in &self.keys {
            let (word, secret, name) = match key {
                Key::Fleet(key) => ("fleet", key.as_bytes(), String::new()),
                Key::Node(key, name) => ("node", key.as_bytes(), format!(" {}", spelled(name))),
            };
            let _ = writeln!(text, "{word} {:x}{name}", base16ct::HexDisplay(secret));
        }
        self.denied.iter().for_each(|name| _ = writeln!(text, "deny {}", spelled(name)));
        let action = || Error::during(format!("create the key file {}", path.display()));
        let mut file =
            File::options().write(true).create_new(true).mode(0o600).open(path).map_err(action())?;
        let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
        written.inspect_err(|_| _ = fs::remove_file(path)).map_err(action())
    }

    fn parse_line(&mut self, line: &str) -> Result<(), &'static str> {
        let (word, rest) = first_word(line);
        let (secret, name) = first_word(rest);
        match &*word.to_ascii_lowercase() {
            _ if line.is_empty() || line.starts_with('#') => {}
            "fleet" if name.is_empty() || name.starts_with('#') => {
                self.keys.push(Key::Fleet(FleetKey::from_bytes(*parse_secret(secret)?)));
            }
            "node" if !name.is_empty() => {
                let key = NodeKey::from_bytes(*parse_secret(secret)?);
                self.keys.push(Key::Node(key, parse_name(name)?.into()));
            }
            "deny" if !rest.is_empty() => _ = self.denied.insert(parse_name(rest)?.into()),
            _ => return Err("expected `fleet KEY`, `node KEY NAME` or `deny NAME`"),
        }
        Ok(())
    }
}

/// Says how many keys and denied nodes there are.
impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, denied) = (self.keys.len(), self.denied.len());
        let plural = |count| if count == 1 { "" } else { "s" };
        write!(f, "{keys} key{}, {denied} denied node{}", plural(keys), plural(denied))
    }
}

impl From<FleetKey> for Keys {
    fn from(key: FleetKey) -> Self {
        Self { keys: vec![Key::Fleet(key)], ..Self::default() }
    }
}

impl Keyring for Keys {
    fn key(&self, node: &str, index: usize) -> Option<NodeKey> {
        let fits = |key: &&Key| !matches!(key, Key::Node(_, name) if name != node);
        self.keys.iter().filter(fits).nth(index).map(|key| match key {
            Key::Fleet(key) => key.for_node(node),
            Key::Node(key, _) => key.clone(),
        })
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// A comment, a list or a stray quote, if read as part of a name, would leave that node let in.
fn needs_quotes(name: &str) -> bool {
    name.contains(['#', ',', ';', '"', '\'', '“', '”', '‘', '’'])
}

fn spelled(name: &str) -> String {
    if needs_quotes(name) { format!("\"{name}\"") } else { name.into() }
}

fn parse_name(text: &str) -> Result<&str, &'static str> {
    match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None if needs_quotes(text) => Err(
            "expected one name and no comment; a name with # , ; or a quote needs double quotes",
        ),
        quoted => Some(quoted.unwrap_or(text))
            .filter(|name| (1..=MAX_NAME).contains(&name.len()))
            .ok_or("a node's name has 1 to 64 bytes"),
    }
}

fn parse_secret(hex: &str) -> Result<Zeroizing<[u8; 32]>, &'static str> {
    let mut secret = Zeroizing::new([0; 32]);
    match base16ct::mixed::decode(hex, &mut *secret) {
        Ok(decoded) if decoded.len() == 32 => Ok(secret),
        _ => Err("a key is exactly 64 hex digits"),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn load(text: &str) -> Result<Keys, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        Keys::load(file.path())
    }

    #[test]
    fn a_node_key_file_is_private_and_speaks_for_that_node_alone() {
        let directory = tempfile::tempdir().unwrap();
        let (fleet, path) = (Keys::generate().unwrap(), directory.path().join("box.key"));
        fleet.only_for("box 7").unwrap().save(&path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        let node = Keys::load(&path).unwrap();
        assert_eq!(
            node.for_sending("box 7").unwrap().as_bytes(),
            fleet.for_sending("box 7").unwrap().as_bytes()
        );
        assert!(matches!(node.for_sending("box 8"), Err(Error::NoKeyFor(_))));
        assert_eq!(
            fleet.save(&path).unwrap_err().io_kind(),
            Some(std::io::ErrorKind::AlreadyExists)
        );
    }

    #[test]
    fn a_file_from_any_editor_loads() {
        let keys =
            load(&format!("\u{feff}# keys\r\n\r\nFleet\t{}  \r\ndeny box 7\r\n", "aB".repeat(32)))
                .unwrap();
        assert!(keys.denies("box 7") && !keys.denies("box"));
    }

    #[test]
    fn any_name_can_be_saved_and_denied() {
        let directory = tempfile::tempdir().unwrap();
        for (index, name) in ["rack #4, left", "\"a\"", "it's"].into_iter().enumerate() {
            let path = directory.path().join(index.to_string());
            Keys::generate().unwrap().only_for(name).unwrap().save(&path).unwrap();
            let text = format!("{}deny \"{name}\"", fs::read_to_string(path).unwrap());
            let keys = load(&text).unwrap();
            assert!(keys.node() == Some(name) && keys.denies(name), "{name}");
        }
    }

    #[test]
    fn no_message_shows_a_secret() {
        let secret = "5e".repeat(32);
        for text in [
            format!("fleet {secret}0"),
            format!("flet {secret}"),
            format!("node {secret}"),
            "deny a # b".into(),
            "deny a, b".into(),
            "deny 'a'".into(),
            format!("node {secret} a # b"),
        ] {
            let message = load(&format!("\n{text}")).unwrap_err().to_string();
            assert!(message.contains("line 2") && !message.contains("5e5e"), "{message}");
        }
        let shown = format!("{:?}", load(&format!("fleet {secret}")).unwrap());
        assert!(!shown.contains("5e") && !shown.contains("94"), "{shown}");
    }
}
