"""fairseq-train with the plugin."""

import re
import shutil

import pytest
import torch
from harness import PLUGIN, command, train, weights

MIXED = ["--mass_steps=en-en,zh-zh", "--memt_steps=en-zh,zh-en"]
NOISY = ["--dropout=0.1", "--attention-dropout=0.1", "--relu-dropout=0.1"]
LAST = "checkpoint_last.pt"


def parts(checkpoint):
    return {".".join(key.split(".")[1:3]) for key in weights(checkpoint)}


@pytest.fixture(scope="module")
def pretrained(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    return folder / LAST, train(data, folder, *MIXED, *NOISY, "--max-update=36").ok()


def test_each_step_is_logged_and_the_loss_is_their_sum(pretrained):
    _, run = pretrained
    names = ["memt:en-zh", "memt:zh-en", "mass:en-en", "mass:zh-zh"]
    for log, prefix in ((run.logs("train_inner")[-1], ""), (run.logs("valid")[-1], "valid_")):
        step_losses = [float(log[f"{prefix}{name}:loss"]) for name in names]
        assert float(log[f"{prefix}loss"]) == pytest.approx(sum(step_losses), abs=0.005)
    assert float(run.logs("train_inner")[-1]["loss"]) < float(run.logs("train_inner")[0]["loss"]) - 3


@pytest.mark.pitfall
@pytest.mark.parametrize("workers", [0, 2])
def test_a_resumed_run_equals_an_unbroken_one_with_any_number_of_workers(data, pretrained, tmp_path, workers):
    assert float(pretrained[1].logs("train_inner")[-1]["epoch"]) >= 2
    for updates in (7, 36):
        train(data, tmp_path, *MIXED, *NOISY, f"--max-update={updates}", f"--num-workers={workers}").ok()
    torch.testing.assert_close(weights(tmp_path / LAST), weights(pretrained[0]), atol=0, rtol=0)


@pytest.mark.pitfall
@pytest.mark.parametrize("workers", [0, 2])
def test_masks_change_each_epoch_in_training_and_never_in_validation(data, tmp_path, workers):
    frozen = ["--mass_steps=en-en", "--lr=0", "--dropout=0", "--precision=fp32", "--max-epoch=3"]
    run = train(data, tmp_path, *frozen, f"--num-workers={workers}").ok()
    epochs = [sorted(log["loss"] for log in run.logs("train_inner") if log["epoch"] == epoch) for epoch in (1, 2, 3)]
    assert epochs[0] != epochs[1] != epochs[2] != []
    assert len({log["valid_loss"] for log in run.logs("valid")}) == 1


def test_fairseq_validate_repeats_the_trainers_score_and_takes_other_pairs(data, tmp_path):
    run = train(data, tmp_path, *MIXED, "--max-update=2", "--precision=fp32", "--valid-lang-pairs=en-zh,zh-zh").ok()
    validate = ["validate", data, *PLUGIN, "--path", tmp_path / LAST, "--max-tokens=900", "--log-format=json"]
    again = command(*validate).ok().logs("valid")[-1]
    for key in ("valid_loss", "valid_en-zh:loss", "valid_mass:zh-zh:loss"):
        assert float(again[key]) == pytest.approx(float(run.logs("valid")[-1][key]), abs=0.002)
    other = command(*validate, "--valid-lang-pairs=zh-en", "--valid-subset=test").ok().logs("test")[-1]
    assert [key for key in other if key.endswith(":loss")] == ["test_zh-en:loss"]


@pytest.mark.pitfall
def test_fine_tuning_builds_one_route_from_the_checkpoint_and_reports_the_rest(data, pretrained, tmp_path):
    start = shutil.copy(pretrained[0], tmp_path / "start.pt")
    flags = ["--mt_steps=zh-en", "--reload_checkpoint", start, "--lr=0"]
    run = train(data, tmp_path, *flags, "--max-update=1").ok()
    assert parts(tmp_path / LAST) == {"tables.en", "tables.zh", "encoders.zh", "decoders.en"}
    before = weights(start)
    assert all(torch.equal(tensor, before[key]) for key, tensor in weights(tmp_path / LAST).items())
    assert "dropped: decoders.zh, encoders.en" in run.out
    assert run.logs("train_inner")[0]["num_updates"] == "1"

    start.unlink()  # neither resuming nor translating needs it
    assert "loaded tables" not in train(data, tmp_path, *flags, "--max-update=2").ok().out
    command("interactive", data, *PLUGIN, "-s", "zh", "-t", "en", "--path", tmp_path / LAST, stdin="我\n").ok()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--share-encoders"], "tables.en tables.zh encoders.shared decoders.en decoders.zh"),
        (["--share-decoders"], "tables.en tables.zh encoders.en encoders.zh decoders.shared"),
        (
            ["--share-all-embeddings", "--share-encoders", "--share-decoders", "--language-embeddings"],
            "tables.shared encoders.shared decoders.shared language_vectors.en language_vectors.zh",
        ),
    ],
)
def test_sharing_flags_share_and_a_shared_model_can_be_fine_tuned_apart(data, tmp_path, flags, expected):
    train(data, tmp_path / "a", *MIXED, *flags, "--max-update=1").ok()
    assert parts(tmp_path / "a" / LAST) == set(expected.split())
    kept = [flag for flag in flags if "share" not in flag]
    train(
        data, tmp_path / "b", "--mt_steps=en-zh", *kept, "--max-update=1", "--reload-checkpoint", tmp_path / "a" / LAST
    ).ok()


def test_step_weights_scale_the_gradient_and_ratios_the_batch(data, tmp_path):
    def first_update(*flags):
        steps = ["--mass_steps=en-en", "--mt_steps=en-zh", "--batch-size=8", "--precision=fp32"]
        log = train(data, tmp_path, *steps, "--max-update=1", "--no-save", *flags).ok().logs("train_inner")[0]
        return float(log["gnorm"]), float(log["bsz"])

    norm, sentences = first_update()
    assert first_update("--step-weights=mass=3,en-zh=3") == (pytest.approx(3 * norm, rel=1e-3), sentences)
    assert first_update("--step-weights=mass:en-en=0")[0] != norm
    assert (sentences, first_update("--step-ratios=mt=0.25")[1]) == (16, 10)


def test_min_lr_stops_training_only_after_the_warm_up(data, tmp_path):
    schedule = ["--lr-scheduler=inverse_sqrt", "--warmup-updates=30", "--lr=1e-3", "--min-lr=8e-4", "--lr-shrink=0.5"]
    run = train(data, tmp_path, "--mt_steps=en-zh", *schedule, "--max-update=360", "--no-save").ok()
    assert 30 / 0.8**2 <= len(run.logs("train_inner")) < 80
    assert "--lr-shrink has no effect" in run.out


def test_flags_that_no_step_obeys_say_so(data, tmp_path):
    idle = ["--word-blank=0.2", "--lambda-span=2", "--lambda-bt=2", "--bmt-data=x", "--bt-own-tokens", "--eval-beam=2"]
    run = train(data, tmp_path, "--memt_steps=en-zh", "--word_mask=0.3", *idle, "--max-update=1", "--no-save").ok()
    assert sorted(re.findall(r"(--\S+) has no effect", run.out)) == sorted(flag.split("=")[0] for flag in idle)


@pytest.mark.parametrize("limit", ["--min-lr=1.9e-3", "--stop-min-lr=1.9e-3"])
def test_a_run_resumed_below_its_least_rate_still_finishes_the_epoch(data, tmp_path, limit):
    flags = ["--mt_steps=en-zh", "--lr-scheduler=inverse_sqrt", "--warmup-updates=1", "--warmup-init-lr=2e-3", limit]
    train(data, tmp_path, *flags, "--max-update=2", "--disable-validation").ok()
    resumed = train(data, tmp_path, *flags, "--max-epoch=3", "--disable-validation").ok()
    assert [log["epoch"] for log in resumed.logs("train")] == [1]
    assert "stopping training because current learning rate" in resumed.out


@pytest.mark.parametrize(("flag", "dtype"), [("--bf16", "bfloat16"), ("--precision=fp32", "float32")])
def test_precision_flags_leave_the_weights_in_fp32(data, tmp_path, flag, dtype):
    run = train(data, tmp_path, "--mt_steps=en-zh", "--max-update=1", "--lm-bias", "--lazy-load", flag).ok()
    assert f"matrix products in {dtype}" in run.out
    assert "--lm-bias has no effect" in run.out
    assert {tensor.dtype for tensor in weights(tmp_path / LAST).values()} == {torch.float32}


def test_a_long_sentence_is_skipped_for_its_own_step_only(data, tmp_path):
    limit = ["--max-source-positions=12", "--skip-invalid-size-inputs-valid-test"]
    run = train(data, tmp_path, *MIXED, *limit, "--max-epoch=1").ok()
    assert "skipping them" in run.out


def test_word_vectors_start_the_decoders_table(data, tmp_path):
    word = (data / "dict.zh.txt").read_text(encoding="utf-8").split()[0]
    (tmp_path / "vectors").write_text(f"1 32\n{word} {' '.join(['0.5'] * 32)}\n", encoding="utf-8")
    train(
        data, tmp_path, "--mt_steps=en-zh", "--decoder-embed-path", tmp_path / "vectors", "--lr=0", "--max-update=1"
    ).ok()
    state = weights(tmp_path / LAST)
    assert state["network.tables.zh.weight"][5].tolist() == [0.5] * 32
    assert state["network.tables.en.weight"][5].tolist() != [0.5] * 32


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--langs=en,zh --mass_steps=fr-fr", "--mass_steps fr-fr: the language fr is not in --langs (en,zh)"),
        ("--mt_steps=en-fr", "dict.fr.txt"),
        ("--source-langs=zh --mt_steps=en-zh", "en is not in --source-langs (zh)"),
        ("--mt_steps=en-zh --target-langs=zh --valid-lang-pairs=zh-en", "--valid-lang-pairs zh-en"),
        ("--mass_steps=en-zh", "--mass_steps en-zh: MASS stays in one language"),
        ("--mt_steps=en-zh-cn", "--mt_steps: expected pairs"),
        ("--mass_steps=en-en --word_mask=1.5", "--word_mask must lie between 0 and 1"),
        ("--mass_steps=en-en --word_mask_keep_rand=0.8,0.1,0.2", "--word_mask_keep_rand needs three numbers"),
        ("--mt_steps=en-zh --step-weights=mass=2", "'mass' is neither one of the steps (en-zh)"),
        pytest.param(
            "--mt_steps=en-zh --reload_checkpoint=nope.pt",
            "--reload-checkpoint: the checkpoint nope.pt does not exist",
            marks=pytest.mark.pitfall,
        ),
        pytest.param(
            "--mt_steps=en-zh --restore-file=nope.pt",
            "--restore-file: the checkpoint nope.pt does not exist",
            marks=pytest.mark.pitfall,
        ),
        ("--mt_steps=en-zh --reload_checkpoint={data}/mass.json", "is no checkpoint"),
        ("--mt_steps=en-zh --reload_checkpoint={start} --encoder-normalize-before", "encoder pre_norm is False there"),
        ("--mt_steps=en-zh --reload_checkpoint={start} --encoder-attention-heads=4", "encoder heads is 2 there and 4"),
        ("--mt_steps=en-zh --reload_checkpoint={start} --share-all-embeddings", "cannot be shared"),
        ("--mt_steps=en-zh --finetune-from-model={start}", "name it with --reload-checkpoint"),
        ("--mt_steps=en-zh --max-source-positions=12", "--skip-invalid-size-inputs-valid-test"),
        ("--mt_steps=en-zh --valid-subset=dev --ignore-unused-valid-subsets", "no en-zh text for the split 'dev'"),
        ("--mt_steps=en-zh --quant-noise-pq=0.1", "--quant-noise-pq is not supported"),
        ("--mt_steps=en-zh --best-checkpoint-metric=bleu", "Choose from: loss, nll_loss, ppl, en-zh:loss."),
        ("--mt_steps=en-zh --cpu --fp16", "--fp16 needs a GPU"),
    ],
)
def test_bad_flags_are_named_before_training(data, pretrained, tmp_path, flags, message):
    assert message in train(data, tmp_path, *flags.format(data=data, start=pretrained[0]).split()).error()


@pytest.fixture
def reordered(data, tmp_path):
    """The same words under other ids."""
    folder = shutil.copytree(data, tmp_path / "reordered")
    first, second, *rest = (folder / "dict.en.txt").read_bytes().splitlines(keepends=True)
    (folder / "dict.en.txt").write_bytes(b"".join([second, first, *rest]))
    return folder


def test_a_swapped_dictionary_is_caught_by_its_hash(reordered, tmp_path):
    assert "was binarized with another dictionary" in train(reordered, tmp_path, "--mt_steps=en-zh").error()


@pytest.mark.pitfall
def test_weights_never_meet_another_dictionary(reordered, pretrained, tmp_path):
    (reordered / "mass.json").unlink()
    shutil.copy(pretrained[0], tmp_path / LAST)
    for run in (
        train(reordered, tmp_path / "new", "--mt_steps=en-zh", "--reload_checkpoint", pretrained[0]),
        train(reordered, tmp_path, *MIXED),
        command("generate", reordered, *PLUGIN, "-s", "en", "-t", "zh", "--path", pretrained[0]),
    ):
        assert "trained with another en dictionary" in run.error()
    assert "dictionaries differ" in train(reordered, tmp_path / "new", *MIXED, "--share-all-embeddings").error()


def test_patience_is_counted_across_a_resume(data, tmp_path):
    flags = ["--mt_steps=en-zh", "--lr=0", "--patience=3", "--save-interval-updates=2"]
    train(data, tmp_path, *flags, "--max-update=4").ok()
    assert train(data, tmp_path, *flags, "--max-update=20").ok().logs("train_inner")[-1]["num_updates"] == "8"
    assert "has reached --patience" in train(data, tmp_path, *flags, "--max-update=20").ok().out


def test_divergence_is_named_and_spares_the_checkpoints(data, tmp_path):
    train(data, tmp_path, "--mt_steps=en-zh", "--max-update=1").ok()
    before = (tmp_path / LAST).read_bytes()
    run = train(data, tmp_path, "--mt_steps=en-zh", "--max-update=9", "--lr=1e30", "--reset-lr-scheduler")
    assert (run.code, "Traceback" in run.err, "Training diverged at update" in run.err) == (1, False, True)
    assert (tmp_path / LAST).read_bytes() == before


def test_fairseq_validate_needs_only_a_path_and_scores_the_steps_it_is_given(data, pretrained):
    validate = ["validate", data, "--user-dir=mass", "--path", pretrained[0], "--log-format=json"]
    assert "valid_memt:en-zh:loss" in command(*validate).ok().logs("valid")[-1]
    log = command(*validate, "--mass_steps=en-en", "--langs=en,zh").ok().logs("valid")[-1]
    assert [key for key in log if key.endswith(":loss")] == ["valid_mass:en-en:loss"]


def test_a_second_part_of_a_split_is_not_ignored(data, tmp_path):
    folder = shutil.copytree(data, tmp_path / "data")
    shutil.copy(folder / "train.en-zh.en.idx", folder / "train1.en-zh.en.idx")
    assert "does not join splits" in train(folder, tmp_path, "--mt_steps=en-zh").error()


def test_the_training_split_can_be_validated_with_fixed_masks_and_bleu(data, tmp_path):
    same = ["--train-subset=valid", "--memt_steps=en-zh", "--eval-bleu", "--lr=0", "--max-epoch=2"]
    first, second = train(data, tmp_path, *same).ok().logs("valid")
    assert (first["valid_loss"], first["valid_bleu"]) == (second["valid_loss"], second["valid_bleu"])
