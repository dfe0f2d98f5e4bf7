//! `cargo xtask demo`: the main job from end to end, with what this machine has or can install.

mod screen;
mod stream;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use emberwire_e2e::root;
use emberwire_e2e::tools::{Loader, Tvm};
use serde_json::Value;

use crate::shell::{self, Progress};
use crate::{install, tools};

/// The programs that do the job.
pub struct Programs {
    pub agent: PathBuf,
    pub emberwire: PathBuf,
    /// The folder that holds the Python package.
    pub hooks: PathBuf,
}

/// A compiled model, and the entries that its compile left.
struct Model {
    library: PathBuf,
    compile_log: PathBuf,
}

/// The environment in which the agent finds a GPU.
type Environment = Vec<(&'static str, OsString)>;

pub fn run() -> Result<()> {
    // The same arguments as the tests use, so that they find it built.
    let build = "build --workspace --examples --bin emberwire-agent --bin emberwire";
    Progress::of("Building the agent and the host tools", |progress| {
        progress.run(emberwire_e2e::cargo().args(build.split(' ')))
    })?;
    let programs = Programs {
        agent: emberwire_e2e::agent_path().into(),
        emberwire: emberwire_e2e::emberwire_path().into(),
        hooks: root().join("agent/python/src"),
    };
    let dir = root().join("target/demo");
    if dir.exists() {
        fs::remove_dir_all(&dir)?;
    }
    fs::create_dir_all(&dir)?;
    main_job(&programs, &dir)?;

    let short = |path: &Path| path.strip_prefix(root()).unwrap_or(path).display().to_string();
    let (emberwire, capture) = (short(&programs.emberwire), short(&dir.join(stream::CAPTURE)));
    println!("\nThe stream is saved. Look at it with:");
    for command in ["top", "decode", "compile report"] {
        println!("  {emberwire} {command} {capture}");
    }
    Ok(())
}

/// Compiles a model, then streams and decodes, with its files in `dir`. Returns what it showed.
pub fn main_job(programs: &Programs, dir: &Path) -> Result<String> {
    let model = match install::one(tools::TVM_FFI) {
        Ok(()) => Some(compile(programs, dir)?),
        Err(error) => {
            eprintln!("{error:#}\nWithout TVM there will be no compile and no inference records.");
            None
        }
    };
    let gpu = find_gpu(&programs.agent)?;
    stream::run(programs, dir, model.as_ref(), gpu)
}

fn compile(programs: &Programs, dir: &Path) -> Result<Model> {
    let model = Model { library: dir.join("cnn.so"), compile_log: dir.join("cnn.pb") };
    let mut python = Tvm::Ffi.python();
    python.env("PYTHONPATH", &programs.hooks).env("EMBERWIRE_TO", &model.compile_log);
    python.arg(root().join("agent/python/examples/cnn.py")).arg(&model.library);
    Progress::of("Compiling a small CNN with TVM", |progress| progress.run(&mut python))?;
    Ok(model)
}

/// Prefers a real GPU, through the box's loader or else ours, and says which it took.
fn find_gpu(agent: &Path) -> Result<Environment> {
    let mut environment = Environment::new();
    if !has_gpu(agent, &environment)? {
        if let Err(error) = install::one(tools::LEVEL_ZERO) {
            eprintln!("{error:#}\nWithout Level Zero there will be only the box's own sensors.");
            return Ok(environment);
        }
        environment.push(("LD_LIBRARY_PATH", Loader::Current.library_path()));
        if !has_gpu(agent, &environment)? {
            let build = |_: &Progress| Ok(emberwire_e2e::sim_driver());
            let driver = Progress::of("Building the simulated GPU driver", build)?;
            environment.push(("ZE_ENABLE_ALT_DRIVERS", driver.into()));
            println!("\nThis box has no Level Zero GPU: the real loader drives a simulated one.");
            return Ok(environment);
        }
    }
    println!("\nLevel Zero drives this box's own GPU.");
    Ok(environment)
}

fn has_gpu(agent: &Path, environment: &Environment) -> Result<bool> {
    let mut probe = Command::new(agent);
    probe.args(["probe", "--format", "json"]).envs(environment.clone());
    let report: Value = serde_json::from_slice(&shell::read(&mut probe)?)?;
    let mut runtimes = report["runtimes"].as_array().into_iter().flatten();
    Ok(runtimes.any(|runtime| runtime["name"] == "Level Zero" && runtime["available"] == true))
}
