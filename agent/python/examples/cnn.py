"""Compiles a small CNN with TVM's Relax, and records the compile: python cnn.py OUTPUT.so"""

import sys
from typing import Any

import numpy as np
import tvm
from tvm import relax

import emberwire


def network() -> tvm.IRModule:
    """Two convolutions and a classifier for 32x32 colour images, with random weights."""
    random = np.random.default_rng(0)

    def weights(*shape: int) -> Any:
        return relax.const(random.normal(0, 0.1, shape).astype("float32"))

    nn = relax.op.nn
    builder = relax.BlockBuilder()
    # Newer releases of TVM have renamed the class.
    tensor = getattr(relax, "TensorType", None) or relax.TensorStructInfo
    image = relax.Var("image", tensor((1, 3, 32, 32), "float32"))
    with builder.function("main", [image]):
        with builder.dataflow():
            x = nn.relu(nn.conv2d(image, weights(8, 3, 3, 3), padding=1))
            x = nn.max_pool2d(x, (2, 2), (2, 2))
            x = nn.relu(nn.conv2d(x, weights(16, 8, 3, 3), padding=1))
            x = nn.max_pool2d(x, (2, 2), (2, 2))
            x = relax.op.matmul(relax.op.reshape(x, (1, 1024)), weights(1024, 10))
            scores = builder.emit_output(nn.softmax(x))
        builder.emit_func_output(scores)
    return builder.get()


if __name__ == "__main__":
    model = network()
    with emberwire.record_tvm("cnn"):
        fused = relax.get_pipeline("zero")(model)
        relax.build(fused, "llvm").export_library(sys.argv[1])
