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

pub(super) struct Vm {
    factory: Factory,
    /// A function's closure does not keep its VM alive on every version.
    _vm: Module,
    entry: Function,
    specs: Vec<Spec>,
    inputs: Vec<Value>,
    result: Value,
}

/// Makes VMs. An instrument cannot be removed, so each gets a VM of its own, and timed runs none.
struct Factory {
    target: Target,
    load: Function,
    function: String,
}

impl Factory {
    fn create(&self) -> Result<Module> {
        let vm: Module = self.load.call(())?;
        let (device, cpu) = (self.target.device, Device::cpu(0));
        let initialize = vm.function("vm_initialization")?;
        let (kind, index) = (device.kind.0, device.index);
        if device == cpu {
            initialize.call::<()>((kind, index, POOLED_ALLOCATOR))?;
        } else {
            // Shapes are computed on the last device, which must be the host.
            initialize.call::<()>((
                kind,
                index,
                POOLED_ALLOCATOR,
                cpu.kind.0,
                0,
                POOLED_ALLOCATOR,
            ))?;
        }
        Ok(vm)
    }

    fn run_with(
        &self,
        args: &[Value],
        instrument: impl Fn(Params<'_>) -> Result<i32, CallbackError> + 'static,
    ) -> Result<Value> {
        let vm = self.create()?;
        vm.function("set_instrument")?
            .call::<()>((&self.target.runtime.function(instrument)?,))?;
        vm.function(&self.function)?.call(args)
    }

    /// Learns the inputs' dtypes and shapes from the checks with which a function starts.
    ///
    /// Each input is stood in for by its position. The checks are read and skipped, and the run is
    /// stopped at the first other call.
    fn discover(&self, names: Vec<String>) -> Vec<Spec> {
        let positions: Vec<_> = (0..names.len() as i64).map(Value::Int).collect();
        let specs = names.into_iter().map(|name| Spec { name, ..Spec::default() });
        let specs = Rc::new(RefCell::new(specs.collect::<Vec<_>>()));
        let found = Rc::clone(&specs);
        let _stopped = self.run_with(&positions, move |call| {
            read_check(&call.get::<String>(NAME)?, call, &mut found.borrow_mut())?;
            Ok(SKIP)
        });
        specs.take()
    }
}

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

impl Vm {
    pub fn detect(target: Target, module: &Module, name: Option<&str>) -> Result<Option<Self>> {
        // Relay's VM has the same loader, but not `as_python`.
        let (Some(load), Some(_)) =
            (module.find("vm_load_executable", true)?, module.find("as_python", true)?)
        else {
            return Ok(None);
        };
        let name = name.unwrap_or("main");
        let factory = Factory { target, load, function: name.to_owned() };
        let vm = factory.create()?;
        let entry = vm.find(name, false)?.ok_or_else(|| Error::NoFunction(name.to_owned()))?;
        let arity: i64 = vm.function("get_function_arity")?.call((name,))?;
        let parameter = vm.function("get_function_param_name")?;
        let names = (0..arity).map(|index| parameter.call((name, index)));
        let specs = factory.discover(names.collect::<Result<_>>()?);
        Ok(Some(Self { factory, _vm: vm, entry, specs, inputs: Vec::new(), result: Value::Null }))
    }
}

impl Executor for Vm {
    fn input_names(&self) -> Vec<String> {
        self.specs.iter().map(|spec| spec.name.clone()).collect()
    }

    fn set_inputs(&mut self, inputs: Option<Vec<Tensor>>) -> Result<()> {
        let inputs = spec::resolve(&self.specs, inputs, self.factory.target)?;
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
        /// A call under way, and whether it has made calls of its own.
        struct Open(Instant, bool);
        let calls = Rc::new(RefCell::new(Vec::new()));
        let (done, open) = (Rc::clone(&calls), RefCell::new(Vec::<Open>::new()));
        let target = self.factory.target;
        self.factory.run_with(&self.inputs, move |call| {
            target.synchronize()?;
            let now = Instant::now();
            let mut open = open.borrow_mut();
            if call.get(IS_BEFORE)? {
                open.iter_mut().for_each(|Open(_, has_calls)| *has_calls = true);
                open.push(Open(Instant::now(), false));
            } else if let Some(Open(start, false)) = open.pop() {
                // Built-ins keep the VM's books, except the one that calls a kernel by reference.
                let name: String = call.get(NAME)?;
                if !name.starts_with("vm.builtin.") || name == "vm.builtin.call_tir_dyn" {
                    done.borrow_mut().push((name, now - start));
                }
            }
            Ok(PROCEED)
        })?;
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
