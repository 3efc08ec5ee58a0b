"""Randomly initialized model directories, and an in-process runner for the commands that load them."""

import contextlib
import gc
import io
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import torch
from harness import Result

from mass.cli import main
from mass.inference.folder import PRETOKENIZED, StoredModel, usual_directions
from mass.nn.network import Network
from mass.spec import ANY_LANGUAGE
from mass.vocab import Vocab
from mass.zoo.presets import PRESETS

LETTERS = Vocab.of(dict.fromkeys("abcdefghijklmnopqrstuvwxyz", 1))


def save_toy_model(
    directory, family, head_names, labels=(), vocab=LETTERS, tokenizer=PRETOKENIZED, seed=0, **spec_fields
):
    """The files that `tokenizer` names must be in the parent of `directory`."""
    torch.manual_seed(seed)
    vocabs = {ANY_LANGUAGE: vocab}
    blueprint = PRESETS[f"mass_{family}_toy"].blueprint.but(max_source_positions=48)
    spec = replace(blueprint.spec(vocabs, head_names, labels), **spec_fields)
    network = Network(spec).requires_grad_(False)
    for weight in network.parameters():
        weight += 0.3 * torch.randn_like(weight)  # so that the outputs depend on the text
    tokenizers = {ANY_LANGUAGE: tokenizer}
    StoredModel(spec, network.state_dict(), vocabs, tokenizers, directory.parent, usual_directions(spec)).save(
        directory
    )
    return directory


def run_mass(*arguments, stdin=""):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "stdin")
        path.write_bytes(stdin if isinstance(stdin, bytes) else stdin.encode())
        with (
            path.open() as stream,
            mock.patch.object(sys, "stdin", stream),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            try:
                main(list(map(str, arguments)))
            except SystemExit as error:
                code = error.code
            finally:
                gc.unfreeze()
    return Result(code, out.getvalue(), err.getvalue())
