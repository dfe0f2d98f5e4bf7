//! Works out how an entry's passes nest, and so how much time each spent by itself.

use std::collections::HashMap;

use emberwire_schema::pb::xla::PassMetrics;
use emberwire_schema::xla::key;

/// The record with which XLA's GPU compiler opens each pipeline, and each repeat of one.
pub(crate) const PIPELINE_START: &str = "pipeline-start";

/// Pipelines of XLA's CPU compiler, which has no markers.
const UNMARKED_PIPELINES: [&str; 4] = [
    "simplification",
    "post_scatter_expansion_simplification",
    "after layout assignment",
    "simplification after layout assignment",
];
/// How far ahead a guess looks, so that its time stays linear.
const MAX_GUESSED_CHILDREN: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pass {
    pub name: String,
    /// With the passes nested in it.
    pub nanos: u64,
    /// Without them.
    pub self_nanos: u64,
    pub depth: u32,
    /// Nanoseconds from the entry's timestamp, if the importer knew.
    pub start: Option<i64>,
    pub thread: Option<i64>,
    pub failed: bool,
}

pub(crate) fn nanos(span: Option<prost_types::Duration>) -> u64 {
    let span = span.unwrap_or_default();
    span.seconds.saturating_mul(1_000_000_000).saturating_add(span.nanos.into()).max(0) as u64
}

/// Takes depths from `kv_metrics` where there are any, and else guesses them.
pub(crate) fn analyse(metrics: Vec<PassMetrics>) -> Vec<Pass> {
    let mut depths_known = false;
    let pass = |pass: PassMetrics| {
        let get = |key| pass.kv_metrics.iter().find(|pair| pair.key == key).map(|pair| pair.value);
        depths_known |= get(key::DEPTH).is_some();
        Pass {
            nanos: nanos(pass.pass_duration),
            self_nanos: nanos(pass.pass_duration),
            depth: get(key::DEPTH).and_then(|depth| depth.try_into().ok()).unwrap_or(0),
            start: get(key::START_NS),
            thread: get(key::THREAD),
            failed: get(key::FAILED) == Some(1),
            name: pass.pass_name,
        }
    };
    let mut passes: Vec<_> = metrics.into_iter().map(pass).collect();
    if !depths_known {
        guess_depths(&mut passes);
    }
    let mut enclosing: HashMap<Option<i64>, Vec<usize>> = HashMap::new();
    for n in 0..passes.len() {
        let stack = enclosing.entry(passes[n].thread).or_default();
        while stack.pop_if(|outer| passes[*outer].depth >= passes[n].depth).is_some() {}
        if let Some(&outer) = stack.last() {
            passes[outer].self_nanos = passes[outer].self_nanos.saturating_sub(passes[n].nanos);
        }
        stack.push(n);
    }
    passes
}

/// XLA's pipelines nest one level deep, and a guess goes no deeper.
fn guess_depths(passes: &mut [Pass]) {
    let mut n = 0;
    while n < passes.len() {
        let inner = n + 1..n + 1 + children(&passes[n..]);
        n = inner.end;
        passes[inner].iter_mut().for_each(|pass| pass.depth = 1);
    }
}

/// How many of the passes after the first ran inside it.
///
/// A nested pipeline's record stands before those of its passes, and its duration covers theirs.
/// The last pass of a top-level pipeline is followed by a marker too, but what comes after it
/// rarely adds up to its duration.
fn children(passes: &[Pass]) -> usize {
    let [outer, rest @ ..] = passes else { return 0 };
    let rest = &rest[..rest.len().min(MAX_GUESSED_CHILDREN)];
    let name = |n: usize| rest.get(n).map(|pass| pass.name.as_str());
    let marked = name(0) == Some(PIPELINE_START) && outer.name != PIPELINE_START;
    if !(marked || UNMARKED_PIPELINES.contains(&&*outer.name)) {
        return 0;
    }
    let (mut count, mut left) = (0, outer.nanos);
    while let Some(child) = rest.get(count).filter(|child| child.nanos <= left) {
        // A pipeline that runs to a fixed point starts again with the same pass.
        if child.name == PIPELINE_START && name(count + 1) != name(1) {
            break;
        }
        left -= child.nanos;
        count += 1;
    }
    if marked && (count < 2 || left > outer.nanos / 4) { 0 } else { count }
}

#[cfg(test)]
mod tests {
    use emberwire_schema::xla::dump;

    use super::*;
    use crate::testing::pass;

    fn self_times(passes: &[Pass]) -> Vec<u64> {
        passes.iter().map(|pass| pass.self_nanos).collect()
    }

    #[test]
    fn a_parent_keeps_only_its_own_time_on_its_own_thread() {
        let nested =
            |nanos, depth, thread| pass("p", nanos, &[("depth", depth), ("thread", thread)]);
        let passes =
            [(100, 0, 0), (70, 0, 1), (60, 1, 0), (50, 2, 0), (30, 1, 0), (90, 1, 1), (5, 0, 0)];
        let passes =
            analyse(passes.map(|(nanos, depth, thread)| nested(nanos, depth, thread)).into());
        assert_eq!(self_times(&passes), [10, 0, 10, 50, 30, 90, 5]);
    }

    #[test]
    fn a_cpu_pipeline_is_known_by_its_name_and_ends_where_its_time_does() {
        let passes =
            [("fusion", 90), ("simplification", 80), ("algsimp", 50), ("dce", 25), ("cse", 9)];
        let passes = analyse(passes.map(|(name, nanos)| pass(name, nanos, &[])).into());
        assert_eq!(self_times(&passes), [90, 5, 50, 25, 9]);
    }

    #[test]
    fn guessed_nesting_agrees_with_what_a_real_compile_recorded() {
        let path = "../tests/e2e/fixtures/xla-dump/module_0669.metadata.textproto";
        let mut metrics = dump::read(path.as_ref()).unwrap().pass_metrics;
        let known = analyse(metrics.clone());
        metrics.iter_mut().for_each(|pass| pass.kv_metrics.clear());
        let guessed = analyse(metrics);

        let nested: u64 = known.iter().map(|pass| pass.nanos - pass.self_nanos).sum();
        let wrong = known.iter().zip(&guessed).map(|(a, b)| a.self_nanos.abs_diff(b.self_nanos));
        let wrong: u64 = wrong.sum();
        assert!(nested > 10_000_000 && wrong < nested / 100, "{wrong} ns wrong of {nested}");
    }
}
