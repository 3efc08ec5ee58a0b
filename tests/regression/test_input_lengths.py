"""Default lengths cover the data, and training, evaluation and prediction truncate alike."""

import json
from argparse import Namespace

import numpy as np
import pytest
import torch
from fine_tuning_runs import evaluate_model, fine_tune, prepare_records, save_random_model
from harness import PLUGIN, command, train

import mass
from mass.cli import main
from mass.inference.folder import StoredModel
from mass.nn.network import Network
from mass.training.configure import planned_task
from mass.training.request import Request

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # hydra's, about how fairseq calls it

PREAMBLE = "word " * 210
# Only the last word tells the label.
LONG_TEXTS = {"good": f"{PREAMBLE}great", "bad": f"{PREAMBLE}awful"}
LONG_ROWS = [f"{label}\t{text}" for label, text in LONG_TEXTS.items()] * 4


def plan_task(data_directory, task, arch="mass_bert_toy", **flags):
    mass.register()
    request = Request.of(data_directory, data_directory / "run", None, None, None, "cpu", {}, 0.0)
    return planned_task(request, {"task": task, "arch": arch} | flags)


def test_a_label_at_the_end_of_a_long_text_is_learned(tmp_path):
    data = prepare_records(tmp_path / "data", "labelled", LONG_ROWS, "--subwords=space")
    initial = save_random_model(data, tmp_path / "initial")
    best = fine_tune(data, initial, tmp_path / "model", "--lr=3e-3", "--max-update=40", "--pooling=max")
    model = mass.load(tmp_path / "model")
    assert best["accuracy"] == 100
    assert [prediction.label for prediction in model.predict(list(LONG_TEXTS.values()))] == list(LONG_TEXTS)
    assert (model.spec.training.sample_length, model.spec.input.text_count) == (512, 1)


@pytest.mark.parametrize(
    ("kind", "task", "arch", "lines", "flags"),
    [
        ("labelled", "cls_mlm", "mass_bert_toy", LONG_ROWS, []),
        ("scored", "regression", "mass_bert_toy", [f"{n}\t{PREAMBLE}{n}" for n in range(4)], []),
        ("multilabel", "multilabel", "mass_text_cnn_toy", [f"{PREAMBLE}x __label__{n}" for n in "ab"], []),
        (
            *("choices", "multiple_choice", "mass_bert_toy", [f"{PREAMBLE}\tyes\tno\t{n}" for n in range(2)]),
            ["--context-column=1", "--choice-columns", "2", "3", "--label-column=4"],
        ),
        ("pairs", "mt", "mass_mt_toy", [f"{PREAMBLE}{n}\t{PREAMBLE}" for n in range(2)], ["--langs=a,b"]),
        ("pairs", "prefix_lm", "mass_gpt2_toy", [f"{PREAMBLE}{n}\t{PREAMBLE}" for n in range(2)], ["--langs=a,b"]),
    ],
)
def test_no_task_truncates_below_the_models_limit(tmp_path, kind, task, arch, lines, flags):
    data = prepare_records(tmp_path / "data", kind, lines, "--subwords=space", *flags)
    planned = plan_task(data, task, arch)
    (step,) = planned.steps("train", training=True)
    assert len(step.source_sizes) == len(lines)
    assert min(step.source_sizes.min(), step.target_sizes.min()) > (420 if task == "prefix_lm" else 210)


def test_the_default_length_fits_the_model_and_the_batch(tmp_path):
    data = prepare_records(tmp_path / "data", "labelled", LONG_ROWS, "--subwords=space")
    for flag in ("max-source-positions", "max-tokens", "tokens-per-sample"):
        assert plan_task(data, "cls", **{flag: "150"}).spec.training.sample_length == 150


def test_a_truncated_directory_gives_the_scores_of_its_raw_file(tmp_path, capsys):
    rows = [f"{number}\t{'word ' * 15}{f'tail{number} ' * 40}" for number in range(4)]
    rows = [f"{row.replace('word', f'head{number}', 1)}" for number, row in enumerate(rows)]
    data = prepare_records(tmp_path / "data", "scored", rows, "--subwords=space", "--max-length=24")
    initial = save_random_model(data, tmp_path / "initial")
    best = fine_tune(data, initial, tmp_path / "model", "--lr=3e-3", "--max-update=10", "--pooling=mean")
    for source in (data, data.with_suffix(".tsv")):
        assert evaluate_model(capsys, tmp_path / "model", source)["mse"]["score"] == pytest.approx(
            best["mse"], rel=1e-3
        )


def test_long_texts_are_trained_in_bounded_micro_batches(tmp_path):
    rows = [*LONG_ROWS * 3, *(f"good\tshort {number}" for number in range(8))]
    task = plan_task(prepare_records(tmp_path / "data", "labelled", rows, "--subwords=space"), "cls")
    task.load_dataset("train")
    parts = task.dataset("train").collater(list(range(32)))["parts"]
    sources = [part.source for part in parts]
    assert sum(source.shape[0] for source in sources) == 32
    assert max(np.prod(source.shape) for source in sources) <= 4096


def test_long_sources_are_truncated_instead_of_skipped(tmp_path):
    rows = [f"{'word ' * length}{length}\tshort" for length in (3, 40, 5, 60)]
    data = prepare_records(tmp_path / "data", "pairs", rows, "--subwords=space", "--langs=a,b")
    flags = ["--mt_steps=a-b", "--max-source-positions=16", "--max-update=1", "--truncate-source", "--eval-bleu"]
    run = train(data, tmp_path, *flags).ok()
    assert [float(run.logs(tag)[-1][f"{tag}_bsz"]) for tag in ("train", "valid")] == [4, 4]
    checkpoint = ["--path", tmp_path / "checkpoint_last.pt", "--gen-subset=valid", "--max-len-b=3"]
    run = command("generate", data, *PLUGIN, *checkpoint).ok()
    assert [len(source.split()) for (source,) in run.field("S")] == [4, 15, 6, 15]


def make_question(number, context, answer):
    answers = [{"text": answer, "answer_start": context.index(answer)}]
    return {"context": context, "qas": [{"id": str(number), "question": "where", "answers": answers}]}


def test_a_span_model_predicts_long_answers_without_adjoining_punctuation(tmp_path):
    answer = f"from {'far ' * 36}away"
    contexts = [f'{"word " * count}("{answer}"), they say' for count in (1, 30, 45, 70)]
    paragraphs = [make_question(number, context, answer) for number, context in enumerate(contexts)]
    lines = [json.dumps({"data": [{"paragraphs": paragraphs}]})]
    data = prepare_records(tmp_path / "data", "squad", lines, "--subwords=space")
    initial = save_random_model(data, tmp_path / "initial")
    fine_tune(data, initial, tmp_path / "model", "--lr=3e-3", "--max-update=40", "--best-checkpoint-metric=loss")
    predictions = mass.load(tmp_path / "model").predict([f"where\t{context}" for context in contexts])
    assert [prediction.label for prediction in predictions] == [answer] * 4
    main(["evaluate", str(tmp_path / "model"), str(data), f"--predictions={tmp_path / 'answers'}"])
    assert set(json.loads((tmp_path / "answers/predictions.json").read_bytes()).values()) == {answer}


def test_short_windows_overlap_so_that_no_question_is_dropped(tmp_path):
    paragraphs = [
        make_question(count, f"{'word ' * count}far far away{' word' * 9}", "far far away") for count in range(80)
    ]
    lines = [json.dumps({"data": [{"paragraphs": paragraphs}]})]
    data = prepare_records(tmp_path / "data", "squad", lines, "--subwords=space")
    (step,) = plan_task(data, "answer_span", **{"tokens-per-sample": "32"}).steps("train", training=True)
    question_indices = step.corpora[0].columns[0]
    assert set(question_indices.tolist()) == set(range(80))


def test_long_texts_train_from_scratch(tmp_path):
    data = prepare_records(tmp_path / "data", "labelled", LONG_ROWS * 4, "--subwords=space")
    command("mass", "train", data, "--save-dir", tmp_path / "model", "--max-update=1").ok()
    assert mass.load(tmp_path / "model").spec.training.sample_length == 512


@pytest.mark.parametrize(
    ("task", "arch", "old_length"), [("mt", "mass_mt_toy", 64), ("prefix_lm", "mass_gpt2_toy", 256)]
)
def test_an_earlier_run_on_pairs_keeps_its_lengths(tmp_path, capsys, task, arch, old_length):
    rows = [f"{PREAMBLE * count}{count}\t{PREAMBLE}" for count in (1, 2)]
    data = prepare_records(tmp_path / "data", "pairs", rows, "--subwords=space", "--langs=a,b")
    spec = plan_task(data, task, arch).spec
    stored_spec = spec.to_dict() | {"format_version": 2}
    stored_spec["training"]["sample_length"] = None
    checkpoint = data / "run/checkpoint_last.pt"
    checkpoint.parent.mkdir()
    weights = {f"network.{name}": tensor for name, tensor in Network(spec).state_dict().items()}
    torch.save({"cfg": {"model": Namespace(mass_spec=stored_spec)}, "model": weights}, checkpoint)

    resumed = plan_task(data, task, arch)
    (step,) = resumed.steps("train", training=True)
    assert (step.source_sizes.max(), step.target_sizes.max()) == (old_length, old_length)
    assert len(step.source_sizes) == (1 if task == "prefix_lm" else 2)  # it dropped a source that fills the sample
    assert resumed.spec.training.sample_length is None  # so it resumes alike again, and generation is not truncated
    vocabs, tokenizers = resumed.vocabs, resumed.folder.manifest.tokenizers
    StoredModel(resumed.spec, Network(spec).state_dict(), vocabs, tokenizers, data, resumed.directions).save(
        tmp_path / "model"
    )
    signature = evaluate_model(capsys, tmp_path / "model", data, f"--task={task}")["loss"]["signature"]
    assert f"tokens-per-sample:{old_length}|" in signature
