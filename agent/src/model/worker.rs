//! The worker process: the only place where TVM and a model's code run.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use emberwire_tvm::{Error, Model, Runtime};

use super::array::Array;
use super::check::{Comparison, Tolerance};
use super::protocol::{Answer, Load, Operator, Request};

/// Answers the agent's requests until it hangs up.
pub fn serve(tvm_lib: Option<&Path>) -> Result<()> {
    let mut loaded = None;
    crate::worker::serve(|request| {
        answer(request, tvm_lib, &mut loaded).unwrap_or_else(|e| Answer::Refused(format!("{e:#}")))
    })
}

fn answer(request: Request, tvm_lib: Option<&Path>, loaded: &mut Option<Loaded>) -> Result<Answer> {
    let runtime = match tvm_lib.map_or_else(Runtime::load, Runtime::load_from) {
        // `probe` words its own remedy.
        Err(error @ Error::NotFound { .. }) if !matches!(request, Request::Describe) => {
            bail!("{error}; run `pip install apache-tvm`, or name its folder with --tvm-lib")
        }
        runtime => runtime?,
    };
    Ok(match (request, loaded) {
        (Request::Describe, _) => Answer::Text(format!("{runtime}, {}", runtime.path().display())),
        (Request::ListFunctions { device }, _) => {
            runtime.check_device(device.parse()?)?;
            Answer::Names(runtime.global_names()?)
        }
        (Request::Load(load), loaded) => {
            let kind = loaded.insert(Loaded::new(runtime, load)?).model.kind();
            Answer::Text(format!("{kind}, {runtime}"))
        }
        (_, None) => bail!("no model is loaded"),
        (Request::Run { runs, within }, Some(loaded)) => {
            loaded.run(runs, within).context("the run failed")?
        }
        (Request::Outputs, Some(loaded)) => Answer::Outputs(loaded.outputs()?),
        (Request::Profile, Some(loaded)) => {
            let times = loaded.model.profile().context("cannot time the operators")?.into_iter();
            let times =
                times.map(|op| Operator { name: op.name, calls: op.calls, total: op.total });
            Answer::Operators(times.collect())
        }
    })
}

/// A model with its inputs set.
struct Loaded {
    model: Model,
    expected: Vec<Array>,
    tolerance: Tolerance,
}

impl Loaded {
    fn new(runtime: Runtime, load: Load) -> Result<Self> {
        let device = load.device.parse()?;
        let mut model = Model::load(runtime, &load.path, device, load.function.as_deref())?;
        if load.inputs.is_empty() {
            model.set_zero_inputs().context("no input is given, and none can be made up")?;
        } else {
            let inputs = in_order(load.inputs, &model.input_names())?;
            let inputs = inputs.iter().map(|input| input.to_tensor(runtime, device));
            model.set_inputs(&inputs.collect::<Result<Vec<_>, _>>()?)?;
        }
        Ok(Self { model, expected: load.expected, tolerance: load.tolerance })
    }

    /// Checks every run, because corruption comes and goes.
    fn run(&mut self, runs: u32, within: Duration) -> Result<Answer> {
        let (mut times, mut comparison) = (Vec::new(), Comparison::default());
        let asked = Instant::now();
        while times.is_empty() || times.len() < runs as usize && asked.elapsed() < within {
            let start = Instant::now();
            self.model.run()?;
            times.push(start.elapsed());
            if !self.expected.is_empty() {
                comparison.merge(Comparison::of(&self.outputs()?, &self.expected, self.tolerance));
            }
        }
        Ok(Answer::Runs(times, comparison))
    }

    fn outputs(&self) -> Result<Vec<Array>> {
        Ok(self.model.outputs()?.iter().map(Array::from_tensor).collect::<Result<_, _>>()?)
    }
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
