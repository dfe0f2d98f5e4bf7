//! Running a compiled model without caring which executor it was built for.

mod graph;
mod kernel;
mod relax;
mod spec;

use std::fmt;
use std::path::Path;
use std::time::Duration;

use crate::device::Device;
use crate::error::{Error, ModuleError, Result};
use crate::reference::Tensor;
use crate::runtime::Runtime;

/// What a module file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelKind {
    /// An executable for the Relax virtual machine.
    RelaxVm,
    /// A graph for classic TVM's graph executor.
    GraphExecutor,
    /// One function, which takes its inputs and then buffers for its outputs.
    Kernel,
}

impl fmt::Display for ModelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RelaxVm => "Relax VM model",
            Self::GraphExecutor => "graph-executor model",
            Self::Kernel => "kernel",
        })
    }
}

/// The time spent in one operator during one run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OperatorTime {
    /// The kernel's name.
    pub name: String,
    /// How often it was called.
    pub calls: u32,
    /// The time in all those calls.
    pub total: Duration,
}

/// One way of running a model. Tensors are on the model's device.
trait Executor {
    fn input_names(&self) -> Vec<String>;
    /// `None` asks for zeros of the shapes that the model declares.
    fn set_inputs(&mut self, inputs: Option<Vec<Tensor>>) -> Result<()>;
    fn run(&mut self) -> Result<()>;
    fn outputs(&self) -> Result<Vec<Tensor>>;
    /// Runs once, and returns each call of an operator.
    fn profile(&mut self) -> Result<Vec<(String, Duration)>>;
}

/// Where a model runs.
#[derive(Clone, Copy)]
struct Target {
    runtime: Runtime,
    device: Device,
}

impl Target {
    fn synchronize(self) -> Result<()> {
        self.runtime.synchronize(self.device)
    }
}

/// A model on one device. Set its inputs, run it, and read its outputs.
pub struct Model {
    executor: Box<dyn Executor>,
    kind: ModelKind,
    target: Target,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Loaded,
    HasInputs,
    HasOutputs,
}

impl Model {
    /// Loads a module file and detects what it holds.
    ///
    /// `function` names the Relax function (`main` by default), the graph's module (`default`) or
    /// the kernel (the module's entry). A graph that was saved in three files is found as
    /// `NAME.json` and `NAME.params` beside `NAME.so`.
    pub fn load(
        runtime: Runtime,
        path: impl AsRef<Path>,
        device: Device,
        function: Option<&str>,
    ) -> Result<Self> {
        let path = path.as_ref();
        // First, because a module for a GPU loads only once its back end has.
        runtime.check_device(device)?;
        let module = runtime.load_module(path)?;
        let target = Target { runtime, device };
        let (kind, executor): (_, Box<dyn Executor>) =
            if let Some(vm) = relax::Vm::detect(target, &module, function)? {
                (ModelKind::RelaxVm, Box::new(vm))
            } else if let Some(graph) = graph::Graph::detect(target, &module, path, function)? {
                (ModelKind::GraphExecutor, Box::new(graph))
            } else if let Some(kernel) = kernel::Kernel::detect(target, &module, path, function)? {
                (ModelKind::Kernel, Box::new(kernel))
            } else {
                return Err(Error::Module { path: path.into(), problem: ModuleError::NoModel });
            };
        Ok(Self { executor, kind, target, stage: Stage::Loaded })
    }

    /// What the file holds.
    pub fn kind(&self) -> ModelKind {
        self.kind
    }

    /// The names of the inputs, in order. A kernel's have none.
    pub fn input_names(&self) -> Vec<String> {
        self.executor.input_names()
    }

    /// Sets all inputs, in order, and copies those that are on another device. A wrong count, dtype
    /// or shape is an error, here or from [`run`](Self::run).
    ///
    /// A kernel's remaining parameters are its outputs, and are allocated. If none remain, the last
    /// one is its output.
    pub fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        let device = self.target.device;
        let place = |input: &Tensor| match input.device() == device {
            true => Ok(input.clone()),
            false => input.to_device(device),
        };
        self.set(Some(inputs.iter().map(place).collect::<Result<_>>()?))
    }

    /// Sets all inputs to zeros of the shapes that the model declares, with 1 for each symbolic
    /// dimension. It is an error if the model does not declare them.
    pub fn set_zero_inputs(&mut self) -> Result<()> {
        self.set(None)
    }

    /// Runs the model once, and waits until the device has finished.
    pub fn run(&mut self) -> Result<()> {
        self.require(Stage::HasInputs)?;
        self.stage = Stage::HasInputs;
        self.executor.run()?;
        self.target.synchronize()?;
        self.stage = Stage::HasOutputs;
        Ok(())
    }

    /// The outputs of the last run, with tuples flattened. The next run may overwrite them.
    pub fn outputs(&self) -> Result<Vec<Tensor>> {
        self.require(Stage::HasOutputs)?;
        self.executor.outputs()
    }

    /// Runs the model with a timer around each operator, and returns the slowest first.
    pub fn profile(&mut self) -> Result<Vec<OperatorTime>> {
        self.require(Stage::HasInputs)?;
        let mut operators: Vec<OperatorTime> = Vec::new();
        for (name, total) in self.executor.profile()? {
            match operators.iter_mut().find(|operator| operator.name == name) {
                Some(operator) => {
                    operator.calls += 1;
                    operator.total += total;
                }
                None => operators.push(OperatorTime { name, calls: 1, total }),
            }
        }
        operators.sort_unstable_by_key(|operator| std::cmp::Reverse(operator.total));
        Ok(operators)
    }

    fn set(&mut self, inputs: Option<Vec<Tensor>>) -> Result<()> {
        self.stage = Stage::Loaded;
        self.executor.set_inputs(inputs)?;
        self.stage = Stage::HasInputs;
        Ok(())
    }

    fn require(&self, stage: Stage) -> Result<()> {
        match self.stage {
            reached if reached >= stage => Ok(()),
            Stage::Loaded => Err(Error::Invalid("the model's inputs have not been set".into())),
            _ => Err(Error::Invalid("the model has not been run".into())),
        }
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.kind, self.target.device)
    }
}
