//! A model inside a worker, with its inputs set: timing its runs, and checking each.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use emberwire_schema::text::printable;
use emberwire_tvm::{Device, Model, Runtime, Tensor};

use super::array::Array;
use super::check::{Comparison, Tolerance};
use super::protocol::{Load, RunBatch};

/// A model that is ready to run.
pub struct LoadedModel {
    pub model: Model,
    /// Each input, and what it must hold when a run starts. A kernel may work in place.
    inputs: Vec<(Tensor, Array)>,
    expected: Vec<Array>,
    tolerance: Tolerance,
    /// Whether the last run's outputs were checked and found right.
    matched: bool,
    /// Whether a run writes all of its outputs, once that is known. An output that is a constant
    /// of the model is never written, and so must not be inverted.
    writes_all_outputs: Option<bool>,
}

impl LoadedModel {
    /// Loads the model, and copies its inputs to its device.
    pub fn new(runtime: Runtime, load: Load) -> Result<Self> {
        let Load { path, device, allow_cpu, function, inputs: given, expected, tolerance } = load;
        let device = device.parse()?;
        if !allow_cpu {
            refuse_cpu_fallback(runtime, device)?;
        }
        let mut model = Model::load(runtime, path, device, function.as_deref())?;
        let given = given.into_iter().map(|input| (input.name, input.array));
        let arrays = in_order(given.collect(), &model.input_names())?;
        let tensors = arrays.iter().map(|array| array.to_tensor(runtime, device));
        let tensors = tensors.collect::<Result<Vec<_>, _>>()?;
        if tensors.is_empty() {
            model.set_zero_inputs().context("no input is given, and none can be made up")?;
        } else {
            model.set_inputs(&tensors)?;
        }
        let inputs = tensors.into_iter().zip(arrays).collect();
        Ok(Self { model, inputs, expected, tolerance, matched: false, writes_all_outputs: None })
    }

    /// Runs at least once, and up to `runs` times if they can start `within` that time. Every run is
    /// checked, because corruption comes and goes.
    pub fn run(&mut self, runs: u32, within: Duration) -> Result<RunBatch> {
        let (mut times, mut all) = (Vec::new(), Comparison::default());
        let asked = Instant::now();
        while times.is_empty() || times.len() < runs as usize && asked.elapsed() < within {
            let (time, comparison) = self.run_with_inverted_outputs()?;
            times.push(time);
            all.merge(comparison);
        }
        let output_count = self.model.outputs().map_or(0, |outputs| outputs.len());
        Ok(RunBatch { times, comparison: all, output_count })
    }

    /// The outputs of the last run.
    pub fn outputs(&self) -> Result<Vec<Array>> {
        Ok(self.model.outputs()?.iter().map(Array::from_tensor).collect::<Result<_, _>>()?)
    }

    /// Runs once, after inverting every bit of the last run's outputs. Output buffers are reused, so
    /// without that a device that has stopped doing anything would still match.
    fn run_with_inverted_outputs(&mut self) -> Result<(Duration, Comparison)> {
        if !self.matched || self.writes_all_outputs == Some(false) {
            return self.run_once();
        }
        let outputs = self.model.outputs()?;
        let originals = outputs.iter().map(|output| output.to_bytes());
        let originals = originals.collect::<Result<Vec<_>, _>>()?;
        for (output, bytes) in outputs.iter().zip(&originals) {
            output.copy_from_bytes(&bytes.iter().map(|byte| !byte).collect::<Vec<_>>())?;
        }
        if self.writes_all_outputs.is_some() {
            // The buffers go back to the model's pool, as they would in use.
            drop(outputs);
            return self.run_once();
        }
        let first_try = self.run_once()?;
        self.writes_all_outputs = Some(self.matched);
        if self.matched {
            return Ok(first_try);
        }
        // The run did not undo the inversion, so an output is a constant. Put it back.
        outputs
            .iter()
            .zip(&originals)
            .try_for_each(|(output, bytes)| output.copy_from_bytes(bytes))?;
        self.run_once()
    }

    fn run_once(&mut self) -> Result<(Duration, Comparison)> {
        self.matched = false;
        self.inputs.iter().try_for_each(|(input, array)| input.copy_from_bytes(&array.data))?;
        let start = Instant::now();
        self.model.run()?;
        let time = start.elapsed();
        if self.expected.is_empty() {
            return Ok((time, Comparison::default()));
        }
        let comparison = Comparison::of(&self.outputs()?, &self.expected, self.tolerance);
        self.matched = comparison.mismatch.is_none();
        Ok((time, comparison))
    }
}

/// A model that ran on the CPU in its GPU's place would vouch for a GPU that may be dead.
fn refuse_cpu_fallback(runtime: Runtime, device: Device) -> Result<()> {
    if runtime.is_cpu_fallback(device)? {
        let name = runtime.device_name(device)?.unwrap_or_default();
        bail!(
            "cannot use {device}: it is the CPU ({}), which TVM takes in place of a missing GPU; \
             check the GPU and its driver, or set allow-cpu if the CPU is meant",
            printable(&name)
        );
    }
    Ok(())
}

/// Puts named inputs in their places, and the others, in order, in the places that are left.
fn in_order<T>(inputs: Vec<(Option<String>, T)>, names: &[String]) -> Result<Vec<T>> {
    let mut places: Vec<Option<T>> = names.iter().map(|_| None).collect();
    let mut unnamed = Vec::new();
    for (name, input) in inputs {
        let Some(name) = name else {
            unnamed.push(input);
            continue;
        };
        let Some(place) = names.iter().position(|known| *known == name) else {
            ensure!(!names.is_empty(), "this model's inputs have no names: leave out `{name}=`");
            bail!("the model has no input `{name}`, only {}", names.join(", "));
        };
        ensure!(places[place].replace(input).is_none(), "input `{name}` is given twice");
    }
    // The model itself objects to a wrong count, and says what it takes.
    let mut unnamed = unnamed.into_iter();
    let mut ordered: Vec<T> =
        places.into_iter().filter_map(|place| place.or_else(|| unnamed.next())).collect();
    ordered.extend(unnamed);
    Ok(ordered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(inputs: &[(Option<&str>, u8)]) -> Result<Vec<u8>> {
        let inputs = inputs.iter().map(|&(name, input)| (name.map(String::from), input));
        in_order(inputs.collect(), &["a", "b", "c"].map(String::from))
    }

    #[test]
    fn unnamed_inputs_fill_the_places_that_named_ones_leave() {
        assert_eq!(order(&[(None, 2), (Some("a"), 1), (None, 3)]).unwrap(), [1, 2, 3]);
    }

    #[test]
    fn a_wrong_or_repeated_name_is_refused() {
        let complaint = |inputs| order(inputs).unwrap_err().to_string();
        assert_eq!(complaint(&[(Some("d"), 1)]), "the model has no input `d`, only a, b, c");
        assert_eq!(complaint(&[(Some("a"), 1), (Some("a"), 2)]), "input `a` is given twice");
    }
}
