"""Compiles the MiniLM sentence encoder with TVM, and records the compile: python minilm.py DIR

DIR gets the model, the tokens of one sentence, and what onnxruntime makes of them.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

import emberwire

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCE = "The fan of the second GPU has stopped, and it is getting hot."
TOKENS = 32


def main(out: Path) -> None:
    out.mkdir(exist_ok=True)
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding(length=TOKENS)
    tokens = tokenizer.encode(SENTENCE)
    inputs = {
        "input_ids": np.array([tokens.ids], "int64"),
        "attention_mask": np.array([tokens.attention_mask], "int64"),
        "token_type_ids": np.array([tokens.type_ids], "int64"),
    }
    (expected,) = onnxruntime.InferenceSession(model).run(None, inputs)
    for name, array in {**inputs, "expected": expected}.items():
        np.save(out / f"{name}.npy", array)

    module = from_onnx(onnx.load(model), {name: [1, TOKENS] for name in inputs})
    with emberwire.record_tvm("minilm"):
        module = relax.transform.DecomposeOpsForInference()(module)
        fused = relax.get_pipeline("zero")(module)
        relax.build(fused, "llvm").export_library(str(out / "minilm.so"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
