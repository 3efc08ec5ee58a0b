"""A model's stored search options apply unless the user overrides them."""

import json

import pytest
from harness import command
from toy_models import run_mass, save_toy_model

import mass

LINES = ["a b c d", "e f", "g h i j k"]
BEAM = {"beam": 2, "min_length": 9, "max_length_b": 12, "no_repeat_ngram": 1, "length_penalty": 2.0}
SAMPLING = {"sample": True, "top_k": 3, "temperature": 2.0, "max_length_b": 12}


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    root = tmp_path_factory.mktemp("defaults")
    stored = {"none": {}, "beam": BEAM, "sampling": SAMPLING}
    return {name: save_toy_model(root / name, "bart", ["lm"], generation=value) for name, value in stored.items()}


def format_flags(options):
    flags = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    switches = {True: "--sample", False: "--no-sample"}
    return [switches[value] if flag == "--sample" else f"{flag}={value}" for flag, value in flags.items()]


@pytest.mark.parametrize(
    ("name", "overrides", "expected_options"),
    [
        ("beam", {}, BEAM),
        ("beam", {"beam": 5, "no_repeat_ngram": 0}, BEAM | {"beam": 5, "no_repeat_ngram": 0}),  # our own defaults
        ("beam", {"nbest": 4}, BEAM | {"beam": 4, "nbest": 4}),
        ("beam", {"max_length_b": 3}, BEAM | {"min_length": 3, "max_length_b": 3}),
        ("beam", {"sample": True, "seed": 1}, BEAM | {"beam": 5, "sample": True, "seed": 1}),
        ("sampling", {"seed": 1}, SAMPLING | {"seed": 1}),
        ("sampling", {"seed": 1, "top_p": 0.5}, SAMPLING | {"seed": 1, "top_p": 0.5}),
        ("sampling", {"beam": 3}, {"beam": 3, "max_length_b": 12}),
        ("sampling", {"sample": False}, {"max_length_b": 12}),
    ],
)
def test_only_given_options_override_stored_defaults(directories, name, overrides, expected_options):
    expected = list(mass.load(directories["none"]).stream(LINES, **expected_options))
    assert list(mass.load(directories[name]).stream(LINES, **overrides)) == expected

    run = run_mass("generate", directories[name], "--json", *format_flags(overrides), stdin="\n".join(LINES)).ok()
    records = [json.loads(line) for line in run.out.splitlines()]
    assert [[entry["text"] for entry in record.get("nbest", [record])] for record in records] == [
        [generation.text for generation in best] for best in expected
    ]
    assert "no effect" not in run.err


def test_evaluate_uses_stored_defaults(directories, tmp_path):
    outputs = mass.load(directories["none"]).generate(LINES, **BEAM)
    pairs = tmp_path / "pairs.tsv"
    pairs.write_text("".join(f"{line}\t{output}\n" for line, output in zip(LINES, outputs, strict=True)))

    def compute_chrf(*flags):
        return json.loads(run_mass("evaluate", directories["beam"], pairs, "--json", *flags).ok().out)["chrf"]["score"]

    assert compute_chrf() == pytest.approx(100)
    assert compute_chrf("--no-repeat-ngram=0") < 99


def test_fine_tuning_drops_a_length_limit_that_excludes_its_targets(directories, tmp_path):
    pairs, data, output = tmp_path / "pairs.tsv", tmp_path / "data", tmp_path / "model"
    pairs.write_text("".join(f"{line}\tx y\n" for line in LINES))
    run_mass("prepare", "pairs", "--train", pairs, "--valid", pairs, "--like", directories["beam"], "--out", data).ok()
    command("mass", "train", data, "--init", directories["beam"], "--save-dir", output, "--max-update=1").ok()
    assert mass.load(output).spec.generation == {name: BEAM[name] for name in BEAM.keys() - {"min_length"}}
