"""Prints four CPU times a line: a compile without and with the hook, then a hollow one likewise.

Arguments: WORKLOAD ROUNDS. The times include encoding and delivery, on the hook's own thread.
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
    import tvm

    profiler = tvm.instrument.PassTimingInstrument()
    with tvm.transform.PassContext(instruments=[profiler]):
        build()
        count = len(profiler.render().splitlines())
    empty_passes = tvm.transform.Sequential([tvm.transform.Sequential([])] * (count - 1))
    module = tvm.IRModule({})

    def measure(work, hooked):
        return cpu_time(work, emberwire.record_tvm("cnn") if hooked else contextlib.nullcontext())

    return measure, build, lambda: empty_passes(module)


def jax_layer(passes):
    import jax
    from jax._src import dispatch, monitoring

    emberwire.record_jax(passes=passes)
    lists = [
        monitoring._event_listeners,
        monitoring._scalar_listeners,
        monitoring._event_time_span_listeners,
    ]
    ours = [listeners[:] for listeners in lists]

    def measure(work, hooked):
        for listeners, own in zip(lists, ours):
            listeners[:] = own if hooked else []
        return cpu_time(work, contextlib.nullcontext())

    def compile():
        # A new function each time, so that no cache serves it.
        layer = jax.jit(lambda x: jax.nn.softmax(jax.nn.relu(x @ x)))
        layer.lower(np.ones((32, 32), "float32")).compile()

    def only_events():
        with dispatch.log_elapsed_time("", "jit(layer)", dispatch.BACKEND_COMPILE_EVENT):
            pass

    # A profile cannot be had without the compile.
    return measure, compile, compile if passes else only_events


def cpu_time(work, context):
    gc.collect()
    start = time.process_time()
    with context:
        work()
    emberwire.flush()
    return time.process_time() - start


WORKLOADS = {
    "relax": relax_cnn,
    "relay": relay_cnn,
    "jax": lambda: jax_layer(passes=False),
    "jax-passes": lambda: jax_layer(passes=True),
}

measure, real, hollow = WORKLOADS[sys.argv[1]]()
measure(real, hooked=False)
for turn in range(int(sys.argv[2])):
    # Alternating the order cancels drift.
    order = [False, True] if turn % 2 else [True, False]
    times = {(n, on): measure(work, on) for on in order for n, work in enumerate([real, hollow])}
    print(*(times[key] for key in sorted(times)))
