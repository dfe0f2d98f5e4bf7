//! Canaries: models that `run` times and checks on a schedule, each in a worker of its own.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use emberwire_schema::Body;
use emberwire_schema::descriptor::alert::Alert;
use emberwire_schema::pb::v1::event::Kind;
use emberwire_tvm::Device;

use super::DEFAULT_TIMEOUT;
use super::client::TvmClient;
use crate::config::canary::CanarySettings;
use crate::config::model::ModelSettings;
use crate::config::sampling::SamplingSettings;
use crate::config::value::Period;
use crate::log::say;
use crate::outbox::Outbox;
use crate::providers::standing;
use crate::schedule::Grid;
use crate::source::Sources;
use crate::usage::Usage;
use crate::worker::Failure;

const MAX_MODELS: usize = 16;
/// Most bytes in a model's name.
const MAX_NAME: usize = 64;
/// Timed runs in a round, unless the settings say otherwise.
const RUNS: u32 = 10;
/// Further runs in a round, in which the operators are timed.
const PASSES: u32 = 3;
/// How many of the slowest operators are reported, unless the settings say otherwise.
const OPERATORS: u16 = 10;
/// By default a round comes once in this many sampling intervals.
const SAMPLES_PER_ROUND: u32 = 10;
/// A message that does not change is reported again this often, for listeners that missed it.
const REMINDER_INTERVAL: Duration = Duration::from_secs(600);

/// Starts a thread for each model in the settings.
pub fn start(
    settings: &CanarySettings,
    sampling: &SamplingSettings,
    sources: &Sources,
) -> Result<()> {
    let default_interval =
        (sampling.interval() * SAMPLES_PER_ROUND).max(Duration::from_millis(100));
    // Models on one device take turns, or each would measure the others.
    let mut turns: Vec<(Device, Arc<Mutex<()>>)> = Vec::new();
    for mut model in models(settings)? {
        let shared = turns.iter().find(|(device, _)| *device == model.device());
        let turn = shared.map(|(_, turn)| turn.clone()).unwrap_or_default();
        turns.push((model.device(), turn.clone()));

        let Period(interval) = *model.interval.get_or_insert(Period(default_interval));
        let tvm_lib = settings.tvm_lib.clone();
        // However few samples `--count` asks for, each model gets one round.
        let mut hold = sampling.count.map(|_| sources.hold());
        sources.spawn("canary", move |context| {
            let mut canary = Canary::new(model, tvm_lib, context.outbox.clone());
            let mut grid = Grid::new(interval);
            while grid.wait(&context.shutdown).is_some() || hold.is_some() {
                let turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
                let succeeded = canary.round();
                drop((turn, hold.take()));
                if !succeeded {
                    // An interval of zero must not turn a failure into a busy loop.
                    context.shutdown.wait(Duration::from_millis(100));
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// The models, with the settings that apply to all filled in.
fn models(settings: &CanarySettings) -> Result<Vec<ModelSettings>> {
    let mut models = settings.model.clone();
    if !settings.model_input.is_empty() || !settings.model_expected.is_empty() {
        let [model] = &mut models[..] else {
            let text = "--model-input and --model-expected need exactly one --model; give several \
                        their files in [[model]] tables";
            bail!(Usage(text.into()));
        };
        if !settings.model_input.is_empty() {
            model.input.clone_from(&settings.model_input);
        }
        if !settings.model_expected.is_empty() {
            model.expected.clone_from(&settings.model_expected);
        }
    }
    if models.len() > MAX_MODELS {
        bail!(Usage(format!("at most {MAX_MODELS} models can be run")));
    }
    let mut seen = Vec::new();
    for model in &mut models {
        model.device = model.device.or(settings.device);
        model.interval = model.interval.or(settings.model_interval);
        // A mistyped flag should stop the command. A deployed box should keep reporting.
        if model.from_flag {
            for path in files(model) {
                path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
            }
        }
        let (name, device) = (model.name(), model.device());
        if name.len() > MAX_NAME {
            bail!(Usage(format!("give `{name}` a `name` of up to {MAX_NAME} bytes in [[model]]")));
        }
        if seen.contains(&(name.clone(), device)) {
            let text =
                format!("two models on {device} are called `{name}`: set `name` in [[model]]");
            bail!(Usage(text));
        }
        seen.push((name, device));
    }
    Ok(models)
}

fn files(model: &ModelSettings) -> impl Iterator<Item = &Path> {
    let inputs = model.input.iter().map(|input| &input.path);
    [&model.path].into_iter().chain(inputs).chain(&model.expected).map(PathBuf::as_path)
}

/// The metadata that changes when a file is written or replaced.
#[derive(PartialEq)]
struct FileStamp {
    inode: u64,
    len: u64,
    changed_ns: i128,
}

impl FileStamp {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let changed_ns = i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec());
        Some(Self { inode: file.ino(), len: file.len(), changed_ns })
    }
}

/// A stamp for each file that the model may load, or `None` where the file is missing.
fn stamps(model: &ModelSettings) -> Vec<Option<FileStamp>> {
    let graph = ["json", "params"].map(|extension| model.path.with_extension(extension));
    let paths = files(model).chain(graph.iter().map(PathBuf::as_path));
    paths.map(FileStamp::of).collect()
}

/// One model, and what its earlier rounds found.
struct Canary {
    model: ModelSettings,
    /// What its worker and its events are called.
    name: String,
    tvm_lib: Option<PathBuf>,
    outbox: Outbox,
    client: TvmClient,
    /// The files as the worker loaded them.
    stamps: Vec<Option<FileStamp>>,
    /// Whether this version of the files has yet to load for the first time.
    is_new: bool,
    can_profile: bool,
    failure: Reminder,
    /// Says that the verdict is about only some of the outputs.
    caveat: Reminder,
}

/// A message that is reported when it changes, and otherwise once in [`REMINDER_INTERVAL`].
#[derive(Default)]
struct Reminder {
    last_reported: Option<(String, Instant)>,
}

impl Reminder {
    /// Whether to report `text` now. If so, it counts as reported.
    fn is_due(&mut self, text: &str) -> bool {
        let is_fresh =
            |(last, at): &(String, Instant)| last == text && at.elapsed() < REMINDER_INTERVAL;
        let is_due = !self.last_reported.as_ref().is_some_and(is_fresh);
        if is_due {
            self.last_reported = Some((text.into(), Instant::now()));
        }
        is_due
    }
}

impl Canary {
    fn new(model: ModelSettings, tvm_lib: Option<PathBuf>, outbox: Outbox) -> Self {
        let name = format!("tvm/{}", model.name());
        Self {
            client: client(&name, &model, tvm_lib.as_deref(), &outbox),
            stamps: stamps(&model),
            is_new: true,
            can_profile: true,
            failure: Reminder::default(),
            caveat: Reminder::default(),
            model,
            name,
            tvm_lib,
            outbox,
        }
    }

    /// Runs one round, and sends its result or the reason why there is none. Returns whether there
    /// was a result.
    fn round(&mut self) -> bool {
        let stamps = stamps(&self.model);
        if stamps != self.stamps {
            // A new process is sure to run the new code, and does not wait out the back-off
            // that the old code's crashes caused.
            self.client = client(&self.name, &self.model, self.tvm_lib.as_deref(), &self.outbox);
            (self.stamps, self.is_new, self.can_profile) = (stamps, true, true);
            self.caveat = Reminder::default();
        }
        // While the model cannot run, the node must not pass for well on its earlier verdicts.
        let quiet = format!("quiet/{}", self.name);
        let Err(error) = self.measure() else {
            self.set_alert(&quiet, false, "the model runs again");
            self.failure = Reminder::default();
            return true;
        };
        // A crash or a hang has already been reported, by the worker's supervisor.
        if !error.is::<Failure>() {
            self.client.stop();
            let text = format!("{error:#}");
            if self.failure.is_due(&text) {
                self.report(Kind::WorkerFailed, &text);
            }
            self.set_alert(&quiet, true, &text);
        }
        false
    }

    fn measure(&mut self) -> Result<()> {
        if !self.client.is_running() {
            let description = self.client.load(&self.model)?;
            if std::mem::take(&mut self.is_new) {
                self.report(Kind::Notice, &format!("loaded ({description})"));
            }
        }
        let (runs, budget) = match self.model.runs {
            Some(runs) => (runs.0, Duration::MAX),
            // A slow model must not take the box from the work that it is there to watch.
            None => (RUNS, self.model.interval.map_or(Duration::MAX, |period| period.0 / 10)),
        };
        let mut round = self.client.measure(&self.model, runs, budget)?;
        let passes = PASSES.min(round.result.runs);
        if self.can_profile {
            match self.client.operators(passes, self.model.operators.unwrap_or(OPERATORS).into()) {
                Ok(operators) => round.result.operators = operators,
                // The latency and the verdict are worth having without them.
                Err(error) => {
                    self.can_profile = error.is::<Failure>();
                    self.report(Kind::Notice, &format!("no operator times: {error:#}"));
                }
            }
        }
        if let Some(caveat) = round.coverage.caveat().filter(|caveat| self.caveat.is_due(caveat)) {
            self.report(
                Kind::Notice,
                &format!("{caveat}, so its verdicts say nothing of the rest"),
            );
        }
        let device = self.model.device().to_string();
        self.outbox.send(Body::Inference { device, result: round.result });
        let message = round.mismatch.as_deref().unwrap_or("the output matches again");
        self.set_alert(&self.name, round.mismatch.is_some(), message);
        Ok(())
    }

    fn report(&self, kind: Kind, message: &str) {
        let message = shorten(message);
        say!("{}: {message}", self.name);
        self.outbox.event(&self.model.device().to_string(), kind, &self.name, message);
    }

    fn set_alert(&self, name: &str, stands: bool, message: &str) {
        let alert = Alert::new(&self.model.device().to_string(), name);
        if let Some(change) = standing::set(alert, stands, || shorten(message)) {
            change.announce(&self.outbox);
        }
    }
}

/// Cuts a message to what an event should carry. TVM's messages can quote whole programs.
fn shorten(message: &str) -> String {
    const MAX_CHARS: usize = 600;
    message.chars().take(MAX_CHARS).collect()
}

fn client(name: &str, model: &ModelSettings, tvm_lib: Option<&Path>, outbox: &Outbox) -> TvmClient {
    let timeout = model.timeout.map_or(DEFAULT_TIMEOUT, |period| period.0);
    TvmClient::new(name, tvm_lib, timeout).reporting_to(outbox.clone())
}
