//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::export::family::{Family, FamilyKind};
use crate::export::series::{Labels, label_value};

/// A page under construction. Series may come in any order, and are grouped by family.
#[derive(Clone, Default)]
pub(crate) struct Page(BTreeMap<&'static str, String>);

impl Page {
    pub fn add(&mut self, family: &'static Family, labels: &Labels<'_>, value: f64) {
        let Family { name, kind, help } = family;
        let kind = match kind {
            FamilyKind::Gauge => "gauge",
            FamilyKind::Counter => "counter",
        };
        let header = || format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        let text = self.0.entry(name).or_insert_with(header);
        text.push_str(name);
        let mut separator = '{';
        for (label, value) in labels.iter().filter(|(_, value)| !value.is_empty()) {
            text.push(std::mem::replace(&mut separator, ','));
            text.push_str(label);
            text.push_str("=\"");
            for c in label_value(value).chars() {
                text.extend(matches!(c, '\\' | '"').then_some('\\').into_iter().chain([c]));
            }
            text.push('"');
        }
        text.extend((separator == ',').then_some('}'));
        // Writing to a string cannot fail.
        let _ = match value {
            f64::INFINITY => writeln!(text, " +Inf"),
            f64::NEG_INFINITY => writeln!(text, " -Inf"),
            _ if value.abs() < 1e21 => writeln!(text, " {value}"),
            _ => writeln!(text, " {value:e}"),
        };
    }

    /// The text, in pieces.
    pub fn into_pieces(self) -> Vec<String> {
        self.0.into_values().collect()
    }
}
