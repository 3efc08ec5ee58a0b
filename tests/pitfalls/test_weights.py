"""Weights that meet another dictionary or other labels, or that do not load at all."""

import json

import pytest
import torch
from harness import TOY, command

from mass.interop.pickles import load_pickle
from mass.store.corpus import Corpus, CorpusWriter
from mass.vocab import Vocab

pytestmark = pytest.mark.pitfall

ONE_UPDATE = ["--user-dir=mass", "--optimizer=adam", "--max-tokens=200", "--max-update=1", "--no-epoch-checkpoints"]
MLM = ["--task=mlm", "--arch=mass_bert_toy"]
SUMMARIZER = ["--arch=transformer_mass", *TOY, "--max-source-positions=512", "--max-target-positions=512"]
CROSS_LINGUAL = ["--task=cross_lingual_lm", "--monolingual-langs=a", "--tokens-per-sample=16", "--masked-lm-only"]
CROSS_LINGUAL += ["--criterion=legacy_masked_lm_loss", "--arch=mass_xlmr_toy"]
RUNS = {
    "mlm": MLM,
    "masked_s2s": ["--task=masked_s2s", "--tokens-per-sample=16", *SUMMARIZER],
    "cross_lingual": CROSS_LINGUAL,
}
SAME, SHORTER, REORDERED = "oak elm ash", "oak elm", "elm oak ash"
LINE = "oak elm oak oak elm elm oak"


def fairseq_train(data, *flags, out="model"):
    return command("train", data, *ONE_UPDATE, "--save-dir", out, *flags)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A data folder for each dictionary, named by its words, and a checkpoint of each run on the first."""
    root = tmp_path_factory.mktemp("dictionaries")
    for words in SAME, SHORTER, REORDERED:
        (folder := root / words).mkdir()
        for lang in "", ".a", ".b":
            (folder / f"dict{lang}.txt").write_text("".join(f"{word} 1\n" for word in words.split()))
        for name in (split + kind for split in ("train", "valid") for kind in ("", ".a-b.a", ".a-b.b")):
            (folder / name).write_text(f"{LINE}\n" * 8)
        vocab = Vocab.load(folder / "dict.txt")
        for split in "train", "valid":  # fairseq's own task needs it binarized
            with CorpusWriter(folder / f"{split}.a", len(vocab)) as writer:
                writer.write(Corpus.of([vocab.encode(LINE.split())] * 8))
    for name, flags in RUNS.items():
        fairseq_train(root / SAME, *flags, out=root / name).ok()
    return root


def start(root, name):
    return root / name / "checkpoint_last.pt"


def test_fine_tuning_with_a_shorter_or_reordered_dictionary_is_refused(root):
    init = ["--init", start(root, "mlm"), "--max-update=1", "--save-dir=model"]
    assert "dictionary (8 tokens; this one has 7)" in command("mass", "train", root / SHORTER, *init).error()
    data = root / REORDERED
    translation = ["--task=translation_mass", *SUMMARIZER, "--load-from-pretrained-model", start(root, "masked_s2s")]
    for run in (
        command("mass", "train", data, *init),
        fairseq_train(data, *translation),
        fairseq_train(data, *CROSS_LINGUAL, "--finetune-from-model", start(root, "cross_lingual")),
    ):
        assert "another dictionary (8 tokens; this one has 8)" in run.error()
        assert "the same tokens in the same order" in run.error()


def test_scoring_with_a_reordered_dictionary_is_refused(root, cli):
    data = root / REORDERED
    cli("convert --to mass --out model", start(root, "mlm"), "--dicts", root / SAME).ok()
    for run in (
        cli("evaluate model", data),
        cli("convert --to mass --out other", start(root, "mlm"), "--dicts", data),
        command("validate", data, "--user-dir=mass", CROSS_LINGUAL[0], "--path", start(root, "cross_lingual")),
    ):
        assert "trained with another dictionary" in run.error()


def test_a_missing_checkpoint_is_refused_under_fairseqs_own_task_too(root):
    assert "nope.pt does not exist" in fairseq_train(root / SAME, *CROSS_LINGUAL, "--restore-file=nope.pt").error()


def test_a_checkpoint_with_foreign_names_is_refused_everywhere(root, cli):
    data, state = root / SAME, load_pickle(start(root, "mlm"), "--path")
    torch.save(state | {"model": {f"other.{name}": tensor for name, tensor in state["model"].items()}}, "other.pt")
    for run in (
        command("mass", "train", data, "--init=other.pt", "--max-update=1", "--save-dir=model"),
        fairseq_train(data, *MLM, "--finetune-from-model=other.pt"),
        command("validate", data, "--user-dir=mass", "--task=mlm", "--path=other.pt"),
        cli("convert other.pt --to mass --out new --dicts", data),
    ):
        assert "other.pt" in run.error()
        assert "lacks" in run.error()


def test_fairseqs_own_flag_for_fine_tuning_reports_what_it_loaded(root):
    run = fairseq_train(root / SAME, *MLM, "--finetune-from-model", start(root, "mlm")).ok()
    assert f"loaded everything from {start(root, 'mlm')}; dropped: nothing; new: nothing" in run.out


def learn(kind):
    flags = ["--arch=mass_text_cnn_toy", "--dropout=0", "--lr=0.03", "--max-update=20"]
    flags += ["--precision=fp32", "--save-interval-updates=20"]
    command("mass", "train", kind, "--save-dir=model", *flags).ok()


def test_labels_match_by_name_in_whatever_order_they_come(cli, write):
    yes, no = "yes\tgladly\n", "no\tnever\n"
    write({"train": (yes + no) * 8, "test": no * 3 + yes, "more": no + yes + "maybe\tgladly never\n"})
    cli("prepare labelled --train train --valid train --subwords space --out labelled").ok()
    learn("labelled")
    cli("prepare labelled --train more --valid test --like model --out other").ok()  # `maybe` moves both ids
    for data in "test", "other":
        scores = json.loads(cli("evaluate model --json", data).ok().out)
        assert scores["accuracy"]["score"] == 100
        assert {label: row["count"] for label, row in scores["per_class"].items()} == {"no": 3, "yes": 1}


def test_a_text_gets_one_label_all_or_none_if_training_had_such_texts(cli, write):
    sets = {"pale": ["a"], "bright": ["a", "b", "c"], "dark": []}
    write({"text.tsv": "text\tlabels\n" + "".join(f"{text}\t{','.join(sets[text])}\n" for text in sets) * 5})
    cli("prepare multilabel --train text.tsv --valid text.tsv --subwords space --out multilabel").ok()
    learn("multilabel")
    found = cli("predict model", stdin="\n".join(sets)).ok().out.splitlines()
    assert [sorted(line.split()) for line in found] == list(sets.values())
    for data in "text.tsv", "multilabel":
        assert json.loads(cli("evaluate model --json", data).ok().out)["micro_f1"]["score"] == 100
