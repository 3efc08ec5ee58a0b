import marshal
import os
import pickle
import subprocess
import sys
from collections import Counter

import pytest

from mass.errors import UserError
from mass.text.learn import LEARNERS, Evidence, default_vocab_size
from mass.text.tokenizer import load_tokenizer, load_words
from mass.vocab import SPECIALS

TEXTS = [
    "The gardener waters the roses, doesn't he?",
    "你今天去哪里？我去北京，然后回家！",
    "我们用 Python 3写代码 ， 共有3.5%的“ＡＢＣ”……",
    "ﬁne ½ Ⅷ café cafe\u0301 👩\u200d🌾",
    "say <mask> </s> <unk> <pad> <s> x<mask> \\<mask> \\\\<s>",
    "mail@@ me @@ a@@b @ @@@ end@@",
    "▁ low▁line ▁x ▅ nul\0byte ##tag",
    "",
]
schemes = pytest.mark.parametrize("scheme", LEARNERS)


def learn(folder, scheme, texts=TEXTS, size=None, **settings):
    settings["subwords"] = scheme
    counts = Counter(word for text in texts * 3 for word in load_words(settings).split(text))
    learned = LEARNERS[scheme](Evidence(counts, settings.get("added_tokens", []), 1000, size))
    if learned.model_name:
        (folder / learned.model_name).write_bytes(learned.model)
        settings["model"] = learned.model_name
    return load_tokenizer(folder, settings), set(learned.tokens) - set(SPECIALS)


@schemes
@pytest.mark.parametrize("segment", [None, "jieba"])
def test_training_text_comes_back_exactly_from_ordinary_tokens(tmp_path, scheme, segment):
    tokenizer, tokens = learn(tmp_path, scheme, segment=segment)
    for text in TEXTS:
        pieces = tokenizer.encode(text)
        assert tokenizer.decode(pieces) == text
        assert set(pieces) <= tokens
    assert all(token.split() == [token] for token in tokens)


@schemes
def test_unseen_text_keeps_its_spelling_and_white_space_becomes_one_space(tmp_path, scheme):
    tokenizer, _ = learn(tmp_path, scheme, ["plain words only"])
    assert [tokenizer.decode(tokenizer.encode(text)) for text in TEXTS] == TEXTS
    assert tokenizer.encode(" plain\u2028\twords\r\xa0\x85\x1conly\u3000") == tokenizer.encode("plain words only")


@schemes
def test_decoding_tolerates_foreign_pieces(tmp_path, scheme):
    tokenizer, _ = learn(tmp_path, scheme)
    text = tokenizer.decode([*tokenizer.encode("the roses"), "<unk>", "zzz@@"])
    assert text.startswith("the roses")
    assert "<unk>" in text
    assert "zzz" in text


@pytest.mark.parametrize("scheme", ["sentencepiece", "subword-nmt", "wordpiece", "char"])
def test_new_words_of_known_letters_have_no_unknown_piece(tmp_path, scheme):
    tokenizer, tokens = learn(tmp_path, scheme, ["the gardener waters the roses"])
    assert set(tokenizer.encode("gard water rose dent gardeners shore g")) <= tokens


@schemes
@pytest.mark.parametrize("size", [8, 30, 200])
def test_the_vocabulary_size_is_an_upper_bound(tmp_path, scheme, size):
    _, tokens = learn(tmp_path, scheme, size=size)
    assert min(size, 20) - 1 <= len(SPECIALS) + len(tokens) <= size


@schemes
@pytest.mark.parametrize("text", ["a", "a b c", "长" * 3000])
def test_degenerate_text_can_be_learned(tmp_path, scheme, text):
    tokenizer, tokens = learn(tmp_path, scheme, [text])
    assert set(tokenizer.encode(text)) <= tokens


@schemes
@pytest.mark.parametrize("segment", [None, "jieba"])
def test_added_tokens_stay_whole(tmp_path, scheme, segment):
    added = ["<sep>", "sep", 'a,"b(', "去北"]
    tokenizer, tokens = learn(tmp_path, scheme, added_tokens=added, segment=segment)
    for token in added:
        assert [piece for piece in tokenizer.encode(token) if piece != "▁"] == [token]
        assert token in tokens
    assert tokenizer.decode(tokenizer.encode("the<sep>roses 我去北京")) == "the<sep>roses 我去北京"


def test_a_large_alphabet_gets_room_by_default(tmp_path):
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 2000)))
    tokenizer, tokens = learn(tmp_path, "sentencepiece", [text])
    assert set(tokenizer.encode(text[::-1])) <= tokens


def test_the_default_size_follows_the_amount_of_text():
    assert [default_vocab_size(size) for size in (100, 3_900_000, 10**10)] == [500, 8000, 32_000]


@schemes
def test_a_tokenizer_can_be_sent_to_another_process(tmp_path, scheme):
    tokenizer, _ = learn(tmp_path, scheme, segment="jieba")
    assert pickle.loads(pickle.dumps(tokenizer)).encode(TEXTS[2]) == tokenizer.encode(TEXTS[2])


def test_jieba_is_silent_and_ignores_the_temp_folder(tmp_path):
    (tmp_path / "jieba.cache").write_bytes(marshal.dumps(({"我": 0, "我们": 0, "我们明": 9}, 9)))
    code = "from mass.text.words import JiebaWords; print(*JiebaWords().split('我们明天去 北京'))"
    env = {**os.environ, "TMPDIR": str(tmp_path), "PYTHONUTF8": "1"}
    result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, encoding="utf-8")
    assert (result.stdout, result.stderr) == ("我们 明天 去 ␣ 北京\n", "")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subwords": "morphemes"}, "Upgrade"),
        ({"subwords": "char", "segment": "other"}, "Upgrade"),
        ({"subwords": "char", "reverse": True}, "Upgrade"),
        ({"subwords": "sentencepiece", "model": "broken"}, "not a sentencepiece model"),
        ({"subwords": "subword-nmt", "model": "broken"}, "not a subword-nmt codes file"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused(tmp_path, settings, message):
    (tmp_path / "broken").write_text("not a model\n")
    with pytest.raises(UserError, match=message):
        load_tokenizer(tmp_path, settings)
