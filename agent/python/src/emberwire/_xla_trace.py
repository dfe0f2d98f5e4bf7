"""Finds stages and passes in what XLA's profiler saw during one compile."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._entry import Entry, Pass, Stage


class Trace:
    """A running profiler session."""

    def __init__(self) -> None:
        options = importlib.import_module("jax.profiler").ProfileOptions()
        options.python_tracer_level = 0
        options.enable_hlo_proto = False
        # `jax.profiler.start_trace` can only write its results to files.
        profiler = importlib.import_module("jax._src.profiler")
        if profiler._profile_state.profile_session is not None:
            raise RuntimeError("the program is using it")
        self._session = profiler._profiler.ProfilerSession(options)

    def stop(self) -> Any:
        """Ends the session, and returns its ``jax.profiler.ProfileData``."""
        return self._session.stop_and_get_profile_data()


class _Scope(NamedTuple):
    """What holds for the events inside another."""

    end: float
    depth: int = 0
    stage: Stage = Stage.HLO_PASSES
    is_pipeline: bool = False


def entries(profile: Any) -> Iterator[Entry]:
    """One entry for each stage that the profile shows."""
    planes = list(profile.planes)
    epoch = next(v for plane in planes for k, v in plane.stats if k == "profile_start_time")
    threads = [line for plane in planes if plane.name.startswith("/host") for line in plane.lines]
    stages: dict[Stage, list[list[Pass]]] = {}
    for thread in threads:
        for stage, spans in _spans(thread, epoch).items():
            stages.setdefault(stage, []).append(spans)

    for stage in (Stage.HLO_PASSES, Stage.BACKEND_PASSES, Stage.CODE_GENERATION):
        if not (by_thread := stages.get(stage)):
            continue
        spans = by_thread[0]
        if len(by_thread) > 1:
            spans = [span._replace(thread=n) for n, own in enumerate(by_thread) for span in own]
            spans.sort(key=lambda span: span.start)
        end = max(span.end for span in spans)
        passes = () if stage is Stage.CODE_GENERATION else spans
        yield Entry(stage, end, end - spans[0].start, passes)


def _spans(thread: Any, epoch: int) -> dict[Stage, list[Pass]]:
    """The passes that one thread ran, and its calls of the back end, in the order of starting."""
    events = [(int(e.start_ns), int(e.duration_ns), e.name) for e in thread.events]
    events.sort(key=lambda event: (event[0], -event[1]))
    found: dict[Stage, list[Pass]] = {}
    scopes = [_Scope(end=float("inf"))]
    for offset, duration, name in events:
        start = epoch + offset
        while scopes[-1].end <= start:
            scopes.pop()
        outer = scopes[-1]
        span = Pass(name, start, start + duration, outer.depth)
        inner = _Scope(span.end, outer.depth, outer.stage)
        if name.endswith("Compiler::RunBackend"):
            found.setdefault(Stage.CODE_GENERATION, []).append(span)
            inner = _Scope(span.end, stage=Stage.BACKEND_PASSES)
        elif name.endswith(")") and " (" in name:
            # An HLO pipeline is traced as "NAME (MODULE)", with its passes directly inside.
            inner = inner._replace(is_pipeline=True)
        elif outer.is_pipeline and "::" not in name and name != "RunInvariantCheckers":
            found.setdefault(outer.stage, []).append(span)
            inner = inner._replace(depth=outer.depth + 1)
        elif name.endswith("Pass"):  # MLIR's
            found.setdefault(Stage.BACKEND_PASSES, []).append(span)
            inner = inner._replace(depth=outer.depth + 1)
        scopes.append(inner)
    return found
