"""Delivers entries from a thread of its own, so that no compile waits for the agent or a disk."""

from __future__ import annotations

import atexit
import logging
import os
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple, Union

from ._entry import Compile, Entry

Destination = Union[str, "os.PathLike[str]", None]

DEFAULT_SOCKET = "/run/emberwire/ingest.sock"
# Compiles that may wait for delivery.
MAX_WAITING = 1024
# Seconds that the agent may take over one compile. A stalled agent delays the exit by this much.
TIMEOUT = 3.0
# Starting or waking a thread costs more than recording a small compile. So the thread looks for
# work every _TICK seconds, and ends only after _IDLE_TICKS without any.
_TICK = 0.1
_IDLE_TICKS = 20

log = logging.getLogger("emberwire")


class _Parcel(NamedTuple):
    path: str
    compile: Compile
    entries: Callable[[], Iterable[Entry]]


class _Sink:
    """A bounded queue and the thread that empties it.

    The thread is no daemon, and ends when it has nothing to do. Python then waits for it at exit,
    also in a ``multiprocessing`` child, where ``atexit`` does not run.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.dropped = 0
        self._changed = threading.Condition()
        # The first parcel stays here while it is being delivered.
        self._waiting: deque[_Parcel] = deque()
        self._running = False

    def submit(self, parcel: _Parcel) -> None:
        with self._changed:
            if len(self._waiting) >= MAX_WAITING:
                self._drop(parcel, f"{MAX_WAITING} compiles are waiting for delivery")
                return
            if not self._running:
                try:
                    threading.Thread(target=self._run, name="emberwire", daemon=False).start()
                except RuntimeError as error:
                    self._drop(parcel, error)
                    return
                self._running = True
            self._waiting.append(parcel)

    def flush(self, timeout: float) -> bool:
        with self._changed:
            self._changed.notify_all()
            return self._changed.wait_for(lambda: not self._waiting, timeout)

    def report(self) -> None:
        if self.dropped > 1:
            log.warning("emberwire: dropped the timings of %d compiles in all", self.dropped)

    def _run(self) -> None:
        while parcel := self._peek():
            failure = None
            try:
                _deliver(parcel)
            except Exception as error:
                failure = error
            with self._changed:
                done = [self._waiting.popleft()]
                if isinstance(failure, socket.timeout):
                    # Each of the others would take as long to fail.
                    done += (other for other in self._waiting if other.path == parcel.path)
                    self._waiting = deque(p for p in self._waiting if p.path != parcel.path)
                for lost in done if failure else ():
                    self._drop(lost, f"cannot write to {parcel.path}: {failure}")
                self._changed.notify_all()

    def _peek(self) -> _Parcel | None:
        with self._changed:
            for _ in range(_IDLE_TICKS):
                if self._waiting or not threading.main_thread().is_alive():
                    break
                self._changed.wait(_TICK)
            self._running = bool(self._waiting)
            return self._waiting[0] if self._running else None

    def _drop(self, parcel: _Parcel, why: object) -> None:
        self.dropped += 1
        # The 1st, 10th, 100th...: a recompile storm must not become a storm of warnings.
        if str(self.dropped).rstrip("0") == "1":
            message = "emberwire: dropped the timings of %s (%d so far): %s"
            log.warning(message, parcel.compile.module, self.dropped, why)


def _deliver(parcel: _Parcel) -> None:
    data = b"".join(map(parcel.compile.encode, parcel.entries()))
    if parcel.path.endswith(".pb"):
        _append(parcel.path, data)
        return
    with socket.socket(socket.AF_UNIX) as agent:
        agent.settimeout(TIMEOUT)
        agent.connect(parcel.path)
        agent.sendall(data, getattr(socket, "MSG_NOSIGNAL", 0))


def _append(path: str, data: bytes) -> None:
    # One unbuffered write, so that processes which share the file do not interleave.
    with open(path, "ab", buffering=0) as file:
        written = file.write(data)
        if written < len(data):
            # Half an entry would make all later ones unreadable.
            file.truncate(file.tell() - written)
            raise OSError("no room for the whole entry")


_SINK = _Sink()
os.register_at_fork(after_in_child=_SINK.reset)
atexit.register(_SINK.report)


def resolve(to: Destination) -> str:
    """The path that `to` stands for, whatever the working directory becomes."""
    return os.path.abspath(to or os.environ.get("EMBERWIRE_TO") or DEFAULT_SOCKET)


def submit(path: str, compile: Compile, entries: Callable[[], Iterable[Entry]]) -> None:
    """Queues one compile. `entries` is called later, off the compile's thread."""
    _SINK.submit(_Parcel(path, compile, entries))


def flush(timeout: float = 10.0) -> bool:
    """Waits until every finished compile is delivered or dropped, and returns whether it is.

    Python does this by itself at exit. Call it before you read a ``.pb`` file in the same program.
    """
    return _SINK.flush(timeout)


def dropped() -> int:
    """How many compiles of this process could not be delivered."""
    return _SINK.dropped
