"""`masked_s2s` and `translation_mass` through fairseq's commands."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from harness import ROOT, TOY, command, weights
from summarizers import BERT, bare_state_dict, stock_model, text, write_corpora
from test_published_commands import blocks, shell

from mass.errors import UserError
from mass.store.folder import DataFolder
from mass.vocab import Vocab

TRAINING = [
    *TOY,
    "--arch=transformer_mass_base",
    "--optimizer=adam",
    "--lr=1e-3",
    "--batch-size=8",
    "--log-format=json",
]
LIMITS = ["--max-source-positions=512", "--max-target-positions=512"]
PRETRAINED, TUNED = "pretrained/checkpoint_last.pt", "tuned/checkpoint_best.pt"


def run(name, data, task, *flags, **options):
    return command(name, data, "--user-dir=mass", f"--task={task}", *flags, **options)


def pretrain(data, *flags):
    return run("train", data, "masked_s2s", *TRAINING, "--tokens-per-sample=100", "--no-epoch-checkpoints", *flags)


def fine_tune(*flags):
    return run("train", "bin/para", "translation_mass", *TRAINING, "--max-update=1", *flags)


def binarize(name, content, *flags, task="masked_s2s"):
    Path(f"{name}.txt").write_text(content)
    prefixes = [f"--trainpref={name}.txt", f"--validpref={name}.txt", f"--destdir={name}"]
    return command(
        "preprocess", "--user-dir=mass", f"--task={task}", "--only-source", "--srcdict=dict.txt", *prefixes, *flags
    )


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The folder in which the manual's commands have run, at toy size, and what each printed."""
    folder = tmp_path_factory.mktemp("manual")
    write_corpora(folder)
    BERT.save(folder / "dict.txt")
    results = []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        script = "".join(blocks(ROOT / "docs/summarization.md", start="## The summarization program"))
        for line in script.replace("\\\n", "").splitlines():
            name, *flags = shlex.split(line)
            small = {"fairseq-train": [*TOY, "--max-update=2"], "fairseq-generate": ["--max-len-b=8"]}.get(name, [])
            results.append(command(name.removeprefix("fairseq-"), *flags, *small).ok())
    return folder, results


@pytest.fixture
def here(manual, tmp_path, monkeypatch):
    """A working folder that holds what the manual's commands wrote."""
    for path in manual[0].iterdir():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)


def test_the_published_commands(shared, tmp_path):
    script = blocks(shared / "specs/mass.md")[0].partition("# The separate")[2].partition("\n")[2]
    # Pre-training and fine-tuning both save into the default folder.
    script = script.replace("\nfairseq-train cnndm", "\nmv checkpoints pretrained\nfairseq-train cnndm")
    vocab = Vocab.load(shared / "data/uer/models/google_uncased_en_vocab.txt")
    vocab.save(tmp_path / "dict.txt")
    write_corpora(tmp_path)
    shutil.copytree(tmp_path / "para", tmp_path / "cnndm/para")
    torch.save(bare_state_dict(stock_model(vocab)[0]), tmp_path / "mass-base-uncased.pt")
    output = shell(script, tmp_path)
    assert "from mass-base-uncased.pt; dropped: nothing" in output
    assert len(re.findall(r"^H-\d+\t", output, flags=re.MULTILINE)) == 4
    assert (tmp_path / "processed/dict.txt").read_bytes() == (tmp_path / "dict.txt").read_bytes()
    source, _ = DataFolder(tmp_path / "cnndm/processed").parallel("test", "src", "tgt")
    assert source[0][[0, -1]].tolist() == [4937, 102]  # cat ... [SEP]


def test_the_manuals_commands(manual):
    *_, tuning, validation, generation, _ = manual[1]
    assert f"loaded decoders.shared, encoders.shared, tables.shared from {PRETRAINED}" in tuning.out
    assert "mass:loss" in validation.out + validation.err
    assert len(generation.field("H")) == 4
    references = [line for (line,) in generation.field("T")]
    assert references == text(4, 4, seed=2).replace(" ##", "").splitlines() != text(4, 4, seed=2).splitlines()


def test_a_fine_tuned_model_validates_and_answers_pieces_and_raw_text(here):
    for path in TUNED, "summarizer":
        assert run("validate", "bin/para", "translation_mass", "--path", path, "--log-format=json").ok().logs("valid")
    pieces, raw = (
        run("interactive", data, "translation_mass", "--path", path, "--max-len-b=5", stdin=line).ok().field("H")
        for data, path, line in [("bin/para", TUNED, "cat ##s .\n"), ("summarizer", "summarizer", "Cats.\n")]
    )
    assert len(pieces) == 1
    assert pieces == raw


def test_pretraining_learns_and_counts_only_real_targets(here):
    binarize("cycle", " ".join("abcdefgh" * 100) + " a b c\n").ok()  # 8 samples, and one of 4 tokens
    flags = ["--arch=transformer_mass", "--lr=1e-2", "--dropout=0", "--max-update=30", "--validate-interval=100"]
    result = pretrain("cycle", *flags, "--batch-size=16", "--required-batch-size-multiple=1", "--no-save").ok()
    assert {float(log["train_wpb"]) for log in result.logs("train")} == {8 * (9 + 5) + 1}
    assert float(result.logs("valid")[-1]["valid_loss"]) < 1  # bits; knowing only the letters gives 3


def test_weights_start_as_berts_and_positions_follow_the_sample(here):
    pretrain("bin/mono", "--tokens-per-sample=600", "--lr=0", "--max-update=1", "--save-dir=long").ok()
    found = weights("long/checkpoint_last.pt")
    assert len(found["network.decoders.shared.embedding.positions"]) == 600
    for name, tensor in found.items():
        if tensor.dim() > 1:
            assert tensor.std().item() == pytest.approx(0.02, rel=0.1), name
        else:
            assert set(tensor.tolist()) == {int(name.endswith("weight"))}, name


def test_shards_take_turns_and_resuming_changes_nothing(here):
    binarize("one", text(3, 20)).ok()
    binarize("two", text(5, 20) + "\n", "--dataset-impl=raw").ok()
    whole = pretrain("one:two", "--sample-break-mode=eos", "--max-epoch=3", "--save-dir=whole").ok()
    assert [float(log["train_bsz"]) for log in whole.logs("train")] == [3, 5, 3]
    assert {float(log["valid_bsz"]) for log in whole.logs("valid")} == {3}
    for epochs in 1, 3:
        pretrain("one:two", "--sample-break-mode=eos", f"--max-epoch={epochs}", "--save-dir=parts").ok()
    torch.testing.assert_close(weights("parts/checkpoint_last.pt"), weights("whole/checkpoint_last.pt"))


def test_every_kind_of_start_fills_the_model_once(here):
    command("mass", "convert", PRETRAINED, "--dicts=bin/mono", "--to=mass", "--out=folder").ok()
    released = bare_state_dict(stock_model(tied=False)[0])
    torch.save(released, "released.pt")
    flags = ["--lr=0", "--max-source-positions=512", "--max-target-positions=20", "--load-from-pretrained-model"]

    fine_tune(*flags, "folder", "--save-dir=ours").ok()
    found = weights("ours/checkpoint_last.pt")
    torch.testing.assert_close(found, {key: value[: len(found[key])] for key, value in weights(PRETRAINED).items()})

    fine_tune("--untie-embeddings", *flags, "released.pt", "--save-dir=theirs").ok()
    Path("released.pt").unlink()
    fine_tune("--untie-embeddings", *flags, "released.pt", "--save-dir=theirs", "--max-update=2").ok()
    found = weights("theirs/checkpoint_last.pt")
    for name, tensor in {
        "tables.src.weight": released["encoder.embed_tokens.weight"],
        "tables.tgt.weight": released["decoder.embed_tokens.weight"],
        "tables.tgt-output.weight": released["decoder.embed_out"],
        "decoders.shared.embedding.positions": released["decoder.embed_positions.weight"][1:21],
    }.items():
        assert torch.equal(found[f"network.{name}"], tensor), name


def test_mass_train_starts_from_a_pretrained_checkpoint(here):
    command("mass", "train", "bin/para", "--init", PRETRAINED, "--max-update=1", "--save-dir=model").ok()
    assert command("mass", "generate", "model", "--max-length-b=3", stdin="cat\n").ok().out.count("\n") == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        pytest.param(
            [*LIMITS, "--load-from-pretrained-model=nope.pt"],
            "--load-from-pretrained-model: the checkpoint nope.pt",
            marks=pytest.mark.pitfall,
        ),
        ([f"--load-from-pretrained-model={PRETRAINED}"], "Give --max-source-positions 512"),
        ([*LIMITS, f"--load-from-pretrained-model={PRETRAINED}", "--decoder-layers=2"], "layers is 1 there and 2 here"),
        ([*LIMITS, "--load-from-pretrained-model=untied.pt"], "cannot be shared"),
        ([*LIMITS, "--save-dir=pretrained"], "use a new --save-dir"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(here, flags, message):
    torch.save(bare_state_dict(stock_model(tied=False)[0]), "untied.pt")
    assert message in fine_tune(*flags).error()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bin/mono --mask-s2s-prob=15", "--mask-s2s-prob must be above 0 and at most 1"),
        ("bin/mono --mask-s2s-mask-keep-rand=0.8,0.1", "--mask-s2s-mask-keep-rand needs three numbers"),
        ("bin/mono --max-tokens=50", "--max-tokens 50 leaves no room for --tokens-per-sample 100"),
        ("bin/mono:nope", "nope does not exist"),
        ("bin/para", "dict.txt, but the folder holds dict.src.txt"),
    ],
)
def test_mistakes_in_pretraining_are_named(here, arguments, message):
    assert message in pretrain(*arguments.split(), "--max-update=1").error()


def test_data_with_other_ids_is_refused(here):
    binarize("shifted", text(3, 9), task="translation").ok()
    assert "--task masked_s2s" in pretrain("shifted", "--max-update=1").error()
    Vocab.of_bert([*BERT.tokens, "more"]).save(Path("shifted/dict.txt"))
    assert "different dictionaries" in pretrain("bin/mono:shifted", "--max-update=1").error()
    assert "dict.txt exists" in binarize("shifted", text(3, 9)).error()


def test_a_pretrained_model_does_not_generate(here):
    assert "cannot generate" in run("generate", "bin/mono", "masked_s2s", "--path", PRETRAINED).error()
    assert "only pre-trained" in run("generate", "bin/para", "translation_mass", "--path", PRETRAINED).error()


def test_the_direction_comes_from_the_files_unless_they_show_several(tmp_path):
    for name in "train.src-None.src.idx", "dict.src.txt":
        (tmp_path / name).touch()
    with pytest.raises(UserError, match="holds no pairs"):
        DataFolder(tmp_path).direction()
    (tmp_path / "test.ti-ar.ti.idx").touch()
    assert DataFolder(tmp_path).direction() == ("ti", "ar")
    (tmp_path / "train.a-b.a").touch()
    with pytest.raises(UserError, match="holds a-b and ti-ar"):
        DataFolder(tmp_path).direction()
