"""Prints the CPU seconds of one compile without and with the hook, one pair a line.

Arguments: WORKLOAD PAIRS. The time includes encoding and delivery, on the hook's own thread.
"""

import contextlib
import gc
import sys
import time

import numpy as np

import emberwire


def relax_cnn():
    from cnn import network
    from tvm import relax

    model = network()
    return tvm_workload(lambda: relax.build(relax.get_pipeline("zero")(model), "llvm"))


def relay_cnn():
    import tvm
    from tvm import relay

    x = relay.var("image", shape=(1, 3, 32, 32))
    for shape in [(8, 3, 3, 3), (16, 8, 3, 3)]:
        x = relay.nn.conv2d(x, relay.const(np.ones(shape, "float32")), padding=1)
        x = relay.nn.max_pool2d(relay.nn.relu(x), (2, 2), (2, 2))
    x = relay.nn.dense(relay.nn.batch_flatten(x), relay.const(np.ones((10, 1024), "float32")))
    model = tvm.IRModule.from_expr(relay.nn.softmax(x))
    return tvm_workload(lambda: relay.build(model, "llvm"))


def tvm_workload(build):
    def measure(hooked):
        return cpu_time(build, emberwire.record_tvm("cnn") if hooked else contextlib.nullcontext())

    return measure


def jax_layer(passes):
    import jax
    from jax._src import monitoring

    emberwire.record_jax(passes=passes)
    lists = [
        monitoring._event_listeners,
        monitoring._scalar_listeners,
        monitoring._event_time_span_listeners,
    ]
    ours = [listeners[:] for listeners in lists]

    def measure(hooked):
        for listeners, own in zip(lists, ours):
            listeners[:] = own if hooked else []
        jax.clear_caches()
        layer = jax.jit(lambda x: jax.nn.softmax(jax.nn.relu(x @ x)))
        return cpu_time(layer.lower(np.ones((32, 32), "float32")).compile, contextlib.nullcontext())

    return measure


def cpu_time(compile, context):
    gc.collect()
    start = time.process_time()
    with context:
        compile()
    emberwire.flush()
    return time.process_time() - start


WORKLOADS = {
    "relax": relax_cnn,
    "relay": relay_cnn,
    "jax": lambda: jax_layer(passes=False),
    "jax-passes": lambda: jax_layer(passes=True),
}

measure = WORKLOADS[sys.argv[1]]()
measure(hooked=False)
for pair in range(int(sys.argv[2])):
    # Alternating the order cancels drift.
    times = {hooked: measure(hooked) for hooked in ([False, True] if pair % 2 else [True, False])}
    print(times[False], times[True])
