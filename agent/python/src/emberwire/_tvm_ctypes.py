"""A pass instrument on classic TVM's C API, which no longer changes.

Without Cython, classic TVM spends 40 microseconds a pass on making Python objects of an ordinary
instrument's arguments. That alone is over 2% of a small compile.
"""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable
from typing import Any

_OBJECT, _STRING = 8, 11  # Type codes.
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_void_p), *[ctypes.c_void_p] * 4)
_FIELD = ctypes.create_string_buffer(b"name")
# TVM holds the callbacks' addresses for as long as the process runs.
_KEEP_ALIVE: list[object] = []


def is_used_by(tvm: Any) -> bool:
    """Whether this TVM calls Python through ctypes."""
    function = getattr(tvm.runtime, "PackedFunc", object)
    return any(base.__module__ == "tvm._ffi._ctypes.packed_func" for base in function.__mro__)


def instrument(tvm: Any, before: Callable[[int, str], None], after: Callable[[int], None]) -> Any:
    """Calls `before` with the address of a ``PassInfo`` and its name, `after` with the address."""
    glue = importlib.import_module("tvm._ffi._ctypes.packed_func")
    library = glue._LIB
    get_attribute = tvm.get_global_func("node.NodeGetAttr")
    get_text = tvm.get_global_func("runtime.GetFFIString")
    codes, values = (ctypes.c_int * 2)(_OBJECT, _STRING), ctypes.c_void_p * 2

    def call(function: Any, arguments: Any, count: int) -> ctypes.c_void_p:
        result, code = ctypes.c_void_p(), ctypes.c_int()
        pointers = ctypes.byref(result), ctypes.byref(code)
        failed = library.TVMFuncCall(function.handle, arguments, codes, count, *pointers)
        return ctypes.c_void_p() if failed else result

    def name_of(info: int) -> str:
        name = call(get_attribute, values(info, ctypes.addressof(_FIELD)), 2)
        text = call(get_text, ctypes.byref(name), 1)
        library.TVMObjectFree(name)
        return ctypes.string_at(text).decode(errors="replace") if text else ""

    # The arguments are the module and the PassInfo.
    def run_before_pass(arguments: Any, *_: object) -> int:
        before(arguments[1], name_of(arguments[1]))
        return 0

    def run_after_pass(arguments: Any, *_: object) -> int:
        after(arguments[1])
        return 0

    functions = []
    for callback in map(_CALLBACK, (run_before_pass, run_after_pass)):
        handle = ctypes.c_void_p()
        glue.check_call(library.TVMFuncCreateFromCFunc(callback, None, None, ctypes.byref(handle)))
        functions.append(glue._make_packed_func(handle, False))
        _KEEP_ALIVE.append(callback)
    create = tvm.get_global_func("instrument.PassInstrument")
    return create("emberwire", None, None, None, *functions)
