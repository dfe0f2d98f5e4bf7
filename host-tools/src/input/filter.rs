//! Which records a command looks at.

use clap::ValueEnum;
use emberwire_schema::time::{Conventions, parse_duration};
use emberwire_schema::{Kind, Record, UnixMillis};

use crate::units;
use crate::usage::Usage;

/// `--kind`, `--node`, `--since` and `--until`.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Selection")]
pub(crate) struct Filter {
    /// Only records of this kind (repeat it, or separate with commas)
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',', ignore_case = true)]
    pub kinds: Vec<KindArg>,
    /// Only records of this node (repeat it for several)
    #[arg(long = "node", value_name = "NAME")]
    pub nodes: Vec<String>,
    /// Only records from this time on: 2026-06-08T22:40:00Z, 2026-06-08 (UTC), or 2h for two
    /// hours ago
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    pub since: Option<UnixMillis>,
    /// Only records before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    pub until: Option<UnixMillis>,
}

/// A value of `--kind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum KindArg {
    #[value(alias = "samples")]
    Sample,
    Inventory,
    #[value(alias = "compile")]
    Compilation,
    Inference,
    #[value(alias = "events")]
    Event,
    Loss,
}

impl From<KindArg> for Kind {
    fn from(kind: KindArg) -> Self {
        match kind {
            KindArg::Sample => Self::Sample,
            KindArg::Inventory => Self::Inventory,
            KindArg::Compilation => Self::Compilation,
            KindArg::Inference => Self::Inference,
            KindArg::Event => Self::Event,
            KindArg::Loss => Self::Loss,
        }
    }
}

impl Filter {
    pub fn check(&self) -> Result<(), Usage> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            return Err(Usage("--since must be earlier than --until".into()));
        }
        Ok(())
    }

    /// The filter for all that the selected nodes ever sent.
    pub fn nodes_only(&self) -> Self {
        Self { nodes: self.nodes.clone(), ..Self::default() }
    }

    pub fn admits(&self, record: &Record) -> bool {
        (self.kinds.is_empty() || self.kinds.iter().any(|&kind| record.body.kind() == kind.into()))
            && (self.nodes.is_empty() || self.nodes.iter().any(|node| **node == *record.node))
            && self.since.is_none_or(|since| record.time >= since)
            && self.until.is_none_or(|until| record.time < until)
    }
}

/// Reads a time on the command line: a definite one, `now`, or a duration before now.
pub(crate) fn parse_time(text: &str) -> Result<UnixMillis, String> {
    let ago = match text {
        "now" => "0s",
        _ => text.trim_start_matches('-').trim_end_matches(" ago"),
    };
    // A bare 0 could as well be Unix time, so it is refused below.
    if ago != "0"
        && let Ok(ago) = parse_duration(ago)
    {
        return Ok(UnixMillis(units::now().0 - ago.as_millis() as i64));
    }
    let parsed = Conventions::default().parse(text);
    parsed.map(|parsed| parsed.time).map_err(|cause| format!("it {cause}"))
}
