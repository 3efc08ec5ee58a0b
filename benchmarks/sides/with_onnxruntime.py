"""onnxruntime on an export of `mass convert`, from raw text to labels."""

import json
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import onnxruntime
import tokenizers

from sides.stopwatch import Timed, best_batch_size

_INPUTS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


def classify(graph: Path, threads: int, lines: Sequence[str], passes: int) -> Timed:
    """The lines are sorted by length."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    tokenizer = tokenizers.Tokenizer.from_file(str(graph.with_name("tokenizer.json")))
    names = json.loads(graph.with_name("config.json").read_bytes())["id2label"]

    def answer(size: int, texts: Sequence[str]) -> list[str]:
        labels = []
        for batch in batched(texts, size):
            rows = tokenizer.encode_batch(list(batch))
            inputs = {name: [getattr(row, field) for row in rows] for name, field in _INPUTS.items()}
            labels += [names[str(best)] for best in session.run(None, inputs)[0].argmax(1)]
        return labels

    return best_batch_size(answer, lines, passes)
