//! The agent's side of a TVM worker: loading a model, and measuring one round of runs.

use std::ffi::OsStr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use emberwire_schema::pb::v1::{self, inference::Verdict};
use emberwire_tvm::{Device, POLITE_ENV};

use super::array::Array;
use super::check::{Comparison, Coverage, Tolerance};
use super::npy;
use super::protocol::{Answer, InputArray, Load, Operator, Request};
use crate::config::model::ModelSettings;
use crate::outbox::Outbox;
use crate::worker::Worker;

/// The longest operator name that is reported. Fusion makes some of hundreds of bytes.
const MAX_NAME: usize = 128;

/// A TVM worker. Its errors are a [`Failure`](crate::worker::Failure) if it died or hung.
pub struct TvmClient {
    worker: Worker<Request, Answer>,
    timeout: Duration,
}

/// What one round of runs found.
pub struct Measurement {
    /// The record to send, still without the operators' times.
    pub result: v1::Inference,
    /// How an output differed from the expected one.
    pub mismatch: Option<String>,
    /// How many of the outputs the verdict is about.
    pub coverage: Coverage,
}

/// One operator's time in each profiled run.
struct OperatorSamples {
    name: String,
    calls: u32,
    times_ns: Vec<u64>,
}

/// Sends a request, and takes apart the one kind of answer that it can have.
macro_rules! ask {
    ($client:expr, $request:expr, $answer:pat => $value:expr) => {
        match $client.worker.call(&$request, $client.timeout)? {
            $answer => $value,
            Answer::Refused(reason) => bail!(reason),
            _ => bail!("the worker answered another question"),
        }
    };
}

impl TvmClient {
    /// A client whose worker starts with the first request. `timeout` applies to loading, and to each run.
    pub fn new(name: &str, tvm_lib: Option<&Path>, timeout: Duration) -> Self {
        let args = ["tvm-worker", "--"].map(OsStr::new).into_iter();
        let mut worker = Worker::new(name, args.chain(tvm_lib.map(Path::as_os_str)));
        for (key, value) in POLITE_ENV {
            if std::env::var_os(key).is_none() {
                worker.set_env(key, value);
            }
        }
        Self { worker, timeout }
    }

    /// Reports each crash and hang as an event.
    pub fn reporting_to(self, outbox: Outbox) -> Self {
        Self { worker: self.worker.reporting_to(outbox), ..self }
    }

    /// Whether the process that was last given a model is still there.
    pub fn is_running(&self) -> bool {
        self.worker.is_running()
    }

    /// Ends the process. The next request starts another.
    pub fn stop(&mut self) {
        self.worker.stop();
    }

    /// The runtime's version and path.
    pub fn describe(&mut self) -> Result<String> {
        Ok(ask!(self, Request::Describe, Answer::Text(text) => text))
    }

    /// The names of the global functions.
    pub fn functions(&mut self, device: Device) -> Result<Vec<String>> {
        let request = Request::ListFunctions { device: device.to_string() };
        Ok(ask!(self, request, Answer::Names(names) => names))
    }

    /// Loads a model and its files. Returns its kind and the runtime's version, in words.
    pub fn load(&mut self, model: &ModelSettings) -> Result<String> {
        let inputs = model.input.iter().map(|input| {
            Ok(InputArray { name: input.name.clone(), array: npy::read(&input.path)? })
        });
        let load = Load {
            path: model.path.clone().into(),
            device: model.device().to_string(),
            allow_cpu: model.allow_cpu,
            function: model.function.clone(),
            inputs: inputs.collect::<Result<_>>()?,
            expected: model.expected.iter().map(|path| npy::read(path)).collect::<Result<_>>()?,
            tolerance: Tolerance {
                relative: model.relative_tolerance(),
                absolute: model.absolute_tolerance(),
            },
        };
        Ok(ask!(self, Request::Load(load), Answer::Text(text) => text))
    }

    /// Runs the loaded model once to warm up, and then `runs` times, or fewer once it has used up
    /// its `budget`. All runs are checked.
    pub fn measure(
        &mut self,
        model: &ModelSettings,
        runs: u32,
        budget: Duration,
    ) -> Result<Measurement> {
        let (mut times, mut comparison) = (Vec::new(), Comparison::default());
        let mut outputs = 0;
        let start = Instant::now();
        while times.len() < 2 || times.len() <= runs as usize && start.elapsed() < budget {
            // Batches are short, so that the timeout is in effect that of one run.
            let within = (self.timeout / 100).min(budget.saturating_sub(start.elapsed()));
            let request = Request::Run { runs: runs + 1 - times.len() as u32, within };
            let batch = ask!(self, request, Answer::Runs(batch) => batch);
            outputs = outputs.max(batch.output_count);
            times.extend(batch.times.into_iter().map(nanoseconds));
            comparison.merge(batch.comparison);
        }
        let verdict = match comparison.mismatch {
            _ if model.expected.is_empty() => Verdict::Unchecked,
            None => Verdict::Match,
            Some(_) => Verdict::Mismatch,
        };
        let result = v1::Inference {
            model: model.name(),
            runs: times.len() as u32 - 1,
            latency: latency(times.split_off(1)),
            operators: Vec::new(),
            verdict: verdict.into(),
            max_error: comparison.max_error,
        };
        let coverage = Coverage { checked: model.expected.len().min(outputs), outputs };
        Ok(Measurement { result, mismatch: comparison.mismatch, coverage })
    }

    /// The `limit` slowest operators, each with its median time in `passes` more runs.
    pub fn operators(&mut self, passes: u32, limit: usize) -> Result<Vec<v1::OperatorTime>> {
        if limit == 0 {
            return Ok(Vec::new());
        }
        let mut seen: Vec<OperatorSamples> = Vec::new();
        for _ in 0..passes {
            for Operator { name, calls, total } in
                ask!(self, Request::Profile, Answer::Operators(all) => all)
            {
                let time = nanoseconds(total);
                match seen.iter_mut().find(|known| known.name == name) {
                    Some(known) => known.times_ns.push(time),
                    None => seen.push(OperatorSamples { name, calls, times_ns: vec![time] }),
                }
            }
        }
        let mut slowest: Vec<v1::OperatorTime> = Vec::new();
        for OperatorSamples { name, calls, times_ns } in seen {
            let total_ns = latency(times_ns).unwrap_or_default().p50_ns;
            let name = name.chars().take(MAX_NAME).collect();
            let rank = slowest.partition_point(|other| other.total_ns >= total_ns);
            slowest.insert(rank, v1::OperatorTime { name, calls, total_ns });
        }
        slowest.truncate(limit);
        Ok(slowest)
    }

    /// The outputs of the last run.
    pub fn outputs(&mut self) -> Result<Vec<Array>> {
        Ok(ask!(self, Request::Outputs, Answer::Outputs(outputs) => outputs))
    }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Percentiles by nearest rank, so that each is a time that was measured.
fn latency(mut times: Vec<u64>) -> Option<v1::Latency> {
    times.sort_unstable();
    let (&min_ns, &max_ns) = times.first().zip(times.last())?;
    let [p50_ns, p90_ns, p99_ns] = [50, 90, 99].map(|p| times[(times.len() * p).div_ceil(100) - 1]);
    Some(v1::Latency { min_ns, p50_ns, p90_ns, p99_ns, max_ns })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let all = |l: v1::Latency| [l.min_ns, l.p50_ns, l.p90_ns, l.p99_ns, l.max_ns];
        assert_eq!(latency((1..=200).rev().collect()).map(all), Some([1, 100, 180, 198, 200]));
        assert_eq!(latency(vec![7]).map(all), Some([7; 5]));
        assert_eq!(latency(Vec::new()), None);
    }
}
