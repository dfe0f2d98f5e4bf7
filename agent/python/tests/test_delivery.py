"""Delivery never blocks or breaks a program, and says what it dropped.

Real compiles are tested through the agent, in tests/e2e.
"""

import socket
import subprocess
import sys
from pathlib import Path

from google.protobuf import empty_pb2, proto
from google.protobuf.unknown_fields import UnknownFieldSet

PRELUDE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent.parent / "src")!r})
import emberwire
from emberwire import _sink
from emberwire._entry import Compile, Entry, Pass, Stage

def compiled(name, passes=0):
    entry = Entry(Stage.HLO_PASSES, 9, 8, [Pass("dce", 1, 9, 0)] * passes)
    _sink.submit(_sink.resolve(sys.argv[1]), Compile(name, "tvm", "", None), lambda: [entry])
"""


def run(program, to):
    """Runs a program to its successful end."""
    command = [sys.executable, "-c", PRELUDE + program, to]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)


def module_names(path):
    """Parses a file with Google's protobuf, and returns field 8 of each entry."""
    names = []
    with path.open("rb") as file:
        while (entry := proto.parse_length_prefixed(empty_pb2.Empty, file)) is not None:
            names += [f.data.decode() for f in UnknownFieldSet(entry) if f.field_number == 8]
    return names


def test_a_file_is_appended_to_and_complete_at_exit(tmp_path):
    for name in ("first", "zwölf"):
        assert run(f"compiled({name!r}, passes=5000)", tmp_path / "log.pb").stderr == ""
    assert module_names(tmp_path / "log.pb") == ["first", "zwölf"]


def test_forked_workers_deliver_their_own_compiles_once(tmp_path):
    program = """
import multiprocessing
compiled("parent", passes=20000)
fork = multiprocessing.get_context("fork")
workers = [fork.Process(target=compiled, args=(f"worker{n}", 5000)) for n in range(3)]
for worker in workers: worker.start()
for worker in workers: worker.join()
"""
    run(program, tmp_path / "log.pb")
    assert sorted(module_names(tmp_path / "log.pb")) == ["parent", "worker0", "worker1", "worker2"]


def test_without_an_agent_it_says_what_it_dropped(tmp_path):
    program = "for n in range(25): compiled(f'm{n}')\nemberwire.flush(); print(emberwire.dropped())"
    result = run(program, tmp_path / "absent.sock")
    first, tenth, total = result.stderr.splitlines()
    assert "m0 (1 so far)" in first and "absent.sock" in first and "No such file" in first
    assert "m9 (10 so far)" in tenth
    assert "25 compiles in all" in total
    assert result.stdout == "25\n"


def test_an_agent_that_reads_nothing_holds_up_no_compile(tmp_path):
    program = """
compiled("large", passes=50000)
for _ in range(_sink.MAX_WAITING + 5): compiled("small")
print(emberwire.flush(0), emberwire.dropped())
"""
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(tmp_path / "stalled.sock"))
        agent.listen()
        result = run(program, tmp_path / "stalled.sock")
    # All compiles returned while the first was still stuck, and the queue kept its limit.
    assert result.stdout == "False 6\n"
    assert "timed out" in result.stderr and "1030 compiles in all" in result.stderr


def test_a_full_disk_leaves_no_half_entry(tmp_path):
    program = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
compiled("fits"); compiled("too large", passes=1000); compiled("fits too")
"""
    assert "too large" in run(program, tmp_path / "log.pb").stderr
    assert module_names(tmp_path / "log.pb") == ["fits", "fits too"]


def test_a_compiler_that_cannot_be_observed_breaks_nothing(tmp_path):
    program = """
sys.modules["tvm"] = sys.modules["jaxlib"] = None
emberwire.record_jax()
with emberwire.record_tvm("model"):
    print("compiled")
"""
    result = run(program, tmp_path / "log.pb")
    assert result.stdout == "compiled\n"
    assert "cannot record JAX" in result.stderr and "compile of model" in result.stderr
