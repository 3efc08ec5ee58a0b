"""Transformers is the reference, for reading tokenizers and for writing them."""

import json
import random
from functools import cache

import pytest
from huggingface_hub.constants import HF_HUB_OFFLINE

from mass.errors import UserError
from mass.spec import FrameSpec
from mass.store.tokenizers import tokenizer_identity
from mass.text.bert import BertVocabulary
from mass.text.codec import Codec
from mass.text.export import export_tokenizer
from mass.text.hub import locate
from mass.text.learn import LEARNERS
from mass.text.published import TOKENIZER_FILES, PublishedTokenizer
from mass.text.tokenizer import load_tokenizer, with_added_tokens
from mass.vocab import BERT_SPECIALS

BERT, ROBERTA, T5 = "google-bert/bert-base-uncased", "FacebookAI/roberta-base", "google-t5/t5-small"
GPT2 = "openai-community/gpt2"
BITS = [
    *"   \t\n\u3000\xa0\x85\x0c\x1c\u2028\u200b\u0301，。.,▁<",
    "The",
    "rainbows",
    "café",
    "北京",
    "👩‍🌾",
    "'s",
    "ﬁ",
]
TEXTS = ["".join(random.Random(seed).choices(BITS, k=seed % 14)) for seed in range(200)]
PLAIN = ["The rainbow fell,  and the\train is falling. ", "我们喜欢北京，rainy café ▁", "bowling the rain's y", ""]


def auto(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


@cache
def public(name):
    if HF_HUB_OFFLINE:
        pytest.skip("HF_HUB_OFFLINE is set")
    folder = locate(name, TOKENIZER_FILES)
    return folder, PublishedTokenizer.read(folder)


def exported(settings, folder, vocab, frame=None, adds_end=True, segments=False):
    (out := folder / "out").mkdir(exist_ok=True)
    export_tokenizer(settings, folder, vocab, frame or FrameSpec(), out, adds_end=adds_end, segments=segments)
    return auto(out)


@pytest.mark.parametrize("name", [BERT, ROBERTA, T5, "google/flan-t5-small"])
def test_a_public_tokenizer_gives_the_ids_and_text_of_transformers(tmp_path, name):
    folder, published = public(name)
    published.save(tmp_path)
    vocab, theirs = published.vocab, auto(folder)
    codec = Codec(load_tokenizer(tmp_path, published.settings), vocab)
    ids = [codec.encode(text) for text in TEXTS]
    assert ids == [theirs.encode(text, add_special_tokens=False) for text in TEXTS]
    if name != BERT:  # whose scheme also removes the spaces around punctuation
        assert list(map(codec.decode, ids)) == list(map(theirs.decode, ids))
    assert vocab.control_ids.isdisjoint(set(codec.encode("a</s> <pad> <mask> [MASK] <extra_id_0>")) - {vocab.unk})
    if vocab.has_mask:
        text = "The capital of France is <mask>."
        assert codec.encode_masked(text) == theirs.encode(text.replace("<mask>", theirs.mask_token))[1:-1]


def test_roles_that_a_model_lacks_have_stand_ins():
    t5, gpt2 = public(T5)[1].vocab, public(GPT2)[1].vocab
    assert (t5.special_ids, len(t5), t5.sentinels[0], t5.ordinary[-1]) == ((0, 0, 1, 2, 2), 32128, 32099, 31999)
    assert (gpt2.special_ids, gpt2.has_mask, gpt2.has_unk) == ((50256,) * 5, False, False)


def test_a_special_token_without_a_word_vector_is_dropped_and_any_other_is_an_error():
    folder = public(ROBERTA)[0]
    assert not PublishedTokenizer.read(folder, 50264).vocab.has_mask
    with pytest.raises(UserError, match="only 50,000 word vectors"):
        PublishedTokenizer.read(folder, 50000)


def test_data_prepared_from_berts_vocabulary_fits_the_imported_model(tmp_path):
    folder, published = public(BERT)
    bert = BertVocabulary.find(folder)
    (data := tmp_path / "data").mkdir()
    bert.save(data)
    published.save(tmp_path)
    assert published.vocab == bert.vocab
    assert tokenizer_identity(published.settings, tmp_path) == tokenizer_identity(bert.settings, data)


@pytest.mark.parametrize(
    "config",
    [{}, {"strip_accents": False}, {"added_tokens_decoder": {"9": {"content": "the rain", "special": False}}}],
)
def test_a_folder_with_only_vocab_txt(tmp_path, config):
    (tmp_path / "vocab.txt").write_text("\n".join([*BERT_SPECIALS, "the", "cafe", "café", "rain"]), encoding="utf-8")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer", **config}))
    published, text = PublishedTokenizer.read(tmp_path, 12), "The Café the rain"
    assert published.settings["subwords"] == ("published" if config else "bert")
    assert Codec(published.tokenizer(), published.vocab).encode(text) == auto(tmp_path).encode(text)[1:-1]


def test_a_vocab_txt_from_an_editor_keeps_its_ids(tmp_path):
    tokens = (*BERT_SPECIALS, "a", "\u2028", "b")
    (tmp_path / "vocab.txt").write_bytes((" \r\n".join(tokens) + "\r\n  \r\n").encode("utf-8-sig"))
    assert PublishedTokenizer.read(tmp_path).vocab.tokens == tokens


def test_pegasus_masks_sentences_and_reserves_its_other_special_tokens(tmp_path):
    from transformers import PegasusTokenizer

    specials = [(token, 0.0) for token in ("<pad>", "</s>", "<mask_1>", "<mask_2>", "<unk>")]
    PegasusTokenizer(specials + [(piece, -1.0) for piece in ("▁", "▁The", *"rainbows.,")], offset=2).save_pretrained(
        tmp_path
    )
    published, theirs = PublishedTokenizer.read(tmp_path), auto(tmp_path)
    assert (published.vocab.special_ids, published.vocab.reserved) == ((0, 0, 1, 4, 2), (3,))
    codec = Codec(published.tokenizer(), published.vocab)
    assert list(map(codec.encode, TEXTS)) == [theirs.encode(text)[:-1] for text in TEXTS]


@pytest.mark.parametrize(
    ("content", "message"), [(None, "holds no tokenizer.json"), ("{", "damaged"), ("{}", "damaged")]
)
def test_an_unusable_folder_is_explained(tmp_path, content, message):
    if content:
        (tmp_path / "tokenizer.json").write_text(content)
    with pytest.raises(UserError, match=message):
        PublishedTokenizer.read(tmp_path)


@pytest.mark.parametrize("name", [GPT2, T5])
def test_a_public_tokenizer_gains_tokens_and_is_exported_with_them(tmp_path, name):
    published, tokens = public(name)[1], ["<b>", "Zoë-19"]
    published.save(tmp_path)
    settings, vocab = with_added_tokens(published.settings, tokens), published.vocab.extended(tokens)
    codec = Codec(load_tokenizer(tmp_path, settings), vocab)
    ids = codec.encode(text := "the <b> rain Zoë-19 fell")
    assert ([index for index in ids if index >= len(published.vocab)], codec.decode(ids)) == (
        [len(vocab) - 2, len(vocab) - 1],
        text,
    )
    theirs = exported(settings, tmp_path, vocab, adds_end=False)
    assert [theirs.encode(line) for line in (text, *PLAIN)] == [codec.encode(line) for line in (text, *PLAIN)]
    assert PublishedTokenizer.read(tmp_path / "out").vocab == vocab


@pytest.mark.parametrize("scheme", [*LEARNERS, "bert"])
def test_an_exported_scheme_gives_our_ids(tmp_path, learned, scheme):
    has_added = scheme not in ("bert", "subword-nmt")
    settings, vocab = learned(scheme, **({"added_tokens": ["<a>"]} if has_added else {}))
    texts = PLAIN
    if scheme != "subword-nmt":
        settings, vocab = with_added_tokens(settings, ["<b>"]), vocab.extended(["<b>"])
        texts = [*PLAIN, "<a> the<a>rain <b> rain<b>bow"]
    codec = Codec(load_tokenizer(tmp_path, settings), vocab := vocab.with_sentinels())
    theirs = exported(settings, tmp_path, vocab)
    assert list(map(theirs.encode, texts)) == [[*codec.encode(text), vocab.eos] for text in texts]
    assert theirs.decode(codec.encode("the rainbow")) == "the rainbow"
    assert theirs.convert_tokens_to_ids(["<extra_id_1>", theirs.mask_token]) == [vocab.sentinels[1], vocab.mask]


def test_the_frame_gives_the_templates(tmp_path, learned):
    settings, vocab = learned("bert")
    the, rain, start, end = *vocab.encode(["the", "rain"])[:-1], vocab.bos, vocab.eos
    pair = exported(settings, tmp_path, vocab, FrameSpec(source_start=True), segments=True)("the", "rain")
    assert (pair["input_ids"], pair["token_type_ids"]) == ([start, the, end, rain, end], [0, 0, 0, 1, 1])
    assert PublishedTokenizer.read(tmp_path / "out").settings == settings
    pair = exported(settings, tmp_path, vocab, FrameSpec(pair_separators=2))("the", "rain")
    assert (pair["input_ids"], "token_type_ids" in pair) == ([the, end, end, rain, end], False)


@pytest.mark.parametrize(
    ("scheme", "options", "message"),
    [
        ("char", {"segment": "jieba"}, "jieba"),
        ("subword-nmt", {"added_tokens": ["<a>"]}, "added tokens"),
        ("wordpiece", {"added_tokens": ["ain"]}, "added token ain"),
    ],
)
def test_what_tokenizer_json_cannot_express_is_refused(tmp_path, learned, scheme, options, message):
    settings, vocab = learned(scheme, added_tokens=options.get("added_tokens", []))
    with pytest.raises(UserError, match=message):
        exported(settings | options, tmp_path, vocab)
