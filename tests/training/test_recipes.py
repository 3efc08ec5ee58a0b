"""`mass train --recipe`: phases that share one run's limits."""

import json
import shlex
import shutil

import pytest
import torch
from harness import SAMPLE, TOY, command, weights

from mass.inference.folder import StoredModel
from mass.spec import Route
from mass.training.recipes import Holdings, phases

LAST = "checkpoint_last.pt"
FLAGS = [*TOY, "--max-update=10"]


def mass_train(data, folder, *flags):
    return command("mass", "train", data, "--save-dir", folder, *flags, "--print-command")


def printed(run):
    return [shlex.split(line)[1:] for line in run.err.split("\n") if line.startswith("fairseq-train ")]


def holdings(pairs, monolingual, is_joint=True, is_summary=False):
    return Holdings(Route("en", "de"), pairs, monolingual, is_joint, is_summary, can_validate=bool(pairs))


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe") / "model"
    return folder, mass_train(data, folder, *FLAGS, "--recipe=mass+bt", "--seed=7").ok()


@pytest.mark.parametrize(
    ("text", "recipe"),
    [
        (holdings(9, {}), "mt"),
        (holdings(9, {"de": 50}), "mass+bt"),
        (holdings(9, {"de": 5}), "mass"),
        (holdings(9, {"en": 50}), "mass"),
        (holdings(9, {"en": 50, "de": 50}, is_summary=True), "mass"),
        (holdings(0, {"en": 5, "de": 5}), "unsupervised"),
        (holdings(0, {"en": 5, "de": 5}, is_joint=False), None),
    ],
)
def test_the_default_suits_the_text(text, recipe):
    assert text.best_recipe() == recipe


def test_few_pairs_are_sampled_less_often_than_much_monolingual_text():
    last = phases("mass+bt", holdings(1000, {"de": 100_000})).last
    assert (last["bt-steps"], last["step-ratios"]) == ("de-en-de", "en-de=0.1,de-en=0.1")


def test_mass_then_back_translation_share_one_limit(trained):
    folder, run = trained
    first, last = printed(run)
    assert "--mass-steps=en-en,zh-zh" in first
    assert {"--bt-steps=zh-en-zh,en-zh-en", f"--reload-checkpoint={folder / 'pretrained'}"} <= set(last)
    records = [json.loads((path / "run.json").read_bytes()) for path in (folder / "pretrained", folder)]
    assert sum(record["reached"]["max-update"] for record in records) == 10
    assert StoredModel.read(folder).directions == [("en", "zh"), ("zh", "en")]
    assert (folder / "checkpoint_best.pt").exists()
    assert run.out.count("\n") == 1


def test_the_printed_commands_train_the_same_weights(trained, tmp_path):
    folder, run = trained
    for words, expected in zip(printed(run), (folder / "pretrained", folder), strict=True):
        command("train", *words, "--save-dir", tmp_path / expected.name).ok()
        torch.testing.assert_close(weights(tmp_path / expected.name / LAST), weights(expected / LAST), atol=0, rtol=0)


def test_a_run_that_stopped_between_its_phases_goes_on_with_its_own_limits_and_flags(data, trained, tmp_path):
    shutil.copytree(trained[0] / "pretrained", tmp_path / "pretrained")
    assert "another --recipe" in mass_train(data, tmp_path, "--recipe=mt").error()
    assert len(printed(mass_train(data, tmp_path).ok())) == 1
    torch.testing.assert_close(weights(tmp_path / LAST), weights(trained[0] / LAST), atol=0, rtol=0)


def test_a_larger_limit_continues_the_last_phase_without_the_first(data, trained, tmp_path):
    folder = shutil.copytree(trained[0], tmp_path / "copy", ignore=shutil.ignore_patterns("pretrained"))
    assert "already finished" in mass_train(data, folder, *FLAGS, "-s", "en", "-t", "zh").ok().out
    assert "another task" in mass_train(data, folder, "-s", "zh", "-t", "en").error()
    assert "another --recipe" in mass_train(data, folder, "--recipe=mass").error()
    mass_train(data, folder, "--max-update=12").ok()
    record = json.loads((folder / "run.json").read_bytes())
    assert record["reached"]["max-update"] + record["earlier"]["max-update"] == 12


def test_the_first_phase_can_be_continued_by_itself(data, trained, tmp_path):
    folder = shutil.copytree(trained[0] / "pretrained", tmp_path / "moved")
    assert "update 5:" in mass_train(data, folder, "--max-update=5").ok().err


def test_each_phase_gets_the_flags_that_it_obeys(data, tmp_path):
    late = ["--eval-bleu", "--best-checkpoint-metric=bleu", "--maximize-best-checkpoint-metric", "--word-blank=0.2"]
    run = mass_train(data, tmp_path, *FLAGS, "--recipe=unsupervised", "--word_mask=0.3", *late).ok()
    first, last = map(set, printed(run))
    assert set(late) <= last - first
    assert "--word-mask=0.3" in first - last
    assert "no effect" not in run.err


def test_text_with_no_pairs_trains_unsupervised(tmp_path):
    mono = [f"--mono={lang}={SAMPLE / f'mono.{lang}'}" for lang in ("en", "zh")]
    command("mass", "prepare", "parallel", "--langs=en,zh", *mono, "--limit=200", "--out", tmp_path / "data").ok()
    assert (
        "needs zh-en pairs" in mass_train(tmp_path / "data", tmp_path / "no", "--recipe=mass", "-s=zh", "-t=en").error()
    )
    mass_train(tmp_path / "data", tmp_path / "model", *FLAGS, "-s", "zh", "-t", "en").ok()
    model = StoredModel.read(tmp_path / "model")
    assert model.directions == [("zh", "en"), ("en", "zh")]
    last = {key.removeprefix("network."): value for key, value in weights(tmp_path / "model" / LAST).items()}
    torch.testing.assert_close(dict(model.weights), last, atol=0, rtol=0)


def test_rouge_picks_the_best_summarizer(tmp_path):
    lines = (SAMPLE / "valid.en").read_text(encoding="utf-8").splitlines()
    (tmp_path / "train.ar").write_text("".join(f"{line} {line} {line} {line}\n" for line in lines), encoding="utf-8")
    shutil.copy(SAMPLE / "valid.en", tmp_path / "train.ti")
    text = ["--langs=ar,ti", "--train", tmp_path / "train", "--pairs-as-mono"]
    command("mass", "prepare", "parallel", *text, "--out", tmp_path / "data").ok()
    run = mass_train(tmp_path / "data", tmp_path / "model", *FLAGS).ok()
    assert "Recipe mass," in run.err
    assert "validation ROUGE" in run.out
    assert {"--best-checkpoint-metric=rouge", "--maximize-best-checkpoint-metric"} <= set(printed(run)[-1])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--recipe=best", "one of mt, mass"),
        ("--recipe=mass --mt_steps=en-zh", "chooses the steps"),
        ("--step-ratios=mass=2", "names steps"),
        ("--recipe=mass+bt --lambda_bt=half", "--lambda_bt needs a number"),
        ("--no-such-flag", "unrecognized arguments"),
        ("--best-checkpoint-metric=fame", "is not computed"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(data, tmp_path, flags, message):
    assert message in mass_train(data, tmp_path / "model", *FLAGS, *flags.split()).error()
    assert not (tmp_path / "model").exists()


def test_a_recipe_names_the_text_that_it_lacks(full_data, tmp_path):
    assert "needs monolingual zh text" in mass_train(full_data, tmp_path, "--recipe=mass+bt").error()
