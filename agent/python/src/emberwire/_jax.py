"""Observes the compiles of a JAX program through ``jax.monitoring``."""

from __future__ import annotations

import functools
import importlib
import re
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _sink, _xla_trace
from ._entry import Compile, Entry, Stage

_COMPILE = "/jax/core/compile/backend_compile_duration"
_CACHE_HIT = "/jax/compilation_cache/cache_hits"


def record_jax(
    *, to: _sink.Destination = None, job: str | None = None, passes: bool = False
) -> None:
    """Records every XLA compile of this process from now on. A later call changes the settings.

    Args:
        to: The agent's ``--ingest-socket``, or a ``.pb`` file to append to. The default is
            ``$EMBERWIRE_TO``, or else ``/run/emberwire/ingest.sock``.
        job: The name of this program in reports. The default is the script's file name.
        passes: Also record stages and passes, by running XLA's profiler during each compile.
    """
    try:
        _LISTENER.listen(_Settings(_sink.resolve(to), job, passes))
    except Exception as error:
        _sink.log.warning("emberwire: cannot record JAX compiles: %r", error)


class _Settings(NamedTuple):
    path: str
    job: str | None
    passes: bool


@dataclass
class _Running:
    """A compile that has begun."""

    # The exception that the program was handling at that time, which is not the compile's.
    handling: BaseException | None
    trace: _xla_trace.Trace | None = None
    cache_hit: bool = False
    overlapped: bool = False


class _Listener:
    """JAX calls these methods on the thread that compiles."""

    def __init__(self) -> None:
        self._settings: _Settings
        self._version = ""
        self._lock = threading.Lock()
        self._running: dict[int, _Running] = {}

    def listen(self, settings: _Settings) -> None:
        self._settings = settings
        with self._lock:
            if self._version:
                return
            version = importlib.import_module("jaxlib.version").__version__
            monitoring = importlib.import_module("jax.monitoring")
            monitoring.register_scalar_listener(_only(_COMPILE, self._began))
            monitoring.register_event_listener(_only(_CACHE_HIT, self._hit_cache))
            monitoring.register_event_time_span_listener(_only(_COMPILE, self._ended))
            self._version = f"jaxlib {version}"

    def _began(self, _time: float, **_details: Any) -> None:
        running = _Running(handling=sys.exc_info()[1])
        with self._lock:
            self._running[threading.get_ident()] = running
            if len(self._running) > 1:
                for each in self._running.values():
                    each.overlapped = True
        if self._settings.passes and not running.overlapped:
            try:
                running.trace = _xla_trace.Trace()
            except Exception as error:
                _warn_once(f"recording no passes, as XLA's profiler does not start: {error}")

    def _hit_cache(self, **_details: Any) -> None:
        if running := self._running.get(threading.get_ident()):
            running.cache_hit = True

    def _ended(self, start: float, end: float, fun_name: str = "", **_details: Any) -> None:
        # JAX reports the end from an `__exit__`, so the exception of a failed compile is in flight.
        error = sys.exc_info()[1]
        with self._lock:
            running = self._running.pop(threading.get_ident(), None) or _Running(error)
        tags = [("cache", "hit")] if running.cache_hit else []
        if error is not None and error is not running.handling:
            tags.append(("error", type(error).__name__))
        whole = Entry(Stage.END_TO_END, int(end * 1e9), int((end - start) * 1e9), tags=tags)
        profile = running.trace.stop() if running.trace else None
        if running.overlapped and self._settings.passes:
            _warn_once("recording no passes for compiles that overlap: XLA's trace mixes them")
            profile = None

        def entries() -> Iterator[Entry]:
            if profile is not None:
                yield from _xla_trace.entries(profile)
            yield whole

        # XLA's name for the module: `jit(f)` is `jit_f`.
        module = re.sub(r"[^\w.-]", "_", fun_name).rstrip("_")
        compile = Compile(module, "xla", self._version, self._settings.job)
        _sink.submit(self._settings.path, compile, entries)


_LISTENER = _Listener()


def _only(wanted: str, handle: Callable[..., None]) -> Callable[..., None]:
    """A listener for one event. JAX would let its exceptions reach the program."""

    def listener(event: str, *args: Any, **details: Any) -> None:
        if event == wanted:
            try:
                handle(*args, **details)
            except Exception as error:
                _warn_once(f"cannot record a JAX compile: {error!r}")

    return listener


@functools.lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    _sink.log.warning("emberwire: %s", message)
