//! The settings that include and exclude providers, devices and metrics.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clap::Args;
use emberwire_schema::descriptor::HOST;
use serde::{Deserialize, Deserializer, de};
use wildmatch::WildMatch;

use crate::log::say;

/// What is read and sent. A name counts if it matches the `include` list, or that is empty, and
/// does not match the `exclude` list.
#[derive(Args, Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Selection {
    /// Start only these providers. Commas separate names, and * and ? are wildcards
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(deserialize_with = "patterns")]
    include_providers: Vec<String>,

    /// Do not start these providers
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(deserialize_with = "patterns")]
    exclude_providers: Vec<String>,

    /// Read only these devices, mount points and interfaces, beside the host
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(deserialize_with = "patterns")]
    include_devices: Vec<String>,

    /// Do not read these devices, mount points and interfaces
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(deserialize_with = "patterns")]
    exclude_devices: Vec<String>,

    /// Send only these metrics. The others still raise their alerts
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(deserialize_with = "patterns")]
    include_metrics: Vec<String>,

    /// Do not send these metrics. They still raise their alerts
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(deserialize_with = "patterns")]
    exclude_metrics: Vec<String>,

    /// The patterns that have matched a name so far. Clones share them.
    #[arg(skip)]
    #[serde(skip)]
    matched: Arc<Mutex<BTreeSet<String>>>,
}

impl Selection {
    pub fn has_provider(&self, name: &str) -> bool {
        self.selects(&self.include_providers, &self.exclude_providers, name)
    }

    /// The host carries the node's alerts, so it always counts.
    pub fn has_device(&self, address: &str) -> bool {
        self.selects(&self.include_devices, &self.exclude_devices, address) || address == HOST
    }

    pub fn has_metric(&self, name: &str) -> bool {
        self.selects(&self.include_metrics, &self.exclude_metrics, name)
    }

    /// A pattern for providers that matches none of `names`, and so is a mistake.
    pub fn unknown_provider(&self, names: &[&str]) -> Option<&str> {
        let patterns = self.include_providers.iter().chain(&self.exclude_providers);
        patterns
            .map(|pattern| pattern.trim())
            .find(|pattern| !pattern.is_empty() && !names.iter().any(|name| matches(pattern, name)))
    }

    /// Names each pattern for devices or metrics that has matched nothing. That is no error, since
    /// one file may serve boxes of several kinds, and hardware may come later.
    pub fn warn_of_unmatched(&self) {
        let matched = self.matched();
        for (setting, patterns) in [
            ("include-devices", &self.include_devices),
            ("exclude-devices", &self.exclude_devices),
            ("include-metrics", &self.include_metrics),
            ("exclude-metrics", &self.exclude_metrics),
        ] {
            for pattern in
                patterns.iter().filter(|it| !it.trim().is_empty() && !matched.contains(*it))
            {
                say!("{pattern:?} in {setting} matches nothing so far: `probe` shows the names");
            }
        }
    }

    fn selects(&self, include: &[String], exclude: &[String], name: &str) -> bool {
        let is_listed = |list: &[String]| {
            let found = list.iter().filter(|pattern| matches(pattern, name));
            found.inspect(|pattern| self.note_match(pattern)).count() > 0
        };
        let includes_all = include.iter().all(|pattern| pattern.trim().is_empty());
        let (is_included, is_excluded) = (is_listed(include), is_listed(exclude));
        (includes_all || is_included) && !is_excluded
    }

    fn note_match(&self, pattern: &str) {
        let mut matched = self.matched();
        if !matched.contains(pattern) {
            matched.insert(pattern.into());
        }
    }

    fn matched(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.matched.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Case is ignored, because vendors' tools print PCI addresses in capitals.
fn matches(pattern: &str, name: &str) -> bool {
    WildMatch::new(&pattern.trim().to_ascii_lowercase()).matches(&name.to_ascii_lowercase())
}

/// Reads a list of the file, or a string as its flag would be read.
fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    struct Patterns;

    impl<'de> de::Visitor<'de> for Patterns {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a name or a list of names")
        }

        fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
            Ok(text.split(',').map(Into::into).collect())
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(list))
        }
    }
    deserializer.deserialize_any(Patterns)
}
