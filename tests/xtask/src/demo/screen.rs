//! Picks and shortens the lines of `emberwire decode --format text`, so that they fit a screen.

use std::collections::HashMap;

/// Of each device's samples, the first and then one in this many.
const SAMPLE_STRIDE: usize = 90;
const INFERENCE_STRIDE: usize = 3;

#[derive(Default)]
pub(super) struct Screen {
    /// Bytes of the decoder's output that have been looked at.
    consumed: usize,
    /// Records so far, by kind and device.
    counts: HashMap<String, usize>,
    shown: String,
}

impl Screen {
    /// Prints what is new in `output`, which is all that the decoder has written so far.
    pub(super) fn update(&mut self, output: &str) {
        while let Some((line, _)) = output[self.consumed..].split_once('\n') {
            self.consumed += line.len() + 1;
            let rows = self.rows(line).unwrap_or_default();
            print!("{rows}");
            self.shown += &rows;
        }
    }

    pub(super) fn into_shown(self) -> String {
        self.shown
    }

    fn rows(&mut self, line: &str) -> Option<String> {
        let (_time, record) = line.split_once(" demo ")?;
        let (device, record) = record.split_once(' ')?;
        let (kind, what) = record.split_once(' ')?;
        let count = self.counts.entry(format!("{kind} {device}")).or_default();
        let earlier = std::mem::replace(count, *count + 1);
        let row = |kind: &str, what: &str| format!("  {kind:<12} {device:<13} {what}\n");
        let readings = |kind: &str, prefixes: &[&str]| {
            let all = what.split(' ').filter(|reading| !reading.ends_with("=unsupported"));
            let chosen = all.filter(|reading| prefixes.iter().any(|own| reading.starts_with(own)));
            let own_prefix = format!("{kind}_");
            let short: Vec<_> = chosen.map(|each| each.trim_start_matches(&own_prefix)).collect();
            if short.is_empty() { String::new() } else { row(kind, &short.join(" ")) }
        };
        match kind {
            "sample" if earlier == 0 && device == "host" => {
                Some(readings("sample", &["utilization_", "memory_used_", "temperature_package"]))
            }
            "sample" if device == "host" || !earlier.is_multiple_of(SAMPLE_STRIDE) => None,
            "sample" => {
                let flags = ["memory_ok", "bus_ok", "soc_ok"];
                let health = if earlier == 0 { readings("health", &flags) } else { "".into() };
                Some(health + &readings("temperature", &["temperature_", "power_"]))
            }
            "inference" if !earlier.is_multiple_of(INFERENCE_STRIDE) => None,
            "inventory" => None,
            _ => Some(row(kind, what)),
        }
    }
}
