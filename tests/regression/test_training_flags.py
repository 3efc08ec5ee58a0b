"""A flag of the user's is never overridden by a default of `mass train`, a `--config` file or a stored run."""

import json
import shlex
import shutil

import pytest
import torch
from harness import TOY, command

import mass
from mass.cli import main
from mass.training import fit, launch
from mass.training.configure import configuration

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # hydra's, about how fairseq calls it

# A value for each flag that a planner sets, different from every default.
USER_VALUES = {
    **{"encoder-layers": "5", "decoder-layers": "7", "encoder-embed-dim": "24", "encoder-ffn-embed-dim": "40"},
    **{"encoder-attention-heads": "6", "decoder-attention-heads": "3", "positions": "learned"},
    **{"optimizer": "fused_adam", "lr": "0.00123", "adam-betas": "(0.8,0.9)", "weight-decay": "0.123"},
    **{"warmup-updates": "77", "warmup-share": "0.025", "decay-share": "0.35", "clip-norm": "0.7"},
    **{"criterion": "label_smoothed_cross_entropy", "label-smoothing": "0.23", "dropout": "0.17"},
    **{"attention-dropout": "0.19", "max-tokens": "777", "max-tokens-valid": "999", "batch-size": "5"},
    **{"required-batch-size-multiple": "2", "best-checkpoint-metric": "nll_loss", "word-mask": "0.37"},
    **{"save-interval-updates": "13", "validate-interval-updates": "26", "keep-interval-updates": "5"},
    **{"save-interval": "3", "validate-interval": "4", "valid-lang-pairs": "en-zh", "lr-scheduler": "wsd"},
    **{"max-source-positions": "333", "max-target-positions": "444", "decoder-embed-dim": "24"},
    **{"decoder-ffn-embed-dim": "48", "activation-fn": "gelu", "max-epoch": "7"},
}
# These select the planner, and are given or implied by each command.
SELECTORS = {"task", "arch", "user-dir", "save-dir", "reload-checkpoint", "max-update", "source-lang", "target-lang"}
SELECTORS |= {"mt-steps", "mass-steps", "step-ratios"}


class PlannedError(Exception):
    """Ends a command where it would start training."""


@pytest.fixture
def plan_flags(monkeypatch, tmp_path):
    """Return a function that runs `mass train` up to its first update, and gives the fairseq-train flags by name."""

    def stop(request, record, _):
        raise PlannedError(launch._command_line(record, request))

    def plan(data, *flags, directory=tmp_path / "planned"):
        with pytest.raises(PlannedError) as planned:
            main(["train", str(data), f"--save-dir={directory}", *map(str, flags)])
        return dict(word.removeprefix("--").partition("=")[::2] for word in planned.value.args[0][1:])

    mass.register()
    monkeypatch.setattr(launch, "_run", stop)
    return plan


@pytest.fixture(scope="module")
def encoder(corpora, tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoder")
    flags = ["--arch=mass_bert_toy", "--task=mlm", "--max-update=1", "--disable-validation"]
    command("mass", "train", corpora / "lines", "--save-dir", directory, *flags).ok()
    return directory


@pytest.fixture(scope="module")
def translation_run(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("translation")
    flags = [*TOY, "--recipe=mt", "--max-update=4", "--lr-scheduler=polynomial_decay", "--best-checkpoint-metric=loss"]
    command("mass", "train", data, "--save-dir", directory, *flags).ok()
    return directory


@pytest.fixture
def planners(data, corpora, encoder, translation_run):
    return {
        "translation": [data, "--recipe=mt", "--max-update=100"],
        "recipe": [data, "--recipe=mass", "--max-update=100"],
        "translation from --init": [data, "--init", translation_run, "--max-update=100"],
        "masked LM": [corpora / "lines", "--max-update=100"],
        "encoder-decoder": [corpora / "lines", "--task=t5", "--max-update=100"],
        "masked LM from --init": [corpora / "lines", "--init", encoder, "--max-update=100"],
        "fine-tuning": [corpora / "labelled", "--init", encoder],
        "TextCNN": [corpora / "labelled", "--arch=mass_text_cnn_toy"],
    }


PLANNERS = ["translation", "recipe", "translation from --init", "masked LM", "encoder-decoder"]
PLANNERS += ["masked LM from --init", "fine-tuning", "TextCNN"]


@pytest.mark.parametrize("planner", PLANNERS)
def test_every_default_yields_to_the_flag_of_the_same_name(plan_flags, planners, planner):
    defaults = plan_flags(*planners[planner])
    names = {name for name, value in defaults.items() if value} - SELECTORS
    expected = {name: USER_VALUES[name] for name in names}  # a new default needs a value above
    actual = plan_flags(*planners[planner], *(f"--{name.replace('-', '_')}={expected[name]}" for name in names))
    assert {name: actual[name] for name in names} == expected


@pytest.mark.parametrize("planner", PLANNERS)
def test_a_warmup_share_replaces_the_default_warmup_and_ends_before_the_decay(plan_flags, planners, planner):
    flags = plan_flags(*planners[planner], "--warmup-share=0.75")
    assert (flags["warmup-share"], flags.get("warmup-updates"), flags["decay-share"]) == ("0.75", None, "0.25")


@pytest.mark.parametrize(
    ("planner", "flags", "expected"),
    [
        ("fine-tuning", "--warmup-updates=30 --max-update=60", {"warmup-share": None, "decay-share": "0.5"}),
        ("fine-tuning", "--max-tokens=300", {"max-tokens": "300", "batch-size": None}),
        ("translation", "--max-sentences=8", {"batch-size": "8", "max-tokens": None}),
        ("translation", "--untie-embeddings", {"untie-embeddings": "", "share-all-embeddings": None}),
        ("translation", "--criterion=cross_entropy", {"criterion": "cross_entropy", "label-smoothing": None}),
        ("translation", "--encoder-attention-heads=3", {"encoder-embed-dim": "132", "decoder-attention-heads": "3"}),
        ("encoder-decoder", "--encoder-attention-heads=8", {"decoder-attention-heads": "8"}),
        ("translation", "--seed=2", {"truncate-source": ""}),
        ("translation", "--max-source-positions=50", {"truncate-source": None}),
        ("translation", "--skip-invalid-size-inputs-valid-test", {"truncate-source": None}),
        ("recipe", "--word_mass=0.3", {"word-mask": "0.3"}),
        ("fine-tuning", "--task=cls_mlm", {"best-checkpoint-metric": "cls_accuracy"}),
        ("masked LM", "--no-pre-norm", {"no-pre-norm": "", "pre-norm": None}),
        ("masked LM", "--seq_length=32", {"tokens-per-sample": "32"}),
    ],
)
def test_no_default_counteracts_a_related_flag(plan_flags, planners, planner, flags, expected):
    actual = plan_flags(*planners[planner], *flags.split())
    assert {name: actual.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("in_file", "on_command_line", "expected"),
    [
        ("--warmup-updates 50", "--warmup-share=0.1", {"warmup-share": "0.1", "warmup-updates": None}),
        ("--warmup-share 0.1", "--warmup_updates=5", {"warmup-share": None, "warmup-updates": "5"}),
        ("--pre-norm", "--no-pre-norm", {"pre-norm": None, "no-pre-norm": ""}),
        ("--seq-length 64", "--tokens-per-sample=32", {"tokens-per-sample": "32", "seq-length": None}),
        ("--positions learned", "--rotary-positions", {"positions": None, "rotary-positions": ""}),
        ("--precision fp32", "--bf16", {"precision": None, "bf16": ""}),
        ("--device cuda", "--cpu", {"cpu": ""}),
        ("--disable-validation", "--patience=2", {"disable-validation": None}),
        ("--lr 0.5", "--seed=3", {"lr": "0.5", "seed": "3"}),
    ],
)
def test_the_command_line_overrides_a_config_file(plan_flags, planners, tmp_path, in_file, on_command_line, expected):
    (tmp_path / "flags").write_text(in_file)
    actual = plan_flags(*planners["masked LM"], "--config", tmp_path / "flags", on_command_line)
    assert {name: actual.get(name) for name in expected} == expected


def test_a_later_config_file_overrides_an_earlier_one(plan_flags, planners, tmp_path):
    (tmp_path / "first").write_text("--lr 0.5 --seed 3")
    (tmp_path / "second").write_text("--lr 0.25")
    flags = plan_flags(*planners["translation"], "--config", tmp_path / "first", "--config", tmp_path / "second")
    assert (flags["lr"], flags["seed"]) == ("0.25", "3")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lr 0.1 --lr 0.2", "--lr is given twice, as '0.1' and '0.2'"),
        ("--batch-size 8 --max_sentences=16", "--batch-size is given twice, as '8' and '16'"),
        ("--word_mask 0.1 --word-mass 0.2", "--word-mask is given twice"),
        ("--save_dir other", "--save-dir is given twice"),
        ("--pre-norm --no-pre-norm", "--pre-norm and --no-pre-norm decide the same setting"),
        ("--warmup-updates 5 --warmup-share 0.1", "--warmup-updates and --warmup-share decide the same setting"),
        ("--device cpu --distributed-world-size 2", "--distributed-world-size 2 needs GPUs"),
        ("--max-epoch 2.5", "--max-epoch must be a whole number"),
        ("--device cuda --cpu", "--cpu contradicts --device cuda"),
        ("--lr=0.1,-0.1", "--lr must be a number of at least 0; found 0.1,-0.1"),
        ("--seed=-1", "--seed must be a number of at least 0"),
        ("--batch-size 0", "--batch-size must be a number of at least 1"),
    ],
)
def test_contradictory_flags_are_rejected(data, tmp_path, capsys, flags, message):
    with pytest.raises(SystemExit, match="1"):
        main(["train", str(data), f"--save-dir={tmp_path / 'model'}", *flags.split()])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("budget", "flags", "expected"), [(1, [], "1"), (1, ["--validate-after-updates=0"], "0"), (10**6, [], None)]
)
def test_a_new_head_is_not_validated_if_that_takes_much_of_the_budget(
    plan_flags, monkeypatch, corpora, encoder, budget, flags, expected
):
    monkeypatch.setattr(fit.Machine, "tokens_per_second", lambda *_: 10.0)
    planned = plan_flags(corpora / "labelled", "--init", encoder, f"--budget={budget}s", *flags)
    assert planned.get("validate-after-updates") == expected


def test_a_flag_may_be_repeated_with_the_same_value(plan_flags, planners):
    assert float(plan_flags(*planners["translation"], "--lr=1e-3", "--lr", "0.001")["lr"]) == 0.001


def test_both_phases_of_a_recipe_use_the_warmup_share(data, tmp_path):
    flags = [*TOY, "--recipe=mass", "--max-update=4", "--warmup-share=0.025", "--disable-validation"]
    command("mass", "train", data, "--save-dir", tmp_path, *flags).ok()
    for directory in (tmp_path / "pretrained", tmp_path):
        (line,) = (line for line in (directory / "train.log").read_text().split("\n") if line.startswith("fairseq-"))
        schedule = configuration(shlex.split(line)[1:]).lr_scheduler
        assert (schedule.warmup_share, schedule.warmup_updates) == (0.025, 0)


def test_a_resumed_run_drops_the_stored_defaults_that_counteract_new_flags(plan_flags, data, translation_run, tmp_path):
    directory = shutil.copytree(translation_run, tmp_path / "copy")
    flags = ["--max-update=40", "--batch-size=64", "--reset-dataloader", "--criterion=cross_entropy"]
    actual = plan_flags(data, *flags, directory=directory)
    expected = {"total-num-update": "40", "batch-size": "64", "max-tokens": None, "label-smoothing": None}
    assert {name: actual.get(name) for name in expected} == expected


def test_a_resumed_run_uses_new_optimizer_flags(data, translation_run, tmp_path):
    directory = shutil.copytree(translation_run, tmp_path / "copy")
    flags = ["--max-update=5", "--weight-decay=0.3", "--adam-betas=(0.5,0.6)", "--muon-momentum=0.7"]
    command("mass", "train", data, "--save-dir", directory, *flags).ok()
    groups = torch.load(directory / "checkpoint_last.pt")["last_optimizer_state"]["param_groups"]
    assert [group["weight_decay"] for group in groups] == [0.3, 0.3, 0]  # biases and norms have none
    assert (groups[0]["momentum"], groups[1]["betas"]) == (0.7, (0.5, 0.6))


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--lr=0.5", "has finished training without --lr=0.5"), ("--max-update=9 --store-ema", "another --store-ema")],
)
def test_a_flag_that_a_stored_run_cannot_use_is_rejected(data, translation_run, capsys, flags, message):
    with pytest.raises(SystemExit, match="1"):
        main(["train", str(data), f"--save-dir={translation_run}", *flags.split()])
    assert message in capsys.readouterr().err


def test_patience_replaces_the_default_early_stopping(corpora, tmp_path):
    # A falling loss that is maximized never improves. Without --patience, the run would end at update 6.
    flags = ["--arch=mass_gpt2_toy", "--best-checkpoint-metric=loss", "--maximize-best-checkpoint-metric", "--lr=1e-3"]
    flags += ["--budget=1h", "--save-interval-updates=1", "--patience=8"]
    command("mass", "train", corpora / "lines", "--save-dir", tmp_path, *flags).ok()
    assert json.loads((tmp_path / "run.json").read_bytes())["reached"]["max-update"] == 9


def test_the_wsd_schedule_follows_a_list_of_update_frequencies(corpora, tmp_path):
    # 297 examples make 8 batches: 8 updates in the first epoch, and 2 in each of the others.
    flags = ["--arch=mass_text_cnn_toy", "--batch-size=40", "--update-freq=1,4", "--max-epoch=3", "--lr=0.06"]
    flags += ["--warmup-updates=0", "--decay-share=0.5", "--log-format=json", "--log-interval=1"]
    run = command("mass", "train", corpora / "labelled", "--save-dir", tmp_path, *flags).ok()
    run.out = (tmp_path / "train.log").read_text()
    rates = [float(log["lr"]) for log in run.logs("train_inner")]
    assert rates == pytest.approx([0.06] * 6 + [0.05, 0.04, 0.03, 0.02, 0.01, 0])


def test_a_default_schedule_length_follows_a_list_of_update_frequencies(plan_flags, planners):
    flags = ["--batch-size=40", "--update-freq=1,4", "--max-epoch=3", "--lr-scheduler=polynomial_decay"]
    assert plan_flags(*planners["fine-tuning"], *flags)["total-num-update"] == "12"
    # 400 pairs make 10 batches.
    assert plan_flags(planners["translation"][0], "--recipe=mt", *flags)["total-num-update"] == "15"


def test_help_in_a_config_file_does_not_exit_with_status_0(data, tmp_path):
    (tmp_path / "flags").write_text("--help")
    with pytest.raises(SystemExit, match="1"):
        main(["train", str(data), f"--save-dir={tmp_path / 'model'}", f"--config={tmp_path / 'flags'}"])
