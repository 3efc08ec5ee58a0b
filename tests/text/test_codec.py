import pytest

from mass.errors import UserError
from mass.text.codec import Codec
from mass.text.learn import LEARNERS
from mass.text.tokenizer import load_tokenizer, with_added_tokens
from mass.vocab import Vocab

schemes = pytest.mark.parametrize("scheme", [*LEARNERS, "bert"])


@schemes
def test_added_tokens_are_emitted_and_change_no_other_text(tmp_path, learned, scheme):
    settings, vocab = learned(scheme)
    tokens = ["<b>", "Zoë-19", "<b>!"]
    old = Codec(load_tokenizer(tmp_path, settings), vocab)
    new = Codec(load_tokenizer(tmp_path, with_added_tokens(settings, tokens)), vocab.extended(tokens))
    assert new.encode(text := "The rainbow fell, <i> 我们喜欢") == old.encode(text)
    ids = new.encode(text := "the <b> rain Zoë-19 <b>!")
    assert [index - len(vocab) for index in ids if index >= len(vocab)] == [0, 1, 2]
    assert new.decode(ids) == text
    if scheme != "space":
        spacing = "rain<b>bow" if scheme in ("sentencepiece", "char") else "rain <b> bow"
        assert new.decode(new.encode("rain<b>bow")) == spacing


def test_a_later_token_is_cut_neither_by_jieba_nor_out_of_an_earlier_one(tmp_path):
    settings = {"subwords": "char", "segment": "jieba", "added_tokens": ["<ab>"]}
    tokenizer = load_tokenizer(tmp_path, with_added_tokens(with_added_tokens(settings, ["ab"]), ["欢北"]))
    assert [piece for piece in tokenizer.encode("喜欢北京<ab>ab") if piece != "▁"] == ["喜", "欢北", "京", "<ab>", "ab"]


@pytest.mark.parametrize(
    ("scheme", "token"),
    [("bert", "[SEP]"), ("bert", "##x"), ("subword-nmt", "x@@"), ("char", "▁x"), ("space", "<extra_id_3>")],
)
def test_a_token_that_could_not_work_is_refused(scheme, token):
    with pytest.raises(UserError, match=r"special token|holds a mark"):
        with_added_tokens({"subwords": scheme}, [token])


@schemes
def test_only_mask_symbols_are_special_in_masked_text(tmp_path, learned, scheme):
    settings, vocab = learned(scheme)
    codec = Codec(load_tokenizer(tmp_path, settings), vocab := vocab.with_sentinels())
    ids = codec.encode_masked("the [MASK] is <mask> </s> [SEP] <extra_id_0>")
    assert [index for index in ids if index in vocab.control_ids - {vocab.unk}] == [vocab.mask] * 2
    assert vocab.mask not in codec.encode("the [MASK] is <mask>")

    shown = f"the {vocab.tokens[vocab.mask]} <extra_id_7> rain"
    ids = codec.encode(shown, special_tokens=True)
    assert vocab.sentinels[7] in ids
    assert codec.decode([vocab.bos, *ids, vocab.eos, vocab.pad]).replace(" ", "") == shown.replace(" ", "")


@pytest.mark.parametrize("scheme", ["sentencepiece", "wordpiece", "char"])
def test_punctuation_after_a_mask_is_the_token_that_training_text_has(tmp_path, learned, scheme):
    settings, vocab = learned(scheme)
    codec = Codec(load_tokenizer(tmp_path, settings), vocab)
    assert codec.encode_masked("the [MASK].") == [*codec.encode("the"), vocab.mask, codec.encode("rain.")[-1]]


def test_a_mask_is_refused_by_a_vocabulary_without_one(tmp_path):
    vocab = Vocab(("<pad>", "</s>", "<unk>", "a"), (0,) * 4, 0, 0, 1, 2, 2)
    with pytest.raises(UserError, match="no mask token"):
        Codec(load_tokenizer(tmp_path, {"subwords": "space"}), vocab).encode_masked("a <mask>")
