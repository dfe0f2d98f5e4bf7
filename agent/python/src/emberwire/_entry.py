"""Encodes ``xla.CompilationLogEntry``.

Google's protobuf is not used: its version would have to suit the user's other packages, and its
global pool refuses a second copy of XLA's schema.
"""

from __future__ import annotations

import enum
import functools
import getpass
import itertools
import os
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_MODULE_IDS = itertools.count(1)
_UNKNOWN_TASK = -1
_BYTES = [bytes([value]) for value in range(0x80)]


class Stage(enum.IntEnum):
    """``CompilationLogEntry.CompilationStage``."""

    END_TO_END = 1
    HLO_PASSES = 2
    CODE_GENERATION = 3
    BACKEND_PASSES = 4


class Pass(NamedTuple):
    """One run of a pass. Times are nanoseconds since 1970."""

    name: str
    start: int
    end: int
    depth: int
    thread: int | None = None
    failed: bool = False


class Entry(NamedTuple):
    """One stage of a compile. Times are in nanoseconds, `end` since 1970."""

    stage: Stage
    end: int
    duration: int
    passes: Sequence[Pass] = ()
    tags: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Compile:
    """What the entries of one compile share. Create it on the thread that compiles."""

    module: str
    compiler: str
    version: str
    job: str | None
    module_id: int = field(default_factory=_MODULE_IDS.__next__)
    process_id: int = field(default_factory=os.getpid)
    thread_id: int = field(default_factory=threading.get_native_id)

    def encode(self, entry: Entry) -> bytes:
        """Returns `entry` with its length in front."""
        module_id = _integer(1, self.module_id)
        job_info = (
            _string(1, self.job or os.path.basename(sys.argv[0]))
            + _string(3, _user())
            + _integer(7, self.process_id)
            + _integer(8, self.thread_id)
        )
        tags = [("compiler", self.compiler), *entry.tags]
        fields = [
            _time(1, entry.end),
            _integer(2, entry.stage),
            _time(3, entry.duration),
            _integer(4, _UNKNOWN_TASK),
            *(_nested(5, module_id + _pass(run, entry.end)) for run in entry.passes),
            _nested(6, _varint(self.module_id)),
            _nested(7, job_info),
            _string(8, self.module),
            *(_nested(9, _string(1, key) + _string(2, value)) for key, value in tags),
            _nested(10, _string(2, self.version)),
        ]
        message = b"".join(fields)
        return _varint(len(message)) + message


def _pass(run: Pass, stage_end: int) -> bytes:
    fields = (
        _string(2, run.name)
        + _time(3, run.end - run.start)
        + _metric("start_ns", run.start - stage_end)
        + _common_metric("depth", run.depth)
    )
    if run.thread is not None:
        fields += _common_metric("thread", run.thread)
    return fields + _metric("failed", 1) if run.failed else fields


def _metric(key: str, value: int) -> bytes:
    return _nested(5, _string(1, key) + _integer(2, value))


_common_metric = functools.lru_cache(maxsize=256)(_metric)


@functools.cache
def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return ""


def _time(number: int, nanoseconds: int) -> bytes:
    """A ``Timestamp`` or a ``Duration``, which are laid out alike."""
    seconds, nanos = divmod(max(nanoseconds, 0), 1_000_000_000)
    return _nested(number, _integer(1, seconds) + _integer(2, nanos))


@functools.lru_cache(maxsize=1024)
def _string(number: int, text: str) -> bytes:
    return _nested(number, text.encode(errors="replace")) if text else b""


def _integer(number: int, value: int) -> bytes:
    return _varint(number << 3) + _varint(value & 0xFFFF_FFFF_FFFF_FFFF) if value else b""


def _nested(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    if value <= 0x7F:
        return _BYTES[value]
    groups = []
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)
