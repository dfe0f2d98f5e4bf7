//! What `tvm run` and `tvm profile` print.

use std::fmt;
use std::time::Duration;

use emberwire_schema::pb::v1::{self, inference::Verdict};
use emberwire_tvm::Device;
use serde_json::json;

use super::check::Coverage;

/// One model's results.
pub struct ModelReport {
    pub device: Device,
    /// The kind of model, and the runtime.
    pub description: String,
    pub result: v1::Inference,
    pub coverage: Coverage,
}

impl ModelReport {
    /// The fields of `emberwire.v1.Inference` under their own names, with times as numbers, and
    /// how many of the outputs were checked.
    pub fn to_json(&self) -> serde_json::Value {
        let result = &self.result;
        let v1::Latency { min_ns, p50_ns, p90_ns, p99_ns, max_ns } =
            result.latency.unwrap_or_default();
        let operators = result.operators.iter();
        let operators = operators
            .map(|op| json!({"name": op.name, "calls": op.calls, "total_ns": op.total_ns}));
        json!({
            "model": result.model,
            "description": self.description,
            "device": self.device.to_string(),
            "runs": result.runs,
            "latency": {
                "min_ns": min_ns, "p50_ns": p50_ns, "p90_ns": p90_ns, "p99_ns": p99_ns,
                "max_ns": max_ns,
            },
            "operators": operators.collect::<serde_json::Value>(),
            "verdict": self.verdict(),
            "outputs": self.coverage.outputs,
            "outputs_checked": self.coverage.checked,
            "max_error": (result.verdict() != Verdict::Unchecked).then_some(result.max_error),
        })
    }

    fn verdict(&self) -> &'static str {
        match self.result.verdict() {
            Verdict::Unchecked => "unchecked",
            Verdict::Match => "match",
            Verdict::Mismatch => "mismatch",
        }
    }
}

impl fmt::Display for ModelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let result = &self.result;
        writeln!(f, "model    {} ({})", result.model, self.description)?;
        writeln!(f, "device   {}", self.device)?;
        writeln!(f, "runs     {}", result.runs)?;
        let l = result.latency.unwrap_or_default();
        let [min, p50, p90, p99, max] =
            [l.min_ns, l.p50_ns, l.p90_ns, l.p99_ns, l.max_ns].map(Duration::from_nanos);
        writeln!(
            f,
            "latency  min {min:.2?}  p50 {p50:.2?}  p90 {p90:.2?}  p99 {p99:.2?}  max {max:.2?}"
        )?;
        match result.verdict() {
            Verdict::Unchecked => writeln!(f, "output   unchecked")?,
            _ => {
                let (verdict, error) = (self.verdict(), result.max_error);
                let caveat = self.coverage.caveat().map(|caveat| format!(" ({caveat})"));
                writeln!(
                    f,
                    "output   {verdict}, largest error {error:.1e}{}",
                    caveat.unwrap_or_default()
                )?
            }
        }
        if !result.operators.is_empty() {
            writeln!(f, "\n      time  calls  operator")?;
        }
        for operator in &result.operators {
            let time = Duration::from_nanos(operator.total_ns);
            writeln!(f, "{time:>10.2?}  {:>5}  {}", operator.calls, operator.name)?;
        }
        Ok(())
    }
}
