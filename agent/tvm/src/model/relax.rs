//! Models for the Relax virtual machine.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::spec::{self, Spec};
use super::{Executor, Target};
use crate::callback::CallbackError;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::params::Params;
use crate::reference::{Function, Module, Tensor};
use crate::value::Value;

const POOLED_ALLOCATOR: i32 = 2;

/// The arguments of an instrument, which the VM calls before and after each call that it makes.
const NAME: usize = 1;
const IS_BEFORE: usize = 2;
const OPERANDS: usize = 4;
/// What an instrument answers.
const PROCEED: i32 = 0;
const SKIP: i32 = 1;
/// A built-in that returns null. Named as an instrument's factory, it removes the instrument.
const NO_INSTRUMENT: &str = "vm.builtin.null_value";

/// A model with its one VM.
///
/// Each VM copies all of the model's constants to the device, and the pool keeps that memory after
/// the VM is gone. So the same VM serves for timed runs and, with an instrument, for all others.
pub(super) struct Vm {
    target: Target,
    /// This also keeps `entry` usable, which does not hold on to its VM in every version of TVM.
    vm: Module,
    entry: Function,
    specs: Vec<Spec>,
    inputs: Vec<Value>,
    result: Value,
}

impl Vm {
    pub fn detect(target: Target, module: &Module, name: Option<&str>) -> Result<Option<Self>> {
        // Relay's VM has the same loader, but not `as_python`.
        let (Some(load), Some(_)) =
            (module.find("vm_load_executable", true)?, module.find("as_python", true)?)
        else {
            return Ok(None);
        };
        let name = name.unwrap_or("main");
        let vm: Module = load.call(())?;
        initialize(&vm, target.device)?;
        let entry = vm.find(name, false)?.ok_or_else(|| Error::NoFunction(name.to_owned()))?;
        let arity: i64 = vm.function("get_function_arity")?.call((name,))?;
        let parameter = vm.function("get_function_param_name")?;
        let names = (0..arity).map(|index| parameter.call((name, index))).collect::<Result<_>>()?;
        let (specs, inputs) = (Vec::new(), Vec::new());
        let mut model = Self { target, vm, entry, specs, inputs, result: Value::Null };
        model.specs = model.discover_inputs(names)?;
        Ok(Some(model))
    }

    /// Has the VM call `instrument` around each of its own calls, for as long as `work` runs.
    fn with_instrument<T>(
        &self,
        instrument: impl Fn(Params<'_>) -> Result<i32, CallbackError> + 'static,
        work: impl FnOnce() -> T,
    ) -> Result<T> {
        let set_instrument = self.vm.function("set_instrument")?;
        set_instrument.call::<()>((&self.target.runtime.function(instrument)?,))?;
        let outcome = work();
        set_instrument.call::<()>((NO_INSTRUMENT,))?;
        Ok(outcome)
    }

    /// Learns the inputs' dtypes and shapes from the checks with which a function starts.
    ///
    /// The function is called with each input's position in place of the input. The checks are read
    /// and skipped, and the run is stopped with an error at the first other call.
    fn discover_inputs(&self, names: Vec<String>) -> Result<Vec<Spec>> {
        let positions: Vec<_> = (0..names.len() as i64).map(Value::Int).collect();
        let specs = names.into_iter().map(|name| Spec { name, ..Spec::default() });
        let specs = Rc::new(RefCell::new(specs.collect::<Vec<_>>()));
        let found = Rc::clone(&specs);
        let instrument = move |call: Params<'_>| {
            read_check(&call.get::<String>(NAME)?, call, &mut found.borrow_mut())?;
            Ok(SKIP)
        };
        let _stopped =
            self.with_instrument(instrument, || self.entry.call::<()>(&positions[..]))?;
        Ok(specs.take())
    }
}

/// Gives a VM its devices, which copies the model's constants to the first.
fn initialize(vm: &Module, device: Device) -> Result<()> {
    let initialize = vm.function("vm_initialization")?;
    let (kind, index, cpu) = (device.kind.0, device.index, Device::cpu(0));
    if device == cpu {
        initialize.call((kind, index, POOLED_ALLOCATOR))
    } else {
        // Shapes are computed on the last device, which must be the host.
        initialize.call((kind, index, POOLED_ALLOCATOR, cpu.kind.0, cpu.index, POOLED_ALLOCATOR))
    }
}

/// Adds to `specs` what one of a function's opening checks says. Any other call is an error.
fn read_check(name: &str, call: Params<'_>, specs: &mut [Spec]) -> Result<(), CallbackError> {
    const EQUALS_CONSTANT: i64 = 0;
    let int = |operand: usize| call.get::<i64>(OPERANDS + operand);
    let spec = int(0).ok().and_then(|position| specs.get_mut(usize::try_from(position).ok()?));
    match (name.strip_prefix("vm.builtin.").ok_or("an operator")?, spec) {
        // The operands: tensor, rank or -1, dtype.
        ("check_tensor_info", Some(spec)) => {
            spec.shape = usize::try_from(int(1)?).ok().map(|rank| vec![None; rank]);
            spec.dtype = call.get(OPERANDS + 2).ok();
        }
        // The operands: tensor, heap, rank, then how to match each size and with what.
        ("match_shape", Some(spec)) => {
            let size = |d| Ok((int(3 + 2 * d)? == EQUALS_CONSTANT).then_some(int(4 + 2 * d)?));
            spec.shape = Some((0..usize::try_from(int(2)?)?).map(size).collect::<Result<_>>()?);
        }
        (other, _) if other == "alloc_shape_heap" || other.starts_with("check_") => {}
        _ => return Err("the checks are over".into()),
    }
    Ok(())
}

impl Executor for Vm {
    fn input_names(&self) -> Vec<String> {
        self.specs.iter().map(|spec| spec.name.clone()).collect()
    }

    fn set_inputs(&mut self, inputs: Option<Vec<Tensor>>) -> Result<()> {
        let inputs = spec::resolve(&self.specs, inputs, self.target)?;
        self.inputs = inputs.into_iter().map(Value::Tensor).collect();
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        // Returns the last outputs to the pool, for this run to use.
        self.result = Value::Null;
        self.result = self.entry.call(&self.inputs[..])?;
        Ok(())
    }

    fn outputs(&self) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::new();
        flatten(self.result.clone(), &mut outputs)?;
        Ok(outputs)
    }

    fn profile(&mut self) -> Result<Vec<(String, Duration)>> {
        /// A call that has begun and not yet returned.
        struct OpenCall {
            start: Instant,
            has_inner_calls: bool,
        }
        let calls = Rc::new(RefCell::new(Vec::new()));
        let (done, open) = (Rc::clone(&calls), RefCell::new(Vec::<OpenCall>::new()));
        let target = self.target;
        let instrument = move |call: Params<'_>| {
            target.synchronize()?;
            let now = Instant::now();
            let mut open = open.borrow_mut();
            if call.get(IS_BEFORE)? {
                open.iter_mut().for_each(|outer| outer.has_inner_calls = true);
                open.push(OpenCall { start: Instant::now(), has_inner_calls: false });
            } else if let Some(OpenCall { start, has_inner_calls: false }) = open.pop() {
                // Built-ins are no operators, except for the one that calls a kernel by reference.
                let name: String = call.get(NAME)?;
                if !name.starts_with("vm.builtin.") || name == "vm.builtin.call_tir_dyn" {
                    done.borrow_mut().push((name, now - start));
                }
            }
            Ok(PROCEED)
        };
        self.with_instrument(instrument, || self.entry.call::<()>(&self.inputs[..]))??;
        Ok(calls.take())
    }
}

fn flatten(value: Value, outputs: &mut Vec<Tensor>) -> Result<()> {
    match value {
        Value::Null => {}
        Value::Object(tuple) => {
            tuple.items()?.into_iter().try_for_each(|item| flatten(item, outputs))?;
        }
        tensor => outputs.push(tensor.try_into()?),
    }
    Ok(())
}
