//! Runs `probe`, and reads what it prints.

use std::process::Command;

use emberwire_e2e::{Run, SimBox};
use serde_json::Value;

pub struct Findings(pub Value);

pub fn probe(sim: &SimBox) -> Findings {
    findings(&mut sim.agent("probe"))
}

pub fn findings(probe: &mut Command) -> Findings {
    Findings(probe.args(["--format", "json"]).run().success().json_lines().remove(0))
}

impl Findings {
    pub fn level_zero(&self) -> &Value {
        &self.0["runtimes"][0]
    }

    /// A table's rows and what it lacks. It is null for one that has nothing to say.
    pub fn table(&self, name: &str) -> &Value {
        let mut tables = self.0["tables"].as_array().unwrap().iter();
        tables.find(|table| table["name"] == name).unwrap_or(&Value::Null)
    }

    pub fn runtime(&self, name: &str) -> &Value {
        self.0["runtimes"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
    }

    /// The metric's value, if the device has it and it has one.
    pub fn value(&self, address: &str, name: &str) -> Option<f64> {
        self.find(address, name)?["value"].as_f64()
    }

    pub fn addresses(&self) -> Vec<&Value> {
        self.0["devices"].as_array().unwrap().iter().map(|device| &device["address"]).collect()
    }

    /// The metric's finding, if the device has that metric at all.
    pub fn find(&self, address: &str, name: &str) -> Option<&Value> {
        let device = self.0["devices"].as_array()?.iter().find(|d| d["address"] == address)?;
        device["metrics"].as_array()?.iter().find(|metric| metric["name"] == name)
    }

    #[track_caller]
    pub fn metric(&self, address: &str, name: &str) -> &Value {
        let metric = self.find(address, name);
        metric.unwrap_or_else(|| panic!("no {name} of {address} in {}", self.0))
    }

    #[track_caller]
    pub fn assert_values(&self, address: &str, expected: &[(&str, f64)]) {
        for (name, value) in expected {
            assert_eq!(self.metric(address, name)["value"], *value, "{name} in {}", self.0);
        }
    }
}

#[track_caller]
pub fn assert_advice(item: &Value, cause: &str, remedy: &str) {
    let says = |key: &str, words| item[key].as_str().is_some_and(|text| text.contains(words));
    assert!(says("cause", cause) && says("remedy", remedy) && item["value"].is_null(), "{item}");
}
