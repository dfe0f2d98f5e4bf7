//! `emberwire keygen`: a new fleet key, or one node's key derived from it.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueHint;
use emberwire_host::{Error, Keys};

use crate::console::say;
use crate::usage::Usage;

const EXAMPLES: &str = "\
Examples:
  emberwire keygen -o fleet.key                                for the collector
  emberwire keygen -o box-7.key --from fleet.key --node box-7  for one box";

/// Make a fleet key, or derive a node's key from one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The key file to create. Only its owner can read it
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// Derive from the first fleet key in this file
    #[arg(long, value_name = "FLEET_KEY", requires = "node", value_hint = ValueHint::FilePath)]
    from: Option<PathBuf>,
    /// The name under which the box sends
    #[arg(long, value_name = "NAME", requires = "from")]
    node: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    if args.output.as_os_str() == "-" {
        bail!(Usage("a key is never printed; give -o a file name".into()));
    }
    let keys = match args.from.as_deref().zip(args.node.as_deref()) {
        Some((from, node)) => derive(&Keys::load(from)?, node)?,
        None => Keys::generate()?,
    };
    let path = args.output.display();
    match keys.save(&args.output) {
        Err(error) if error.io_kind() == Some(ErrorKind::AlreadyExists) => {
            bail!("{path} exists, and is not replaced: what its key sealed would be lost")
        }
        saved => saved?,
    }
    match &args.node {
        Some(node) => say!("wrote the key of node {node:?} to {path}"),
        None => say!("wrote a fleet key to {path}; give each box its own with --from and --node"),
    }
    Ok(())
}

fn derive(fleet: &Keys, node: &str) -> Result<Keys> {
    if fleet.denies(node) {
        bail!("node {node:?} is on that file's deny-list; give the box another name");
    }
    match fleet.only_for(node) {
        Err(error @ Error::NodeName(_)) => bail!(Usage(error.to_string())),
        derived => Ok(derived?),
    }
}
