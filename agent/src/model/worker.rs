//! The worker process: the only place where TVM and a model's code run.

use std::path::Path;

use anyhow::{Context, Result, bail};
use emberwire_schema::text::printable;
use emberwire_tvm::{Error, Runtime};

use super::loaded::LoadedModel;
use super::protocol::{Answer, Operator, Request};

/// Answers the agent's requests until it hangs up.
pub fn serve(tvm_lib: Option<&Path>) -> Result<()> {
    let mut loaded = None;
    crate::worker::serve(|request| {
        answer(request, tvm_lib, &mut loaded).unwrap_or_else(|e| Answer::Refused(format!("{e:#}")))
    })
}

fn answer(
    request: Request,
    tvm_lib: Option<&Path>,
    loaded: &mut Option<LoadedModel>,
) -> Result<Answer> {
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
            // With the device's name, a reader sees when another GPU has taken over its number.
            let name = runtime.device_name(load.device.parse()?)?;
            let on = name.map(|name| format!(", on {}", printable(&name))).unwrap_or_default();
            let kind = loaded.insert(LoadedModel::new(runtime, load)?).model.kind();
            Answer::Text(format!("{kind}, {runtime}{on}"))
        }
        (_, None) => bail!("no model is loaded"),
        (Request::Run { runs, within }, Some(loaded)) => {
            Answer::Runs(loaded.run(runs, within).context("the run failed")?)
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
