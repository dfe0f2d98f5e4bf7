//! Bare kernels.
//!
//! A kernel writes into buffers that its caller allocates, and tells their shapes only in the
//! errors with which it refuses others. So those errors are read.

use std::path::Path;
use std::time::{Duration, Instant};

use super::{Executor, Target};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::generation::Abi;
use crate::reference::{Function, Module, Tensor};
use crate::value::Arg;

pub(super) struct Kernel {
    target: Target,
    name: String,
    function: Function,
    args: Vec<Tensor>,
    first_output: usize,
}

/// A buffer to allocate for one of the kernel's parameters.
#[derive(Clone, PartialEq)]
struct Buffer {
    dtype: DType,
    shape: Vec<i64>,
}

/// A rank that no kernel takes.
const IMPOSSIBLE_RANK: usize = 31;
/// Most errors that one buffer can cause: one for each size, and one each for its rank, its dtype
/// and the call that then succeeds.
const MAX_CORRECTIONS: usize = IMPOSSIBLE_RANK + 3;

impl Kernel {
    pub fn detect(
        target: Target,
        module: &Module,
        path: &Path,
        name: Option<&str>,
    ) -> Result<Option<Self>> {
        let function = match name {
            Some(name) => module.function(name)?,
            // The entry of a model for another executor is just one of its operators.
            None if module.find("vm_load_executable", true)?.is_some() => return Ok(None),
            None => match module.entry() {
                Ok(entry) => entry,
                Err(_) => return Ok(None),
            },
        };
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = name.unwrap_or(&stem).to_owned();
        Ok(Some(Self { target, name, function, args: Vec::new(), first_output: 0 }))
    }

    fn call(&self, args: &[Tensor]) -> Result<()> {
        self.function.call(&args.iter().map(Arg::Tensor).collect::<Vec<_>>()[..])
    }

    /// The inputs, followed by the buffers.
    fn extend(&self, inputs: &[Tensor], buffers: &[Buffer]) -> Result<Vec<Tensor>> {
        let Target { runtime, device } = self.target;
        let zeros = buffers.iter().map(|buffer| runtime.zeros(&buffer.shape, buffer.dtype, device));
        inputs.iter().cloned().map(Ok).chain(zeros).collect()
    }

    /// Corrects a guess at a classic kernel's buffers, one error at a time, until it runs.
    fn infer_buffers(&self, inputs: &[Tensor], count: usize) -> Result<Vec<Buffer>> {
        // Every rank is wrong at first, so the first errors name each buffer in turn.
        let mut buffers =
            vec![Buffer { dtype: DType::float(32), shape: vec![1; IMPOSSIBLE_RANK] }; count];
        let mut names = Vec::new();
        // A symbolic size is most often the first input's.
        let like = inputs.first().map_or(&[][..], |input| input.shape());
        for _ in 0..count * MAX_CORRECTIONS {
            let Err(error) = self.call(&self.extend(inputs, &buffers)?) else { break };
            let before = buffers.clone();
            correct(&error.to_string(), &mut names, &mut buffers, like);
            if buffers == before {
                return Err(error);
            }
        }
        Ok(buffers)
    }
}

/// Corrects `buffers` as one error of a classic kernel asks, if the error is understood.
///
/// `names` collects what the kernel calls each buffer. `like` is the guess for a shape of its rank.
fn correct(
    error: &str,
    names: &mut Vec<String>,
    buffers: &mut [Buffer],
    like: &[i64],
) -> Option<()> {
    let last_word = |text: &str| text.rsplit(' ').next().map(str::to_owned);
    let position = |names: &[String], text| names.iter().position(|n| Some(n) == Some(&text));
    if let Some((head, rank)) = error.split_once(".ndim is expected to equal ") {
        let (name, rank) = (last_word(head)?, rank.parse().ok()?);
        if !names.contains(&name) {
            let shape = if like.len() == rank { like.to_vec() } else { vec![1; rank] };
            buffers.get_mut(names.len())?.shape = shape;
            names.push(name);
        }
    } else if let Some((head, dtype)) = error.split_once(".dtype is expected to be ") {
        buffers.get_mut(position(names, last_word(head)?)?)?.dtype = dtype.parse().ok()?;
    } else {
        let (head, constraint) = error.split_once("] has an unsatisfied constraint: ")?;
        let (head, axis) = head.rsplit_once(".shape[")?;
        let size = constraint.split_once(" == ")?.0;
        let shape = &mut buffers.get_mut(position(names, last_word(head)?)?)?.shape;
        *shape.get_mut(axis.parse::<usize>().ok()?)? = constant(size)?;
    }
    Some(())
}

fn constant(size: &str) -> Option<i64> {
    size.trim_start_matches("T.int64(").trim_end_matches(')').parse().ok()
}

/// The buffers after the inputs, from the signature that a tvm-ffi kernel quotes:
/// `f(a: Tensor([n, 4], float32), b: Tensor([n], int8))`.
fn from_signature(error: &str, input_shapes: &[&[i64]]) -> Option<Vec<Buffer>> {
    let mut symbols = Vec::new();
    let mut buffers = Vec::new();
    for (index, parameter) in error.split("Tensor([").skip(1).enumerate() {
        let (sizes, rest) = parameter.split_once("], ")?;
        let sizes = sizes.split(", ").filter(|size| !size.is_empty());
        if let Some(shape) = input_shapes.get(index) {
            symbols.extend(sizes.zip(shape.iter().copied()));
            continue;
        }
        let bound = |size| symbols.iter().find(|(symbol, _)| *symbol == size).map(|&(_, n)| n);
        let free = input_shapes.is_empty().then_some(1);
        let shape = sizes.map(|size| constant(size).or_else(|| bound(size)).or(free));
        let dtype = rest.split_once(')')?.0.parse().ok()?;
        buffers.push(Buffer { dtype, shape: shape.collect::<Option<_>>()? });
    }
    Some(buffers)
}

/// How many parameters a kernel says it has.
fn arity(error: &str) -> Option<usize> {
    let (_, rest) = error.split_once("num_args should be ").or(error.split_once("Expected "))?;
    rest.split(' ').next()?.parse().ok()
}

impl Executor for Kernel {
    fn input_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn set_inputs(&mut self, inputs: Option<Vec<Tensor>>) -> Result<()> {
        let inputs = inputs.unwrap_or_default();
        let refusal = self.call(&[]).err().map(|error| error.to_string()).unwrap_or_default();
        let missing = arity(&refusal).unwrap_or(0).saturating_sub(inputs.len());
        let unknown = |detail: &dyn std::fmt::Display| {
            Error::Invalid(format!(
                "cannot work out the kernel's remaining parameters; check the inputs, or give \
                 one for each parameter ({detail})"
            ))
        };
        let buffers = match self.target.runtime.abi() {
            _ if missing == 0 => Vec::new(),
            Abi::Classic => {
                self.infer_buffers(&inputs, missing).map_err(|error| unknown(&error))?
            }
            Abi::Ffi => {
                let shapes: Vec<_> = inputs.iter().map(|input| input.shape()).collect();
                let buffers = from_signature(&refusal, &shapes);
                buffers.filter(|found| found.len() == missing).ok_or_else(|| unknown(&refusal))?
            }
        };
        self.args = self.extend(&inputs, &buffers)?;
        self.first_output = match inputs.len() {
            given if given > 0 && missing > 0 => given,
            _ => self.args.len().saturating_sub(1),
        };
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        self.call(&self.args)
    }

    fn outputs(&self) -> Result<Vec<Tensor>> {
        Ok(self.args[self.first_output..].to_vec())
    }

    fn profile(&mut self) -> Result<Vec<(String, Duration)>> {
        let start = Instant::now();
        self.run()?;
        self.target.synchronize()?;
        Ok(vec![(self.name.clone(), start.elapsed())])
    }
}
