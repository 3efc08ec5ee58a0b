import random
import unicodedata

import numpy as np
import pytest
from huggingface_hub.constants import HF_HUB_OFFLINE

from mass.text.codec import Codec
from mass.text.hub import locate
from mass.text.learn import LEARNERS
from mass.text.offsets import Locator
from mass.text.published import TOKENIZER_FILES, PublishedTokenizer
from mass.text.tokenizer import load_tokenizer, with_added_tokens

SPACES = "   \t\n\r\u3000\xa0\u202f\x85\x0c\x1c\u2028"
BITS = [
    *SPACES,
    *"，.▁␣#\\\0",
    "The",
    "rainbow",
    "cafe\u0301",
    "我们喜欢北京",
    "👩‍🌾",
    "@@",
    "##",
    "<b>",
    "<mask>",
    "[SEP]",
]
TEXTS = ["".join(random.Random(seed).choices(BITS, k=seed % 14)) for seed in range(150)]
PUBLIC = ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "google-t5/t5-small"]


def stretches(locator, text):
    """Checks what holds for every tokenizer, too."""
    ids, offsets = locator(text)
    assert ids.tolist() == Codec(locator.tokenizer, locator.vocab).encode(unicodedata.normalize("NFC", text))
    assert all(0 <= start <= end <= len(text) for start, end in offsets)
    found = [text[start:end] for start, end in offsets]
    assert found == [stretch.strip() for stretch in found]
    assert (np.diff(offsets[offsets[:, 0] < offsets[:, 1]], axis=0) >= 0).all()
    return found


@pytest.mark.parametrize("settings", [{}, {"segment": "jieba"}, {"later_tokens": ["<b>"]}, {"added_tokens": ["<b>"]}])
@pytest.mark.parametrize("scheme", LEARNERS)
def test_in_our_schemes_the_stretches_spell_the_text_and_each_its_token(learned, tmp_path, scheme, settings):
    settings, vocab = learned(scheme, **settings)
    tokenizer = load_tokenizer(tmp_path, settings)
    locator = Locator(tokenizer, vocab)
    for text in TEXTS:
        composed = unicodedata.normalize("NFC", text)
        found = stretches(locator, composed)
        assert [unicodedata.normalize("NFC", span) for span in stretches(locator, text)] == found
        assert all(span.count("\u200d") == span.count("👩") == span.count("🌾") for span in found)  # whole clusters

        simple = composed.replace("\u200d", "")  # each character is a cluster
        found = stretches(locator, simple)
        assert "".join(found) == "".join(simple.split())
        for stretch, piece in zip(found, tokenizer.encode(simple), strict=True):
            assert stretch == tokenizer.subwords.join([piece]).strip() or "␣" in piece


def test_an_uncased_bert_points_at_the_text_as_it_was_written(learned, tmp_path):
    settings, vocab = learned("bert")
    locator = Locator(load_tokenizer(tmp_path, with_added_tokens(settings, ["<b>"])), vocab.extended(["<b>"]))
    text = " The\tRain\x0cbow,\n\u202f北京 E\u0301<b>x Zq"
    assert stretches(locator, text) == ["The", "Rain", "bow", ",", "北", "京", "E\u0301", "<b>", "x", "Zq"]
    for text in TEXTS:
        stretches(locator, text)


@pytest.mark.skipif(HF_HUB_OFFLINE, reason="HF_HUB_OFFLINE is set")
@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_tokenizer_covers_each_word_with_its_own_tokens(name):
    published = PublishedTokenizer.read(locate(name, TOKENIZER_FILES))
    locator = Locator(published.tokenizer(), published.vocab)
    for text in TEXTS:
        stretches(locator, text)
    text = "Zoë's  cafe\u0301 </s>\topened\r\nin\xa01999. 北京 👩"
    offsets = locator(text).offsets
    for word in text.split():
        start, end = text.index(word), text.index(word) + len(word)
        inside = offsets[np.maximum(offsets[:, 0], start) < np.minimum(offsets[:, 1], end)]
        assert (inside.min(), inside.max()) == (start, end), word
