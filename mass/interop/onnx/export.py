"""A fine-tuned network as an ONNX graph with free batch and length axes, which is checked before it is kept."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mass.batch import Packed
from mass.errors import UserError
from mass.interop.onnx.padded import PaddedNetwork
from mass.nn.dropout import Dropout
from mass.nn.network import Network
from mass.spec import ModelSpec

GRAPH_FILE = "model.onnx"
INPUTS = ("input_ids", "attention_mask", "token_type_ids")

_OPSET = 18
_TOLERANCE = 1e-3
# Lengths of sequences. The checks have other shapes than the trace, and the longest takes attention's other path.
_TRACED, _CHECKED = (7, 5, 4), ((130, 61, 17, 9, 3), (2,))


def find_export_problem(spec: ModelSpec) -> str | None:
    """Return why this model cannot be exported, or None."""
    if spec.answer_head is None:
        return f"--to onnx takes a fine-tuned model, and this one's heads are: {', '.join(spec.heads) or 'none'}."
    if spec.encoder.kind == "rnn":
        return "torch cannot export a plain rnn encoder with a free length. It can export an lstm or a gru."
    return None


def check_exportable(spec: ModelSpec) -> None:
    if problem := find_export_problem(spec):
        raise UserError(problem)
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError("--to onnx needs the onnx extra. Run `pip install '.[onnx]'` in the checkout.")


def output_names(spec: ModelSpec) -> list[str]:
    return ["start_logits", "end_logits"] if spec.answer_head == "span" else ["logits"]


def export(network: Network, language: str, folder: Path) -> float:
    """Write into an existing folder, and return the largest difference from the network's logits."""
    check_exportable(network.spec)
    with _quietly():
        program = torch.onnx.export(
            PaddedNetwork(network, language).eval(),
            _padded(_sample(network.spec, language, _TRACED)),
            input_names=INPUTS,
            output_names=output_names(network.spec),
            dynamic_shapes=[{0: "batch", 1: "length"}] * len(INPUTS),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.save(folder / GRAPH_FILE)  # weights that are too large for one file go beside it
    return _check(network, language, folder / GRAPH_FILE)


@torch.no_grad()
def _check(network: Network, language: str, path: Path) -> float:
    import onnxruntime

    session, largest = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), 0.0
    for lengths in _CHECKED:
        source = _sample(network.spec, language, lengths)
        inputs = {name: tensor.numpy() for name, tensor in zip(INPUTS, _padded(source), strict=True)}
        ours, outputs = (
            network.answer_logits(source, language, Dropout(active=False)).numpy(),
            session.run(None, inputs),
        )
        theirs = outputs[0] if len(outputs) == 1 else np.stack(outputs, axis=2)[inputs["attention_mask"] == 1]
        difference = float(np.abs(theirs - ours).max())
        if not difference <= _TOLERANCE * max(1, np.abs(ours).max()):
            raise UserError(f"The ONNX graph's logits differ from the model's by {difference:.2g}, so it is not kept.")
        largest = max(largest, difference)
    return largest


def _sample(spec: ModelSpec, language: str, lengths: Sequence[int]) -> Packed:
    """Pairs of random texts."""
    rng, sizes = np.random.default_rng(0), [min(length, spec.encoder.max_length) for length in lengths]
    tokens = [rng.integers(spec.languages[language].vocab_size, size=size) for size in sizes]
    return Packed.of(tokens, second_texts=[(size + 1) // 2 for size in sizes])


def _padded(source: Packed) -> tuple[Tensor, ...]:
    assert source.segments is not None
    empty = torch.zeros(source.shape, dtype=torch.int64)
    return tuple(empty.put(source.slots, x) for x in (source.tokens, torch.ones_like(source.tokens), source.segments))


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on its own internals, and on every package that it could have used."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
