//! Telemetry agent for edge boxes that run models on a GPU.

fn main() {}
