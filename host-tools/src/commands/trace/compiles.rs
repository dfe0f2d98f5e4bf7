//! Draws a compile as nested slices: the whole, its stages, and their passes.

use std::cmp::Reverse;
use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use emberwire_schema::pb::xla::compilation_log_entry::CompilationStage as Stage;
use serde_json::{Value, json};

use super::writer::{Micros, TraceWriter, Track};
use crate::compiles::group::{Compile, StageRun};
use crate::compiles::passes::PIPELINE_START;

/// Tracks that one compile may take. Slices that fit none of them go on the last.
const MAX_TRACKS: usize = 256;

struct Slice<'a> {
    name: &'a str,
    stage: Stage,
    span: Range<Micros>,
    /// Slices of different threads never enclose each other.
    thread: Option<i64>,
    args: Value,
}

/// One track, and the ends of the slices that are open on it.
struct CompileTrack {
    thread: Option<i64>,
    track: Track,
    open: Vec<Micros>,
}

/// Both ends round down, so that what lies inside a slice stays inside it.
fn span(start: i128, nanos: u64) -> Range<Micros> {
    let micros = |nanos: i128| {
        nanos.div_euclid(1000).clamp(Micros::MIN.into(), Micros::MAX.into()) as Micros
    };
    micros(start)..micros(start + i128::from(nanos))
}

pub(super) fn draw(writer: &mut TraceWriter<impl Write>, compile: &Compile) -> Result<()> {
    let mut slices = Vec::new();
    // Outer ones first, because the sort keeps the order of slices with equal ends.
    for stage in [
        Stage::EndToEnd,
        Stage::Unspecified,
        Stage::HloPasses,
        Stage::CodeGeneration,
        Stage::BackendPasses,
    ] {
        let Some(run) = compile.stage(stage) else { continue };
        let whole = stage == Stage::EndToEnd;
        // TVM's stages take turns, so one's duration is a sum, and only its passes have places.
        if whole || !compile.tvm || run.passes.is_empty() {
            slices.push(Slice {
                name: if whole { &compile.module } else { stage.as_str_name() },
                stage,
                span: span(run.end - i128::from(run.nanos), run.nanos),
                thread: None,
                args: json!({"module": compile.module, "cache_hit": compile.cache_hit, "failed": compile.failed}),
            });
        }
        add_passes(run, &mut slices);
    }
    slices.sort_by_key(|slice| (slice.span.start, Reverse(slice.span.end)));

    let end = slices.iter().map(|slice| slice.span.end).max().unwrap_or(0);
    let mut tracks: Vec<CompileTrack> = Vec::new();
    for Slice { name, stage, span, thread, args } in slices {
        let fits = |candidate: &mut CompileTrack| {
            while candidate.open.pop_if(|end| *end <= span.start).is_some() {}
            candidate.thread == thread && candidate.open.last().is_none_or(|end| span.end <= *end)
        };
        let index = match tracks.iter_mut().position(fits) {
            Some(index) => index,
            None if tracks.len() == MAX_TRACKS => MAX_TRACKS - 1,
            None => {
                let title = if tracks.is_empty() { "compiles" } else { "compiles, in parallel" };
                let track = writer.free_track(&compile.node, title, &(span.start..end))?;
                tracks.push(CompileTrack { thread, track, open: Vec::new() });
                tracks.len() - 1
            }
        };
        tracks[index].open.push(span.end);
        writer.slice(tracks[index].track, span, stage.as_str_name(), name, &args)?;
    }
    Ok(())
}

/// Passes without a start follow each other from the start of what encloses them.
fn add_passes<'a>(run: &'a StageRun, slices: &mut Vec<Slice<'a>>) {
    let stage_start = run.end - i128::from(run.nanos);
    // For the stage and each enclosing pass: its depth, and where its next child goes.
    let mut cursors = vec![(None, stage_start)];
    let mut overflow = None;
    for pass in &run.passes {
        while cursors.pop_if(|(depth, _)| *depth >= Some(pass.depth)).is_some() {}
        let top_level = cursors.len() == 1;
        let Some((_, cursor)) = cursors.last_mut() else { return };
        // More time than the stage has means that threads shared it.
        let overruns = *cursor > stage_start && *cursor + i128::from(pass.nanos) > run.end;
        if top_level && overruns && pass.start.is_none() && run.nanos > 0 {
            (*cursor, overflow) = (stage_start, Some(overflow.map_or(0, |n| n + 1)));
        }
        let start = pass.start.map_or(*cursor, |offset| run.end + i128::from(offset));
        *cursor = start + i128::from(pass.nanos);
        cursors.push((Some(pass.depth), start));
        if pass.name == PIPELINE_START {
            continue;
        }
        let mut args = json!({"self_ns": pass.self_nanos});
        for (key, set) in [("start_estimated", pass.start.is_none()), ("failed", pass.failed)] {
            if set {
                args[key] = true.into();
            }
        }
        let (name, thread) = (pass.name.as_str(), pass.thread.or(overflow));
        slices.push(Slice { name, stage: run.stage, span: span(start, pass.nanos), thread, args });
    }
}
