"""Observes a TVM compile, on either generation of TVM."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from . import _sink, _tvm_ctypes
from ._entry import Compile
from ._tvm_timeline import Timeline


@contextlib.contextmanager
def record_tvm(
    module: str, *, to: _sink.Destination = None, job: str | None = None
) -> Iterator[None]:
    """Records what TVM does on this thread, within a ``with`` block, as one compile.

    Args:
        module: The name of what is compiled.
        to: The agent's ``--ingest-socket``, or a ``.pb`` file to append to. The default is
            ``$EMBERWIRE_TO``, or else ``/run/emberwire/ingest.sock``.
        job: The name of this program in reports. The default is the script's file name.
    """
    with contextlib.ExitStack() as cleanup:
        try:
            cleanup.enter_context(_recording(module, _sink.resolve(to), job))
        except Exception as error:
            _sink.log.warning("emberwire: cannot record the compile of %s: %r", module, error)
        yield


class _Current(threading.local):
    """The innermost recording of each thread."""

    timeline: Timeline | None = None
    cleanup: contextlib.ExitStack


_CURRENT = _Current()


@contextlib.contextmanager
def _recording(module: str, path: str, job: str | None) -> Iterator[None]:
    hooks = _hooks()
    compile = Compile(str(module), "tvm", f"tvm {hooks.tvm.__version__}", job)
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(hooks.installed())
        cleanup.callback(vars(_CURRENT).update, {"timeline": None, **vars(_CURRENT)})
        _CURRENT.cleanup = cleanup
        hooks.attach(hooks.tvm.transform.PassContext.current())
        _CURRENT.timeline = timeline = Timeline()
        error = None
        try:
            yield
        except BaseException as raised:
            error = type(raised).__name__
            raise
        finally:
            timeline.finish(error)
            _sink.submit(path, compile, timeline.entries)


class _Hooks:
    """Our changes to TVM, which are in place while any thread records."""

    def __init__(self) -> None:
        self.tvm: Any = importlib.import_module("tvm")
        if _tvm_ctypes.is_used_by(self.tvm):
            self._instrument = _tvm_ctypes.instrument(self.tvm, _before_pass, _after_pass)
        else:
            self._instrument = self.tvm.instrument.pass_instrument(_Instrument)()
        self._register = getattr(self.tvm, "register_global_func", None) or self.tvm.register_func
        builders = (f"target.build.{kind}" for kind in self.tvm.target.Target.list_kinds())
        self._builders = [name for name in builders if self.tvm.get_global_func(name, True)]
        self._lock = threading.Lock()
        self._users = 0
        self._undo = contextlib.ExitStack()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._undo = self._install()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._undo.close()

    def attach(self, context: Any) -> None:
        """Adds our instrument to a ``PassContext`` that has been entered."""
        others = list(context.instruments)
        if any(self._instrument.same_as(other) for other in others):
            return
        context.override_instruments([*others, self._instrument])
        # Each override makes the user's instruments start afresh, which would wipe what they
        # have gathered. So beside them ours stays, and does nothing.
        if not others:
            _CURRENT.cleanup.callback(self._detach, context)

    def _detach(self, context: Any) -> None:
        if len(context.instruments) == 1 and self._instrument.same_as(context.instruments[0]):
            context.override_instruments([])

    def _install(self) -> contextlib.ExitStack:
        pass_context = self.tvm.transform.PassContext
        enter = pass_context.__enter__

        # A context inherits no instruments, so it would hide the passes that run in it.
        def enter_and_attach(context: Any) -> Any:
            entered = enter(context)
            if _CURRENT.timeline is not None:
                self.attach(context)
            return entered

        with contextlib.ExitStack() as undo:
            pass_context.__enter__ = enter_and_attach
            undo.callback(setattr, pass_context, "__enter__", enter)
            # Code generation is no pass, but a global function for each kind of target.
            for name in self._builders:
                build = self.tvm.get_global_func(name)
                self._register(name, _timed(build), override=True)
                undo.callback(self._register, name, build, override=True)
            return undo.pop_all()


_HOOKS_LOCK = threading.Lock()
_only_hooks = functools.cache(_Hooks)


def _hooks() -> _Hooks:
    with _HOOKS_LOCK:
        return _only_hooks()


class _Instrument:
    """Called by TVM around each pass."""

    def run_before_pass(self, _module: Any, info: Any) -> None:
        _before_pass(info, str(info.name))

    def run_after_pass(self, _module: Any, info: Any) -> None:
        _after_pass(info)


def _before_pass(identity: object, name: str) -> None:
    if (timeline := _CURRENT.timeline) is not None:
        # Above the callback stands the frame that called into TVM.
        timeline.begin_pass(identity, name, sys._getframe(1).f_back)


def _after_pass(identity: object) -> None:
    if (timeline := _CURRENT.timeline) is not None:
        timeline.end_pass(identity)


def _timed(build: Callable[..., Any]) -> Callable[..., Any]:
    def timed_build(*args: Any) -> Any:
        start = time.perf_counter_ns()
        try:
            return build(*args)
        finally:
            if (timeline := _CURRENT.timeline) is not None:
                timeline.generated_code(start, sys._getframe())

    return timed_build
