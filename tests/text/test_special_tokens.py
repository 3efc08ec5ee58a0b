"""Text that spells a special token stays text, on every way from text to ids."""

from collections import Counter

import numpy as np
import pytest
from harness import command

from mass.errors import UserError
from mass.prepare.binarize import Encoder
from mass.prepare.vocabulary import Language, read_added_tokens
from mass.tasks._dictionary import MassDictionary
from mass.text.codec import Codec
from mass.text.learn import LEARNERS, Evidence
from mass.text.tokenizer import load_tokenizer
from mass.vocab import BERT_SPECIALS, SPECIALS, Vocab

BITS = [*SPECIALS, *BERT_SPECIALS, "rain", "\\", "x", " ", " ", " "]
TEXTS = [" ".join("".join(np.random.default_rng(seed).choice(BITS, 1 + seed % 7)).split()) for seed in range(300)]


def ids_at_each_door(tokenizer, vocab, text):
    codec, dictionary = Codec(tokenizer, vocab), MassDictionary.of(vocab)
    pieces = " ".join(tokenizer.encode(text))
    return {
        "mass generate": codec.encode(text),
        "mass prepare": Encoder(Language({}, tokenizer, vocab)).encode([text])[0][:-1].tolist(),
        "fairseq-interactive": dictionary.encode_line(pieces, add_if_not_exist=False, append_eos=False).tolist(),
    }


@pytest.mark.parametrize("scheme", LEARNERS)
def test_a_vocabulary_that_is_learned_from_such_text_spells_it_with_ordinary_tokens(tmp_path, scheme):
    learned = LEARNERS[scheme](Evidence(Counter(" ".join(TEXTS).split()), [], 1000, 600))
    (tmp_path / "model").write_bytes(learned.model)
    tokenizer = load_tokenizer(tmp_path, {"subwords": scheme, "model": "model"})
    vocab = Vocab.of({token: 0 for token in learned.tokens if token not in SPECIALS})
    for text in TEXTS:
        for door, ids in ids_at_each_door(tokenizer, vocab, text).items():
            assert vocab.control_ids.isdisjoint(ids), (door, text)
            assert tokenizer.decode([vocab.tokens[index] for index in ids]) == text


@pytest.mark.parametrize("scheme", [*LEARNERS, "bert"])
def test_a_vocabulary_that_never_saw_such_text_gives_at_most_the_unknown_token(tmp_path, learned, scheme):
    settings, vocab = learned(scheme)
    tokenizer, vocab = load_tokenizer(tmp_path, settings), vocab.with_sentinels()
    for text in [*TEXTS[:60], "<extra_id_0>"]:
        for door, ids in ids_at_each_door(tokenizer, vocab, text).items():
            assert vocab.control_ids.isdisjoint(set(ids) - {vocab.unk}), (door, text)


def test_decoded_text_gets_back_its_unknown_token_and_no_other(tmp_path):
    vocab = Vocab.of({"a": 1, "\\</s>": 1})
    codec = Codec(load_tokenizer(tmp_path, {"subwords": "space"}), vocab)
    assert codec.encode(codec.decode([5, vocab.unk, 6]), "unknown") == [5, vocab.unk, 6]


def test_a_sentinel_is_neither_an_added_token_nor_a_word_of_t5s_text(tmp_path):
    (text := tmp_path / "text").write_text("a\n<extra_id_3>\n" * 20)
    with pytest.raises(UserError, match="line 2: <extra_id_3> is built in"):
        read_added_tokens(text)
    command("mass", "prepare", "lines", "--train", text, "--subwords=space", "--out", tmp_path / "data").ok()
    assert "would take for a sentinel" in command("mass", "show", tmp_path / "data", "--task=t5").error()
