"""Classifies the lines of standard input with a model and its two exports, and fails unless they agree.

python scripts/fine-tuning/compare_exports.py MODEL ONNX_EXPORT HF_EXPORT < TEXT
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import transformers
from tokenizers import Tokenizer

import mass

TOLERANCE = 1e-3  # of a probability
BATCH = 8

Scores = dict[str, float]


def in_onnxruntime(folder: Path, texts: list[str]) -> list[Scores]:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    labels, found = json.loads((folder / "config.json").read_bytes())["id2label"].values(), []
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    for start in range(0, len(texts), BATCH):
        rows = tokenizer.encode_batch(texts[start : start + BATCH])
        (logits,) = session.run(None, {name: [getattr(row, field) for row in rows] for name, field in fields.items()})
        for row in np.exp(logits - logits.max(1, keepdims=True)):
            found.append(dict(zip(labels, row / row.sum(), strict=True)))
    return found


def in_transformers(folder: Path, texts: list[str]) -> list[Scores]:
    pipeline = transformers.pipeline("text-classification", str(folder), device="cpu", top_k=None)
    rows = pipeline(texts, truncation=True, split_special_tokens=True)
    return [{entry["label"]: entry["score"] for entry in row} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "onnx", "hf"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    texts = [line.strip() for line in sys.stdin.buffer.read().decode("utf-8-sig").split("\n") if line.strip()]
    if not texts:
        parser.error("standard input holds no text")
    ours, agree = mass.load(args.model, device="cpu").predict(texts), True
    exports = {"onnxruntime": in_onnxruntime(args.onnx, texts), "Transformers": in_transformers(args.hf, texts)}
    for name, theirs in exports.items():
        pairs = list(zip(ours, theirs, strict=True))
        same = sum(found.label == max(scores, key=scores.__getitem__) for found, scores in pairs)
        difference = max(abs(found.scores[label] - scores[label]) for found, scores in pairs for label in scores)
        print(f"{name}: the same label for {same} of {len(texts)} texts; probabilities within {difference:.0e}")
        agree = agree and same == len(texts) and difference <= TOLERANCE
    sys.exit(0 if agree else "The exports disagree with the model.")


if __name__ == "__main__":
    main()
