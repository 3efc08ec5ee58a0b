"""The pooled objective, and what carries over from pre-training to fine-tuning."""

import numpy as np
import pytest
import torch
from harness import command, weights

from mass.items.settings import Settings
from mass.items.table import OBJECTIVES, Text
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE, FrameSpec
from mass.store.folder import DataFolder

FROZEN = ["--max-update=1", "--lr=1e-12", "--precision=fp32"]
POSITIONS = f"encoders.{ANY_LANGUAGE}.embedding.positions"


@pytest.mark.parametrize("length", [6, 12, 200])
def test_one_word_hides_exactly_one_token_anywhere_and_withholds_its_place(corpora, length):
    data = DataFolder(corpora / "lines")
    vocab, rng = data.vocab(ANY_LANGUAGE), np.random.default_rng(0)
    text = Text(data, "train", ONE_LANGUAGE, vocab, vocab, FrameSpec(source_start=True), 1)
    plan = OBJECTIVES["one_word"].plan(text, Settings(tokens_per_sample=length, mask_keep_rand="1,0,0"))
    places = set()
    for index in range(len(plan.items)):
        piece = plan.items[index]
        example = plan.make(piece, rng=rng)
        (place,), target = np.flatnonzero(example.tokens != piece), example.targets["pooled_word"]
        assert (example.tokens[place], target.values.tolist(), target.at) == (vocab.mask, [piece[place]], None)
        assert piece[place] not in (vocab.bos, vocab.eos)
        places.add(place)
    assert len(places) >= min(length, 12)


def test_word_vectors_start_the_table_and_all_but_the_head_carries_over_to_longer_pairs(corpora, tmp_path):
    vocab = DataFolder(corpora / "lines").vocab(ANY_LANGUAGE)
    word, vectors = vocab.ordinary[3], tmp_path / "vectors.txt"
    vectors.write_text(f"1 32\n{vocab.tokens[word]} {' '.join(['7'] * 32)}\n", "utf-8")
    flags = ["--arch=mass_pooled_cnn_toy", "--max-update=4", "--encoder-embed-path", vectors]
    command("mass", "train", corpora / "lines", "--save-dir", tmp_path / "pre", *flags).ok()
    before = weights(tmp_path / "pre/checkpoint_last.pt")
    before = {name.removeprefix("network."): tensor for name, tensor in before.items()}
    assert before[f"tables.{ANY_LANGUAGE}.weight"][word].min() > 6
    assert before[POSITIONS].any(1).tolist() == [True] * 12 + [False] * 500  # the unseen ones add no noise

    pairs = tmp_path / "pairs.tsv"
    rows = [f"{index % 2}\tthe dog sleeps in the garden {index}\ta cat sees the old man\n" for index in range(40)]
    pairs.write_text("label\ttext_a\ttext_b\n" + "".join(rows), "utf-8")
    splits = ["--train", pairs, "--valid", pairs, "--like", tmp_path / "pre"]
    command("mass", "prepare", "labelled", *splits, "--out", tmp_path / "data").ok()
    start = ["--init", tmp_path / "pre", *FROZEN]
    command("mass", "train", tmp_path / "data", "--save-dir", tmp_path / "tuned", *start).ok()
    after = weights(tmp_path / "tuned/checkpoint_last.pt")
    after = {name.removeprefix("network."): tensor for name, tensor in after.items()}
    assert after.keys() - before.keys() == {"heads.cls.weight", "heads.cls.bias"}
    for name in after.keys() & before.keys():
        if not name.endswith((".mean", ".variance")):  # these follow the new text at any rate
            torch.testing.assert_close(after[name], before[name])


def test_a_text_cnn_pre_trains_with_next_sentences(corpora, tmp_path):
    flags = ["--task=bert", "--arch=mass_text_cnn_toy", "--optimizer=adam", "--lr=3e-3", "--max-tokens=600"]
    flags += ["--max-update=12", "--no-save", "--log-format=json", "--log-interval=1", "--validate-interval=100"]
    run = command("train", corpora / "docs", "--user-dir=mass", *flags, "--save-dir", tmp_path).ok()
    first, *_, last = run.logs("train_inner")
    assert float(last["mlm_loss"]) < 0.97 * float(first["mlm_loss"])
    assert 0 < float(last["sp_loss"]) < 2
