import pickle

import numpy as np
import pytest

from mass.text.pipeline import BYTE_SYMBOLS
from mass.text.whole_words import WordFinder
from mass.vocab import SPECIALS, Vocab


def as_bytes(text):
    return " ".join(BYTE_SYMBOLS[byte] for byte in text.encode())


def words(marked, settings=None, **options):
    """`marked` has pieces, and a bar wherever a word should start. Gives the same, as found."""
    pieces = marked.replace("|", " ").split()
    vocab = Vocab.of({piece: 0 for piece in pieces if piece not in SPECIALS})
    finder = pickle.loads(pickle.dumps(WordFinder(vocab, settings, **options)))
    starts = finder(np.array([vocab.tokens.index(piece) for piece in pieces], np.uint16))
    return "".join(("|" if start else " ") + piece for piece, start in zip(pieces, starts, strict=True))


@pytest.mark.parametrize("is_known", [True, False], ids=["from settings", "from marks"])
@pytest.mark.parametrize(
    ("scheme", "marked"),
    [
        ("bert", "|rain ##bow|,|<unk>|fell|</s>|##s"),
        ("subword-nmt", "|<s>|rain@@ bow|caf@@ <unk>|fell@@|</s>"),
        ("sentencepiece", "|bow|▁rain bow ,|▁caf <unk> s|</s>|x"),
        ("published", "|<s>|Rain bow|Ġfe ll|Ċ|So"),
        ("char", "|▁ r a|▁ i n"),
        ("space", "|rain|bow|<unk>"),
        ("bert", "|我|喜 欢|<unk>|北 京|，|rain ##bow"),
        ("sentencepiece", "|▁ 我|喜欢|北 京|，|▁北|▁京|ok"),
        ("sentencepiece", "|▁我|喜 欢北 京"),  # a token lies across jieba's cut
        ("subword-nmt", "|我@@|喜@@ 欢@@|北京|ok"),
        ("space", "|我|喜 欢|北京"),
        ("published", f"|{as_bytes(' 我')}|{as_bytes('喜欢')}|{as_bytes('北京')}|{as_bytes(' café')}"),
    ],
)
def test_words(scheme, marked, is_known):
    assert words(marked, {"subwords": scheme} if is_known else None) == marked


def test_the_segmenter_can_be_replaced_and_must_keep_the_text():
    assert words("喜 欢 北 京", segmenter=list) == "|喜|欢|北|京"
    with pytest.raises(ValueError, match="must add up"):
        words("喜 欢 北 京", segmenter=max)


def test_no_tokens_have_no_words():
    assert WordFinder(Vocab.of({"a": 0}))(np.array([], np.int64)).tolist() == []
