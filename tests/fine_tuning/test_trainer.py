"""The fine-tuning tasks under fairseq's trainer, in this process."""

import copy
import re
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fairseq import metrics, tasks
from fairseq.trainer import Trainer

from mass.errors import UserError
from mass.inference.hub import open_model
from mass.models import start
from mass.models._trainer_flags import _choose_direction
from mass.optim.bert_adam import MassBertAdam
from mass.optim.wsd import WsdSchedule
from mass.spec import StackSpec
from mass.training import fit, tuning
from mass.training.configure import configuration, planned_task
from mass.training.flags import parse
from mass.training.phases import runs
from mass.training.preview import _lines
from mass.training.request import Request
from mass.training.supervisor import Supervisor
from mass.training.zoo import new_zoo_run, zoo_task
from mass.vocab import Vocab

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # hydra's, about how fairseq calls it

TASKS = {"labelled": "cls", "scored": "regression", "multilabel": "multilabel"}
TASKS |= {"choices": "multiple_choice", "squad": "answer_span"}


def trainer_for(animals, tmp_path, kind, *flags):
    words = [f"--task={TASKS[kind]}", "--arch=mass_start", f"--reload-checkpoint={animals / 'start'}", "--cpu"]
    words += ["--optimizer=sgd", "--lr=0.1", "--batch-size=4", "--precision=fp32", f"--save-dir={tmp_path}"]
    cfg = configuration([str(animals / kind), *words, "--distributed-world-size=1", *flags])
    task = tasks.setup_task(cfg.task)
    model = task.build_model(cfg.model)
    task.load_dataset("valid")
    metrics.reset()
    return Trainer(cfg, task, model, task.build_criterion(cfg.criterion))


def record_for(animals, tmp_path, kind, *flags, budget=None, init=True):
    init = str(animals / "start") if init else None
    request = Request.of(animals / kind, tmp_path, budget, init, None, "cpu", parse(flags), time.monotonic())
    return new_zoo_run(request, zoo_task(request))


@pytest.fixture(scope="module", params=TASKS)
def trainer(request, animals, tmp_path_factory):
    return trainer_for(animals, tmp_path_factory.mktemp("run"), request.param)


def test_unequal_parts_make_the_update_of_the_whole_batch(trainer):
    data, before, after = trainer.task.dataset("train"), copy.deepcopy(trainer.model.state_dict()), []
    for parts in ([range(12)], [range(2), range(2, 9), range(9, 12)]):
        trainer.model.load_state_dict(before)
        trainer.train_step([data.collater(list(places)) for places in parts])
        after.append(copy.deepcopy(trainer.model.state_dict()))
    torch.testing.assert_close(after[1], after[0], atol=1e-6, rtol=0)
    assert max((after[0][name] - before[name]).abs().max() for name in before) > 1e-4


def test_scores_do_not_depend_on_the_batches(trainer):
    valid, scores = trainer.task.dataset("valid"), []
    # As a process does that has run out of batches, the second pass meets its first one again.
    for parts in ([range(21)], [range(4), range(4, 17), range(4), range(17, 21)]):
        with metrics.aggregate(new_root=True) as sums:
            for places in parts:
                trainer.valid_step(valid.collater(list(places)))
        scores.append({name: sums.get_smoothed_value(name) for name in trainer.task.objective.metrics})
    assert scores[1] == pytest.approx(scores[0], abs=2e-3)


def test_only_validation_is_sorted_by_length(trainer):
    mixes = [trainer.task.dataset(split).mix for split in ("train", "valid")]
    is_sorted = [np.all(np.diff(mix.sizes(np.arange(len(mix)))) >= 0) for mix in mixes]
    assert is_sorted == [False, True]


def test_show_gives_the_answer(trainer):
    task, (step,) = trainer.task, trainer.task.dataset("train").steps
    pattern = {
        "cls": r"fox .*\ncls wild$",
        "regression": r"hen .*\nnumber 1$",
        "multilabel": r"dog .*\nlabels pet dog$",
        "multiple_choice": r"one </s>\nor .* dog .*\nor .*\nor .*\nchoice 1$",
        "answer_span": r"we saw </s> .*⟦fox⟧ .*\nanswer fox$",
    }[task.name]
    shown = (_lines(step.example(index, 1, 1, index), task.spec, *[*task.vocabs.values()] * 2) for index in range(30))
    assert any(re.search(pattern, "\n".join(map(" ".join, lines))) for lines in shown)


def test_a_metric_brings_its_direction():
    for metric, is_maximized in {"pearson": True, "cls_accuracy": True, "mse": False, "loss": False}.items():
        flags = SimpleNamespace(best_checkpoint_metric=metric, maximize_best_checkpoint_metric=False)
        _choose_direction(flags)
        assert flags.maximize_best_checkpoint_metric == is_maximized


@pytest.mark.parametrize(
    ("kind", "flags", "message"),
    [
        ("scored", "--best-checkpoint-metric=accuracy", "Choose from: loss, nll_loss, spearman, pearson, mse"),
        ("scored", "--best-checkpoint-metric=mse --maximize-best-checkpoint-metric", "largest mse"),
        ("scored", "--criterion=label_smoothed_cross_entropy --label-smoothing=0.1", "does not apply to a number"),
        ("labelled", "--max-valid-steps=1", "whole validation split"),
        ("labelled", "--max-tokens-valid=8 --skip-invalid-size-inputs-valid-test", "exceed 8 source"),
    ],
)
def test_what_would_give_a_wrong_score_is_refused(animals, tmp_path, kind, flags, message):
    with pytest.raises(UserError, match=message):
        trainer_for(animals, tmp_path, kind, *flags.split())


def test_the_defaults_follow_the_data_and_read_the_start_once(animals, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(start, "open_model", lambda path: opened.append(path) or open_model(path))
    start._open_once.cache_clear()
    record = record_for(animals, tmp_path, "squad")
    trainer_for(animals, tmp_path, "squad")
    assert len(opened) == 1
    chosen = [record.flags[name] for name in ("task", "batch-size", "optimizer", "best-checkpoint-metric")]
    assert (chosen, record.limits) == (["answer_span", "16", "adamw", "f1"], {"max-epoch": 30})
    assert record.interval % (96 // 16) == 0
    flags = record_for(animals, tmp_path, "multilabel", init=False).flags
    assert (flags["arch"], flags["best-checkpoint-metric"]) == ("mass_text_cnn_base", "mean_f1")
    assert (flags["optimizer"], flags["lr"], flags["dropout"]) == ("muon", "0.004", "0.2")


@pytest.mark.parametrize(
    ("kind", "flops", "flags", "chosen"),
    [
        ("squad", 1e3, [], ("8", "0")),
        ("squad", 1e3, ["--dropout=0.2"], ("8", "0.2")),
        ("squad", 1e12, [], ("16", None)),
        ("choices", 1e3, [], ("16", None)),
    ],
)
def test_answer_spans_hurry_if_the_budget_ends_the_first_epoch(
    animals, tmp_path, monkeypatch, kind, flops, flags, chosen
):
    monkeypatch.setattr(tuning, "measure_machine", lambda _: fit.Machine(flops, 0, 1))
    record = record_for(animals, tmp_path, kind, *flags, budget=60)
    assert (record.flags["batch-size"], record.flags.get("dropout")) == chosen


@pytest.mark.parametrize(
    ("layers", "dim", "rate", "epochs"), [(12, 768, 3e-5, 3), (6, 768, 5e-5, 3), (2, 128, 4.4e-4, 8)]
)
def test_the_documented_rates_and_epochs(layers, dim, rate, epochs):
    stack = StackSpec(layers=layers, dim=dim)
    assert (tuning._rate(stack), tuning._epochs(stack, 115)) == (pytest.approx(rate, rel=0.02), epochs)


@pytest.mark.parametrize(("epoch", "pause", "interval"), [(115, 7, 115), (100, 50, 300), (12000, 100, 2000)])
def test_validation_comes_each_epoch_unless_that_is_too_often_or_too_seldom(epoch, pause, interval):
    assert tuning._interval(epoch, pause) == interval


def test_under_a_budget_the_rate_is_a_triangle_that_ends_in_time_for_the_last_validation():
    settings = {"lr": [1.0], "warmup_updates": 0, "warmup_share": 0.1, "decay_share": 0.9, "max_update": 0}
    schedule = WsdSchedule(SimpleNamespace(**settings, max_epoch=0, stop_time_hours=1), None)
    schedule.optimizer = SimpleNamespace(set_lr=lambda _: None)
    supervisor = SimpleNamespace(seconds=3600, limits=(0, 0, 3600), record=SimpleNamespace(validation_updates=300))
    supervisor.cfg, rates = SimpleNamespace(optimization=SimpleNamespace()), []
    for seconds in (150, 300, 1650, 3000):  # two for each update, so validating will take 600
        clock = {"cumulative_training_time": lambda s=seconds: s, "get_num_updates": lambda s=seconds: s // 2}
        supervisor.trainer, schedule.seconds = SimpleNamespace(lr_scheduler=schedule, **clock), seconds
        Supervisor._leave_time_to_validate(supervisor)
        rates.append(schedule.step_update(seconds // 2))
    assert rates == pytest.approx([0.5, 1, 0.5, 0])
    assert supervisor.cfg.optimization.stop_time_hours == pytest.approx(3000 / 3600)


def test_bert_adam_equals_its_formula():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in [(5, 7), (4, 2), (7,)]]
    plain = [(weight.detach().clone(), torch.zeros_like(weight), torch.zeros_like(weight)) for weight in ours]
    settings = {"lr": [0.01], "adam_betas": "(0.9, 0.999)", "adam_eps": 1e-6, "weight_decay": 0.1}
    optimizer = MassBertAdam(SimpleNamespace(**settings, tensor_clip_norm=1.0), ours)
    for scale in (0.01, 0.25, 30):  # no tensor is clipped, then only some, then all
        for parameter, (weight, mean, square) in zip(ours, plain, strict=True):
            grad = scale * torch.randn_like(weight)
            parameter.grad = 20 * grad
            grad /= max(grad.norm(), 1)
            mean += 0.1 * (grad - mean)
            square += 0.001 * (grad**2 - square)
            weight -= 0.01 * (mean / (square.sqrt() + 1e-6) + (0.1 * weight if weight.dim() > 1 else 0))
        optimizer.multiply_grads(1 / 20)
        optimizer.step()
        torch.testing.assert_close([parameter.detach() for parameter in ours], [weight for weight, *_ in plain])


def test_saving_that_cannot_be_resumed_is_refused(animals, tmp_path):
    with pytest.raises(UserError, match="does not take --save-async"):
        record_for(animals, tmp_path, "labelled", "--save-async")


@pytest.mark.parametrize(
    ("text", "expected"),
    [("dog\t1 1\ning 2 2\n狗 3 3\n", [1, 0, 0, 3, 3]), ("▁dog 1 1\ndog 2 2\n", [1, 2, 0, 0, 0])],
)
def test_word_vectors_go_to_whole_words_and_must_be_finite(tmp_path, text, expected):
    tokens, path = ["▁dog", "dog", "ing", "▁狗", "狗"], tmp_path / "vectors"
    vocab = Vocab.of(dict.fromkeys(tokens, 1))
    table = torch.zeros(len(vocab), 2)
    path.write_text(text, "utf-8")
    start._load_word_vectors(table, vocab, path)
    assert [table[vocab.word_ids[token], 0] for token in tokens] == expected
    path.write_text("dog 1 nan\n")
    with pytest.raises(UserError, match="line 1: expected a word and 2 numbers"):
        start._load_word_vectors(table, vocab, path)


def test_a_download_takes_nothing_from_the_budget(animals, tmp_path, monkeypatch):
    clock = [0.0]

    def download(_):
        clock[0] += 1000
        return open_model(animals / "start")

    monkeypatch.setattr(start, "open_model", download)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    request = Request.of(animals / "labelled", tmp_path, 60, "someone/bert", None, "cpu", {}, 0.0)
    _, record = next(runs(request, None))
    start._open_once.cache_clear()
    assert (clock, record.overhead_seconds < 5) == ([1000], True)


def test_flags_of_the_default_schedule_and_of_smoothing_need_no_others(animals, tmp_path):
    flags = record_for(animals, tmp_path, "labelled", "--label-smoothing=0.1", "--warmup-share=0.25").flags
    assert (flags["criterion"], flags["decay-share"]) == ("label_smoothed_cross_entropy", "0.75")


def test_a_prefix_lm_that_classifies_sees_the_second_text(animals, tmp_path):
    request = Request.of(animals / "scored", tmp_path, None, None, None, "cpu", {}, 0.0)
    assert planned_task(request, {"task": "regression", "arch": "mass_prefix_lm_toy"}).spec.encoder.mask == "full"
