"""Collects the passes of one TVM compile, and sorts them into stages."""

from __future__ import annotations

import time
from collections.abc import Iterator
from types import FrameType

from ._entry import Entry, Pass, Stage

# Keeps an entry well under the agent's limit of 16 MiB. Later passes are counted in a tag.
MAX_PASSES = 100_000
_LOW_LEVEL = ("tir.", "tirx.", "s_tir.")
_WRAPPERS = ("sequential", "pipeline")


class _Run:
    """A pass that has begun. It lets go of `identity` and `caller` when it ends."""

    __slots__ = ("caller", "depth", "end", "failed", "identity", "name", "start")

    def __init__(self, identity: object, name: str, caller: FrameType | None, depth: int) -> None:
        self.identity, self.name, self.caller, self.depth = identity, name, caller, depth
        self.failed = False
        self.start = self.end = time.perf_counter_ns()


class Timeline:
    """Times are taken from the monotonic clock, and turned into dates at the end."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._running: list[_Run] = []
        self._builds: list[tuple[int, int]] = []
        self._omitted = 0
        self._error: str | None = None
        self._start = self._end = time.perf_counter_ns()
        self._epoch = time.time_ns() - self._start

    def begin_pass(self, identity: object, name: str, caller: FrameType | None) -> None:
        """Notes the start of a pass, which the Python frame `caller` led to."""
        self._fail_abandoned(caller)
        run = _Run(identity, name, caller, len(self._running))
        self._running.append(run)
        if len(self._runs) < MAX_PASSES:
            self._runs.append(run)
        else:
            self._omitted += 1

    def end_pass(self, identity: object) -> None:
        """Notes the end of a pass. Any that are still running inside it have failed."""
        for depth in reversed(range(len(self._running))):
            if self._running[depth].identity == identity:
                while len(self._running) > depth:
                    self._pop(failed=len(self._running) > depth + 1)
                return

    def generated_code(self, start: int, caller: FrameType | None) -> None:
        """Notes the end of code generation. Within a pass it is that pass's own work."""
        self._fail_abandoned(caller)
        if not self._running:
            self._builds.append((start, time.perf_counter_ns()))

    def finish(self, error: str | None) -> None:
        """Notes the end of the compile, and the type of the exception that ended it."""
        while self._running:
            self._pop(failed=True)
        self._error, self._end = error, time.perf_counter_ns()

    def entries(self) -> Iterator[Entry]:
        """One entry for each stage that ran."""
        for stage, passes in self._stages().items():
            busy = sum(run.end - run.start for run in passes if run.depth == 0)
            yield Entry(stage, max(run.end for run in passes), busy, passes)
        for start, end in self._builds:
            yield Entry(Stage.CODE_GENERATION, self._epoch + end, end - start)
        tags = [("error", self._error)] if self._error else []
        if self._omitted:
            tags.append(("passes_omitted", str(self._omitted)))
        yield Entry(Stage.END_TO_END, self._epoch + self._end, self._end - self._start, tags=tags)

    def _pop(self, *, failed: bool) -> None:
        run = self._running.pop()
        run.end, run.failed = time.perf_counter_ns(), failed
        run.identity = run.caller = None

    def _fail_abandoned(self, caller: FrameType | None) -> None:
        """A pass that fails gets no second callback, but the frame that called it is gone."""
        while self._running:
            frame, wanted = caller, self._running[-1].caller
            while frame is not wanted and frame is not None:
                frame = frame.f_back
            if frame is wanted:
                return
            self._pop(failed=True)

    def _stages(self) -> dict[Stage, list[Pass]]:
        """A pass belongs to the stage of its outermost ancestor.

        Constant folding runs low-level passes, and their time is that of a graph pass.
        """
        trees: list[list[Pass]] = []
        for run in self._runs:
            if run.depth == 0:
                trees.append([])
            start, end = self._epoch + run.start, self._epoch + run.end
            trees[-1].append(Pass(run.name, start, end, run.depth, failed=run.failed))
        stages: dict[Stage, list[Pass]] = {}
        stage = Stage.HLO_PASSES
        for tree in trees:
            # A wrapper's name says nothing, so its first real pass speaks for it.
            if name := next((run.name for run in tree if not run.name.endswith(_WRAPPERS)), None):
                stage = Stage.BACKEND_PASSES if name.startswith(_LOW_LEVEL) else Stage.HLO_PASSES
            stages.setdefault(stage, []).extend(tree)
        return stages
