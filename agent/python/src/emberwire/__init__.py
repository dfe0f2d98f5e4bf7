"""Sends the timings of TVM and JAX compiles to the emberwire agent, or to a ``.pb`` file.

Nothing here blocks or breaks a compile. What cannot be recorded or delivered is reported through
the ``emberwire`` logger, which prints to stderr unless logging is set up otherwise.
"""

from ._jax import record_jax
from ._sink import dropped, flush
from ._tvm import record_tvm

__all__ = ["dropped", "flush", "record_jax", "record_tvm"]
