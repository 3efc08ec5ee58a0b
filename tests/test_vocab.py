import hashlib
import io

import pytest

from mass.errors import UserError
from mass.vocab import Vocab


def test_fairseq_reads_a_saved_vocabulary_with_the_same_ids(tmp_path):
    from fairseq.data.legacy.masked_lm_dictionary import MaskedLMDictionary

    vocab = Vocab.of({"▁the": 9, "猫": 4, "7": 0})
    vocab.save(tmp_path / "dict.txt")
    theirs = MaskedLMDictionary.load(str(tmp_path / "dict.txt"))
    assert tuple(theirs.symbols) == vocab.tokens
    assert (theirs.bos(), theirs.pad(), theirs.eos()) == (vocab.bos, vocab.pad, vocab.eos)
    assert (theirs.unk(), theirs.mask()) == (vocab.unk, vocab.mask)
    assert Vocab.load(tmp_path / "dict.txt").counts == vocab.counts


def test_text_that_spells_a_special_token_never_acts_as_one():
    vocab = Vocab.of({"cat": 1})
    assert vocab.encode(["cat", "<mask>", "</s>", "dog"]) == [5, vocab.unk, vocab.unk, vocab.unk, vocab.eos]


def test_the_fingerprint_follows_ids_and_not_counts():
    vocab = Vocab.of({"cat": 3, "dog": 2})
    assert vocab.fingerprint == hashlib.sha256(b"<s>\n<pad>\n</s>\n<unk>\n<mask>\ncat\ndog").hexdigest()
    assert vocab.fingerprint == Vocab.of({"cat": 1, "dog": 1}).fingerprint
    assert vocab.fingerprint != Vocab.of({"dog": 3, "cat": 2}).fingerprint


BERT = ["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused1]", "cat", "##s", "<s>"]


def test_a_bert_vocabulary_keeps_its_ids_through_a_file(tmp_path):
    vocab = Vocab.of_bert(BERT)
    assert (vocab.pad, vocab.unk, vocab.bos, vocab.eos, vocab.mask, vocab.first_word) == (0, 2, 3, 4, 5, 7)
    assert vocab.encode(["cat", "##s", "[unused0]", "[PAD]", "[SEP]", "dog"]) == [7, 8, 1, 2, 2, 2, 4]
    vocab.save(tmp_path / "dict.txt")
    assert (tmp_path / "dict.txt").read_text().split("\n")[:-1] == [f"{token} 0" for token in BERT]
    assert Vocab.load(tmp_path / "dict.txt") == vocab


@pytest.mark.parametrize("count", [" 7", ""], ids=["dict.txt", "vocab.txt"])
def test_a_bert_vocabulary_saved_on_windows_loads(tmp_path, count):
    (tmp_path / "file").write_bytes(("\ufeff" + "".join(f"{token}{count}\r\n" for token in BERT)).encode())
    assert Vocab.load(tmp_path / "file") == Vocab.of_bert(BERT)


def test_words_that_spell_berts_special_tokens_do_not_make_a_bert_vocabulary(tmp_path):
    vocab = Vocab.of(dict.fromkeys(["the", *BERT[:-1]], 1))
    vocab.save(tmp_path / "dict.txt")
    assert Vocab.load(tmp_path / "dict.txt") == vocab


@pytest.mark.parametrize(
    ("tokens", "message"),
    [(BERT[:5] + BERT[6:], "must hold"), ([*BERT, "cat"], "lists 'cat' twice"), (BERT[:7], "no ordinary token")],
)
def test_a_faulty_bert_vocabulary_is_explained(tokens, message):
    with pytest.raises(UserError, match=message):
        Vocab.of_bert(tokens)


def test_the_ids_of_bert_base_uncased(shared):
    vocab = Vocab.load(shared / "data/uer/models/google_uncased_en_vocab.txt")
    assert (len(vocab), vocab.special_ids, vocab.first_word) == (30522, (101, 0, 102, 100, 103), 999)


def test_a_dictionary_with_carriage_returns_for_line_ends_loads(tmp_path):
    (tmp_path / "dict.txt").write_bytes(b"a 3\rb 1\r")
    assert Vocab.load(tmp_path / "dict.txt").tokens[5:] == ("a", "b")


def test_a_dictionary_saved_on_windows_loads(tmp_path):
    (tmp_path / "dict.txt").write_bytes("\ufeffa 3\r\n\u2028 2\r\nb 1 #fairseq:overwrite\r\n\r\n".encode())
    assert Vocab.load(tmp_path / "dict.txt").tokens[5:] == ("a", "\u2028", "b")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"fig 3\nplum 2\npear\n", r"dict\.txt, line 3: expected `token count`"),
        (b"fig 3\nfig 2\n", "line 2: 'fig' is listed twice"),
        (b"<mask> 1\n", "line 1: <mask> is built in"),
        (b"caf\xe9 1\n", "line 1: byte 0xe9 is not valid UTF-8"),
        (b"\n", "is empty"),
    ],
)
def test_a_faulty_dictionary_is_explained(tmp_path, content, message):
    (tmp_path / "dict.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        Vocab.load(tmp_path / "dict.txt")


ODD = ("", " ", "a b", "\n", "\r", "\x85", "\u2028", '"', '"x"', "\\", "x #fairseq:overwrite", "猫")
PUBLISHED = {
    "roberta": Vocab(("<s>", "<pad>", "</s>", "<unk>", "a", "b", "<mask>"), (0,) * 7, mask=6),
    "gpt2": Vocab((*ODD, "<|endoftext|>"), tuple(range(13)), *[12] * 5),
    "t5": Vocab(("<pad>", "</s>", "<unk>", "a", "<x>"), (0,) * 5, 0, 0, 1, 2, 2, reserved=(4,)).with_sentinels(),
    "albert": Vocab(("<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]", "a"), (0,) * 6, 2, 0, 3, 1, 4),
    "ours with odd tokens": Vocab.of(dict.fromkeys(ODD, 2)),
    "ours that looks like bert": Vocab.of(dict.fromkeys(BERT[:-1], 1)),
}


@pytest.mark.parametrize("vocab", PUBLISHED.values(), ids=PUBLISHED)
def test_any_vocabulary_comes_back_from_its_file_and_fairseq_cannot_misread_it(tmp_path, vocab):
    from fairseq.data import Dictionary

    from mass.tasks._dictionary import MassDictionary

    MassDictionary.of(vocab).save(str(tmp_path / "dict.txt"))
    loaded = Vocab.load(tmp_path / "dict.txt")
    assert (loaded, loaded.counts, loaded.is_bert) == (vocab, vocab.counts, False)
    with pytest.raises(ValueError, match="Incorrect dictionary format"):
        Dictionary.load(io.StringIO(vocab.file_text()))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("b 0\n", "", "lists 6 tokens"), ('"eos"', "eos", "line 1 is damaged"), ("a 0", '"a 0', "line 6: .* JSON")],
)
def test_an_edited_dictionary_with_a_header_is_explained(tmp_path, old, new, message):
    (tmp_path / "dict.txt").write_text(PUBLISHED["roberta"].file_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        Vocab.load(tmp_path / "dict.txt")


def test_a_blank_line_never_shifts_berts_ids(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join([*BERT[:7], "", *BERT[7:]]))
    with pytest.raises(UserError, match="line 8 is blank"):
        Vocab.load(tmp_path / "vocab.txt")


def test_sentinels_reserved_tokens_and_filler_are_not_ordinary():
    from mass.tasks._dictionary import MassDictionary

    vocab = PUBLISHED["t5"].extended(["[unused0]", "a", "b"])
    assert [vocab.tokens[index] for index in vocab.ordinary] == ["a", "b"]
    text = "a <extra_id_0> <x> <pad>"
    assert vocab.encode(text.split()) == [3, vocab.unk, vocab.unk, vocab.unk, vocab.eos]
    assert MassDictionary.of(vocab).encode_line(text, add_if_not_exist=False).tolist() == vocab.encode(text.split())
