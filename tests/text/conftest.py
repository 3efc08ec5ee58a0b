from collections import Counter

import pytest

from mass.text.bert import BertVocabulary
from mass.text.learn import LEARNERS, Evidence
from mass.text.tokenizer import load_words
from mass.vocab import BERT_SPECIALS, SPECIALS, Vocab

TEXT = "The rainbow fell, and the rain is falling. the bow's rainy. 我们喜欢北京，北京喜欢我们。 café x y ▁"


@pytest.fixture
def learned(tmp_path):
    """The settings and vocabulary of any scheme of ours, or of `bert`, with their files in tmp_path."""

    def learn(scheme, **settings):
        if scheme == "bert":
            letters = sorted(set(TEXT.lower()) - {" "})
            pieces = ["the", "rain", "##bow", *letters, *(f"##{letter}" for letter in letters)]
            bert = BertVocabulary(Vocab.of_bert([*BERT_SPECIALS, *pieces]), lowercase=True)
            bert.save(tmp_path)
            return bert.settings, bert.vocab
        settings["subwords"] = scheme
        counts = Counter(load_words(settings).split(TEXT) * 3)
        result = LEARNERS[scheme](Evidence(counts, settings.get("added_tokens", []), 1000, 100))
        if result.model_name:
            (tmp_path / result.model_name).write_bytes(result.model)
            settings["model"] = result.model_name
        return settings, Vocab.of({token: 0 for token in result.tokens if token not in SPECIALS})

    return learn
