"""Compiles the MiniLM sentence encoder with TVM, and records the compile: python minilm.py DIR

DIR gets the model, the tokens of one sentence, and what onnxruntime makes of them.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

import emberwire

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCE = "[CLS] the second fan has stopped , and the box is getting hot . [SEP]"
TOKENS = 32


def main(out: Path) -> None:
    out.mkdir(exist_ok=True)
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Path(hf_hub_download(REPOSITORY, "tokenizer.json"))
    vocabulary = json.loads(tokenizer.read_bytes())["model"]["vocab"]
    words = SENTENCE.split()
    ids = np.zeros((1, TOKENS), "int64")
    ids[0, : len(words)] = [vocabulary[word] for word in words]
    mask = (ids != 0).astype("int64")
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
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
