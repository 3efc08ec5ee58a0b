"""Classifying short and long texts with a public DistilBERT, beside Transformers' pipeline and onnxruntime."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import torch
from measuring import corpora, limit
from measuring.processes import TUNED, apart, command, through_pipes
from measuring.results import Contest, compared
from measuring.workspace import Workspace
from onnxruntime.quantization import quantize_dynamic
from sides import ours, with_onnxruntime, with_transformers

import mass
from mass import hardware
from mass.prepare.glue import read_glue
from mass.text.lines import read_lines

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SENTENCES, REVIEWS, REVIEW_WORDS = 160, 16, 200
_GRAPHS = {"fp32": "model.onnx", "int8": "int8.onnx"}
_TOY_INPUTS = 4


def measure(space: Workspace) -> Iterator[Contest]:
    sentences = [record.texts[0] for record in read_glue(space.data / corpora.SST2, "sst-2")][:SENTENCES]
    documents = (
        " ".join(lines) for is_text, lines in groupby(read_lines(space.data / corpora.REVIEWS), bool) if is_text
    )
    reviews = [corpora.first_words(next(documents), REVIEW_WORDS) for _ in range(REVIEWS)]
    export = space.kept("classifier-onnx", _export) / "model"
    for texts in space.some([sentences, reviews]):
        yield _contest(space.some(texts, _TOY_INPUTS), export, space.passes)


def _export(out: Path) -> None:
    command(["mass", "convert", MODEL, "--to=onnx", "--out", out / "model"])
    exact, quantized = (out / "model" / name for name in _GRAPHS.values())
    # Without VNNI, full-range weights would overflow its sums.
    quantize_dynamic(exact, quantized, ["MatMul"], per_channel=True, reduce_range=hardware.int8_weight_levels() < 127)


def _contest(texts: Sequence[str], export: Path, passes: int) -> Contest:
    model = mass.load(MODEL)
    lengths = dict(zip(texts, map(len, model.tokenize(texts)), strict=True))
    lines = sorted(texts, key=lengths.__getitem__)  # the peers would otherwise compute on more padding

    our_sides, peer_sides, expected = [], [], None
    for precision in ["fp32", *["int8"] * limit.HAS_INT8]:
        flags = [f"--precision={precision}"] * (precision != "fp32")
        doors = {
            f"`{' '.join(['mass predict', *flags])}`": through_pipes(["predict", MODEL, *flags], "label", lines, passes)
        }
        on_runtime = partial(with_onnxruntime.classify, export / _GRAPHS[precision], torch.get_num_threads())
        peers = {f"onnxruntime {precision}": apart(partial(on_runtime, lines, passes), TUNED)}
        if precision == "fp32":
            doors["Python"] = apart(partial(ours.predict, MODEL, lines, passes))
            peers["Transformers' pipeline"] = apart(partial(with_transformers.classify, MODEL, lines, passes), TUNED)
        expected = expected or next(iter(doors.values())).outputs
        our_sides += compared(doors, expected, precision == "int8")
        peer_sides += compared(peers, expected, precision == "int8")

    length = sum(map(lengths.__getitem__, lines)) / len(lines)
    operations = limit.forward_operations(model.spec, length, decoder=0, predictions=1)
    size = f"{len(lines)} × {length:.0f} tokens"
    return Contest("Predicting, DistilBERT", size, "inputs", our_sides, peer_sides, operations)
