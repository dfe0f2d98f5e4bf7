//! Models for classic TVM's graph executor.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use super::spec::{self, Spec};
use super::{Executor, Target};
use crate::abi;
use crate::error::{Error, Result};
use crate::generation::Abi;
use crate::reference::{Function, Module, Object, Tensor};

pub(super) struct Graph {
    target: Target,
    /// The only executor, because each one holds its own copy of the weights on the device.
    executor: Module,
    /// Why the executor cannot time operators, if it is not the debug executor.
    no_profiler: Option<String>,
    run: Function,
    specs: Vec<Spec>,
}

/// Where the graph and its weights are stored.
enum Definition {
    /// Inside the module, under this name.
    Factory { module: Module, name: String },
    /// In files of their own.
    Parts { kernels: Module, json: String, params: Option<Vec<u8>> },
}

impl Definition {
    fn detect(module: &Module, path: &Path, name: Option<&str>) -> Result<Option<Self>> {
        if module.find("get_graph_json", true)?.is_some() {
            let name = name.unwrap_or("default").to_owned();
            return Ok(Some(Self::Factory { module: module.clone(), name }));
        }
        let beside = |extension| {
            let path = path.with_extension(extension);
            match fs::read(&path) {
                Ok(bytes) => Ok(Some(bytes)),
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                Err(error) => Err(Error::Module { path, problem: error.into() }),
            }
        };
        let json = beside("json")?.and_then(|json| String::from_utf8(json).ok());
        match json.filter(|json| name.is_none() && json.contains("\"arg_nodes\"")) {
            Some(json) => {
                Ok(Some(Self::Parts { kernels: module.clone(), json, params: beside("params")? }))
            }
            None => Ok(None),
        }
    }

    /// An executor with its weights set. Only the debug executor can time operators.
    fn create(&self, Target { device, .. }: Target, debug: bool) -> Result<Module> {
        match self {
            Self::Factory { module, name } if debug => {
                module.function("debug_create")?.call((&**name, device))
            }
            Self::Factory { module, name } => module.function(name)?.call((device,)),
            Self::Parts { kernels, json, params } => {
                let suffix = if debug { "_debug" } else { "" };
                let create = abi::global(&format!("tvm.graph_executor{suffix}.create"))?;
                let executor: Module =
                    create.call((&**json, kernels, device.kind.0, device.index))?;
                if let Some(params) = params {
                    executor.function("load_params")?.call::<()>((&params[..],))?;
                }
                Ok(executor)
            }
        }
    }

    /// The names of the weights that an executor lists among its inputs.
    fn weights(&self) -> Result<Vec<String>> {
        match self {
            Self::Factory { module, .. } => keys(&module.function("get_graph_params")?.call(())?),
            Self::Parts { .. } => Ok(Vec::new()),
        }
    }
}

fn keys(map: &Object) -> Result<Vec<String>> {
    let pairs: Object = abi::builtin("MapItems")?.call((map,))?;
    pairs.items()?.into_iter().step_by(2).map(String::try_from).collect()
}

impl Graph {
    pub fn detect(
        target: Target,
        module: &Module,
        path: &Path,
        name: Option<&str>,
    ) -> Result<Option<Self>> {
        if target.runtime.abi() != Abi::Classic {
            return Ok(None);
        }
        let Some(definition) = Definition::detect(module, path, name)? else { return Ok(None) };
        // The debug executor runs a graph just as the plain one does, but not every build has it.
        let (executor, no_profiler) = match definition.create(target, true) {
            Ok(executor) => (executor, None),
            Err(error) => (definition.create(target, false)?, Some(error.to_string())),
        };

        let info: Object = executor.function("get_input_info")?.call(())?;
        let weights = definition.weights()?;
        let mut inputs = Vec::new();
        for name in keys(&abi::builtin("MapGetItem")?.call((&info, "shape"))?)? {
            if !weights.contains(&name) {
                let index: i64 = executor.function("get_input_index")?.call((&*name,))?;
                let slot = executor.function("get_input")?.call((index,))?;
                inputs.push((index, Spec::of(name, &slot)));
            }
        }
        inputs.sort_unstable_by_key(|(index, _)| *index);
        let specs = inputs.into_iter().map(|(_, spec)| spec).collect();
        let run = executor.function("run")?;
        Ok(Some(Self { target, executor, no_profiler, run, specs }))
    }

    /// `set_input` ignores a wrong name and checks only the byte count, so both are checked before.
    fn feed(&self, inputs: &[Tensor]) -> Result<()> {
        let set_input = self.executor.function("set_input")?;
        let mut inputs = self.specs.iter().zip(inputs);
        inputs.try_for_each(|(spec, input)| set_input.call((&*spec.name, input)))
    }
}

/// The part of the debug executor's report that is read.
#[derive(Deserialize)]
struct Report {
    calls: Vec<Call>,
}

#[derive(Deserialize)]
struct Call {
    #[serde(rename = "Name")]
    name: Name,
    #[serde(rename = "Duration (us)")]
    duration: Elapsed,
}

#[derive(Deserialize)]
struct Name {
    string: String,
}

#[derive(Deserialize)]
struct Elapsed {
    microseconds: f64,
}

impl Executor for Graph {
    fn input_names(&self) -> Vec<String> {
        self.specs.iter().map(|spec| spec.name.clone()).collect()
    }

    fn set_inputs(&mut self, inputs: Option<Vec<Tensor>>) -> Result<()> {
        self.feed(&spec::resolve(&self.specs, inputs, self.target)?)
    }

    fn run(&mut self) -> Result<()> {
        self.run.call(())
    }

    fn outputs(&self) -> Result<Vec<Tensor>> {
        let count: i64 = self.executor.function("get_num_outputs")?.call(())?;
        let output = self.executor.function("get_output")?;
        (0..count).map(|index| output.call((index,))).collect()
    }

    fn profile(&mut self) -> Result<Vec<(String, Duration)>> {
        if let Some(reason) = &self.no_profiler {
            return Err(Error::Invalid(reason.clone()));
        }
        let json: String = self.executor.function("profile_rpc")?.call(())?;
        let report: Report = serde_json::from_str(&json)
            .map_err(|error| Error::Invalid(format!("cannot read TVM's profile: {error}")))?;
        let calls = report.calls.into_iter().filter(|call| call.name.string != "__nop");
        let time = |elapsed: Elapsed| Duration::from_nanos((elapsed.microseconds * 1e3) as u64);
        Ok(calls.map(|call| (call.name.string, time(call.duration))).collect())
    }
}
