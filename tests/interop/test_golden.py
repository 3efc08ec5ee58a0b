"""A model that the original MASS-supNMT trained, against the original's own output."""

import json
import math

import pytest
from harness import PLUGIN, command

SIZES = {"layers": 2, "embed-dim": 48, "ffn-embed-dim": 96, "attention-heads": 4}


@pytest.fixture(scope="module")
def golden(shared):
    return shared / "golden" / "mass-0.7"


@pytest.fixture(scope="module")
def model(golden, tmp_path_factory):
    out = tmp_path_factory.mktemp("golden") / "model"
    command(
        "mass", "convert", golden / "checkpoint_best.pt", "--dicts", golden / "data", "--to=mass", "--out", out
    ).ok()
    return out


def assert_as_the_original(golden, beam, texts, scores):
    rows = [line.split("\t") for line in (golden / f"zh-en.beam{beam}.tsv").read_text("utf-8").splitlines()]
    assert len(rows) == 100
    assert texts == [text for _, _, text in rows]
    assert scores == pytest.approx([float(score) for _, score, _ in rows], abs=1e-4)


@pytest.mark.parametrize("beam", [1, 5])
def test_fairseq_generate_gives_the_originals_output(golden, model, beam):
    flags = ["-s", "zh", "-t", "en", "--gen-subset=valid", f"--beam={beam}", "--cpu"]
    found = command("generate", golden / "data", *PLUGIN, "--path", model, *flags).ok().field("H")
    assert_as_the_original(golden, beam, [text for _, text in found], [float(bits) * math.log(2) for bits, _ in found])


@pytest.mark.parametrize("beam", [1, 5])
def test_mass_generate_gives_the_originals_output(golden, model, beam):
    flags = ["-s", "zh", "-t", "en", f"--beam={beam}", "--json", "--device=cpu"]
    result = command("mass", "generate", model, *flags, stdin=(golden / "valid.zh").read_bytes()).ok()
    found = [json.loads(line) for line in result.out.splitlines()]
    assert_as_the_original(golden, beam, [line["text"] for line in found], [line["score"] for line in found])


def test_fine_tuning_starts_from_the_converted_weights(golden, model, tmp_path):
    flags = [f"--{side}-{name}={size}" for side in ("encoder", "decoder") for name, size in SIZES.items()]
    flags += ["--arch=xtransformer", "--encoder-normalize-before", "--decoder-normalize-before", "--dropout=0"]
    flags += ["--mt_steps=zh-en", "--train-subset=valid", "--optimizer=adam", "--lr=1e-3", "--max-tokens=4000"]
    flags += ["--max-update=4", "--log-format=json", "--save-dir", tmp_path, "--reload_checkpoint", model]
    losses = [float(log["valid_loss"]) for log in command("train", golden / "data", *PLUGIN, *flags).ok().logs("valid")]
    assert losses[-1] < losses[0] < 3  # bits; random weights give more than 9
