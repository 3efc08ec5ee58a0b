"""From a stored corpus to examples, for every row of the table."""

import logging
import pickle
from dataclasses import fields, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mass.batch import pack
from mass.errors import UserError
from mass.items.settings import Settings
from mass.items.table import OBJECTIVES, Text
from mass.spec import ONE_LANGUAGE, FrameSpec
from mass.store import compact
from mass.store.corpus import Corpus, CorpusWriter
from mass.vocab import Vocab

VOCAB = Vocab.of(dict.fromkeys([*"abcdefgh", *(f"w{number}" for number in range(30_000))], 1)).with_sentinels()
PRESET = FrameSpec(source_start=True, decoder_start="bos")
FRAMES = {
    "preset": PRESET,
    "gpt2": FrameSpec(),
    "t5": FrameSpec(decoder_start="bos"),
    "bart": FrameSpec(source_start=True, pair_separators=2, target_start=True),
}
# The other fine-tuning tasks are tested on real folders, in tests/fine_tuning.
TASKS = [task for task, row in OBJECTIVES.items() if not row.is_supervised or row.corpus == "labelled"]
VARIANTS = [
    *((task, {}) for task in TASKS),
    *((task, {"full_sentences": True}) for task in ("mlm", "span_mlm", "lm", "t5")),
    *((task, {"mask_units": "word-spans"}) for task in ("bert", "albert", "mlm", "cls_mlm", "t5", "bart")),
    *(
        (task, {"span_mean": mean, "mask_share": share})
        for task in ("t5", "bart")
        for mean, share in ((3, 0.3), (1, 1))
    ),
    *(("gsg", {"gap_choice": choice}) for choice in ("lead", "random", "seq-uniq")),
    ("span_mlm", {"boundary_loss": True}),
]


def lines(text):
    """`|` ends a line."""
    return Corpus.of(VOCAB.encode(line.split()) for line in text.split("|"))


def numbered(documents):
    """From each document's sentence lengths. No word occurs twice, so a word tells where it came from."""
    words = iter(VOCAB.ordinary.tolist())
    return Corpus.of([*(next(words) for _ in range(size)), VOCAB.eos] for sizes in documents for size in (*sizes, 0))


def plan(task, corpus, second=None, kind=None, frame=PRESET, vocab=VOCAB, seed=1, **changes):
    objective = OBJECTIVES[task]
    folder = SimpleNamespace(
        path=Path("data"),
        kind=kind or objective.corpus,
        manifest=SimpleNamespace(tokenizers={}),
        monolingual=lambda *_: corpus,
        parallel=lambda *_: (corpus, second),
        labels=lambda: ("x", "y", "z"),
        texts=lambda _: (corpus, second),
        labelled=lambda *_: SimpleNamespace(first=corpus, second=second, labels=np.arange(len(corpus)) % 3),
    )
    text = Text(folder, "train", ONE_LANGUAGE, vocab, vocab, frame, seed, ())
    return objective.plan(text, Settings(**{**objective.defaults, **changes}))


def examples(planned, seed=0):
    options = {"rng": np.random.default_rng(seed)} if planned.is_random else {}
    return [planned.make(item, **options) for item in items(planned)]


def items(planned):
    return [planned.items[index] for index in range(len(planned.items))]


def spelled(tokens):
    return " ".join(VOCAB.tokens[token] for token in tokens)


def texts(item):
    return item.tokens[1 : item.second_text - 1], item.tokens[item.second_text : -1]


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize(("task", "changes"), VARIANTS, ids=str)
def test_every_example_is_within_its_bounds_and_predicts_something(task, changes, frame):
    rng, objective = np.random.default_rng(0), OBJECTIVES[task]
    corpus = numbered(rng.choice([1, 1, 2, 3, 5, 9, 30], count) for count in rng.integers(0, 9, 16))
    second = Corpus.of(corpus[index] for index in rng.permutation(len(corpus)))
    kind = "docs" if objective.corpus == "lines" else None
    for length, target_length in ((6, 6), (21, 9), (64, 64)):
        limits = {"tokens_per_sample": length, "target_length": target_length}
        planned = plan(task, corpus, second, kind, frame, **limits, **changes)
        made, sources, targets = examples(planned), planned.items.source_sizes, planned.items.target_sizes
        assert sources.max() <= length
        assert targets.max() <= (target_length if "target_length" in objective.options else length)
        for example, source_size, target_size in zip(made, sources, targets, strict=True):
            assert tuple(example.targets) == objective.heads(Settings(**changes))
            assert (example.decoder_tokens is not None) == (objective.network == "seq2seq")
            read = example.tokens if example.decoder_tokens is None else example.decoder_tokens
            assert 0 < len(example.tokens) <= source_size
            assert len(read) <= target_size
            assert VOCAB.pad not in example.tokens
            assert frame.source_start or VOCAB.bos not in example.tokens
            for head, target in example.targets.items():
                if head in ("sp", "cls", "pooled_word"):
                    assert len(target.values) == 1
                    continue
                assert 0 < len(target.values) == len(read if target.at is None else target.at)
                assert VOCAB.pad not in target.values
                assert head != "mlm" or VOCAB.control_ids.isdisjoint(target.values.tolist())
                assert target.spans is None or 0 <= target.spans.min() < target.spans.max() < len(read)
        assert pack(made, task, ONE_LANGUAGE).sentences == len(made)


@pytest.mark.parametrize("task", TASKS)
def test_a_loader_process_gets_the_same_examples_without_a_copy_of_the_text(task, tmp_path):
    small = Vocab.of(dict.fromkeys("abcdefgh", 1)).with_sentinels()
    with CorpusWriter(tmp_path / "train", len(small)) as writer:
        writer.write(Corpus.of(([[5, 6, 7, 8] * 30 + [2]] * 9 + [[2]]) * 40))
    corpus = Corpus.open(tmp_path / "train")
    planned = plan(task, corpus, corpus, vocab=small, tokens_per_sample=400, target_length=400)
    sent = pickle.dumps(planned)
    assert len(sent) < corpus.ids.nbytes / 2
    for ours, theirs in zip(examples(planned), examples(pickle.loads(sent)), strict=True):
        assert np.array_equal(ours.tokens, theirs.tokens)


@pytest.mark.parametrize("id_offset", [0, 1])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["<s> a b c d e", "<s> f </s>", "<s> g h </s>"]),
        ({"kind": "docs"}, ["<s> a b c d e", "<s> f g h </s>"]),
        ({"full_sentences": True}, ["<s> a b c d e", "</s> <s> f </s> <s> g", "h </s>"]),
        ({"frame": FrameSpec()}, ["a b c d e </s>", "f </s>", "g h </s>"]),
    ],
)
def test_documents_are_wrapped_and_cut_without_blank_or_empty_pieces(changes, expected, id_offset):
    corpus = lines("|a b c d e|||f|g h")
    corpus = replace(corpus, ids=corpus.ids + id_offset, id_offset=id_offset)
    assert [spelled(piece) for piece in items(plan("mlm", corpus, tokens_per_sample=6, **changes))] == expected


def test_a_language_model_predicts_each_token_once():
    made = examples(plan("lm", lines("a b||a b c d e f g|a b c d e"), tokens_per_sample=6))
    assert [(spelled(example.tokens), spelled(example.targets["lm"].values)) for example in made] == [
        ("<s> a b", "a b </s>"),
        ("<s> a b c d e", "a b c d e f"),
        ("f g", "g </s>"),
        ("<s> a b c d e", "a b c d e </s>"),
    ]


def test_a_two_way_model_predicts_both_neighbours():
    made = examples(plan("bilm", lines("a b c|a b c d e f g"), tokens_per_sample=6))
    assert [[spelled(e.tokens), *(spelled(target.values) for target in e.targets.values())] for e in made] == [
        ["a b c", "b c </s>", "<s> a b"],
        ["a b c d e f", "b c d e f g", "<s> a b c d e"],
        ["g", "</s>", "f"],
    ]


def test_half_of_the_second_texts_follow_and_half_are_from_another_document():
    size, count = 60, 400  # tokens of a document, and documents
    planned = plan("bert", numbered([[2] * 30] * count), tokens_per_sample=23, short_seq_prob=0)
    used, labels = [], []
    for item in items(planned):
        first, second = (side - VOCAB.first_word for side in texts(item))
        for side in (first, second):
            assert side.tolist() == list(range(side[0], side[-1] + 1))
            assert side[0] // size == side[-1] // size
        assert first[0] // size != second[0] // size if item.label else second[0] == first[-1] + 1
        used.extend([*first, *([] if item.label else second)])
        if first[0] % size < size - 2:  # a last sentence by itself always gets a foreign text
            labels.append(item.label)
    assert used == list(range(size * count))  # displaced sentences are collected again
    assert np.mean(labels) == pytest.approx(0.5, abs=0.035)


def test_half_of_the_pairs_are_swapped_and_none_has_an_empty_text():
    made = items(plan("albert", numbered([[2, 2, 2], [3]] * 2000), short_seq_prob=0))
    assert len(made) == 2000
    for item in made:
        early, late = texts(item)[:: -1 if item.label else 1]
        assert np.diff([*early, *late]).tolist() == [1] * 5
    assert np.mean([item.label for item in made]) == pytest.approx(0.5, abs=0.035)
    assert np.mean([item.second_text == 4 for item in made]) == pytest.approx(0.5, abs=0.035)


def test_a_tenth_of_the_documents_aim_at_a_shorter_pair():
    made = items(plan("albert", numbered([[1] * 20] * 1400), tokens_per_sample=23))
    whole = sum(len(item.tokens) == 23 for item in made)
    assert 1 - whole / 1400 == pytest.approx(0.1 * 18 / 19, abs=0.025)


def test_a_long_text_is_cut_at_both_ends():
    made = items(plan("albert", numbered([[1, 24]] * 300), tokens_per_sample=8, short_seq_prob=0))
    fronts = [max(texts(item), key=len)[0] - min(texts(item), key=len)[0] - 1 for item in made]
    assert {len(item.tokens) for item in made} == {8}
    assert np.mean(fronts) == pytest.approx(10, abs=0.5)


def ragged(seed):
    rng = np.random.default_rng(seed)
    return [rng.choice([1, 1, 2, 3, 5, 9, 30], count).tolist() for count in rng.integers(0, 9, 30)]


@pytest.mark.parametrize("block", [3, 1 << 16])
@pytest.mark.parametrize("kind", ["lines", "docs"])
@pytest.mark.parametrize("frame", [PRESET, FrameSpec()], ids=["start token", "none"])
@pytest.mark.parametrize("joined", [False, True])
@pytest.mark.parametrize("task", ["mlm", "lm"])
def test_pieces_are_slices_of_the_plain_running_text(monkeypatch, task, joined, frame, kind, block):
    monkeypatch.setattr(compact, "BLOCK", block)
    corpus, documents = numbered(ragged(1)), [[]]
    for line in range(len(corpus)):
        documents[-1] += (words := corpus[line][:-1].tolist())
        if kind == "lines" or not words:
            documents.append([])
    runs = [[VOCAB.bos] * frame.source_start + words + [VOCAB.eos] for words in documents if words]
    runs = [[token for run in runs for token in run]] if joined else runs
    overlap = int(task == "lm")
    pieces = [run[start : start + 7 + overlap] for run in runs for start in range(0, len(run) - overlap, 7)]
    expected = [piece for piece in pieces if task == "lm" or set(piece) - {VOCAB.bos, VOCAB.eos}]

    older = replace(corpus, ids=corpus.ids + 1, id_offset=1)
    for stored in (corpus, older):
        planned = plan(task, stored, kind=kind, frame=frame, tokens_per_sample=7, full_sentences=joined)
        assert [piece.tolist() for piece in items(planned)] == expected


@pytest.mark.parametrize("task", ["gsg", "bart"])
def test_blocks_do_not_show_in_passages(monkeypatch, caplog, task):
    def passages():
        caplog.clear()
        planned = plan(task, numbered(ragged(2)), tokens_per_sample=20)
        return [(item.tokens.tolist(), item.lengths.tolist()) for item in items(planned)], list(caplog.messages)

    whole = passages()
    monkeypatch.setattr(compact, "BLOCK", 3)
    assert passages() == whole


@pytest.mark.parametrize("block", [1, 40])
def test_in_blocks_every_sentence_is_paired_and_foreign_texts_come_from_afar(monkeypatch, block):
    monkeypatch.setattr(compact, "BLOCK", block)
    own, distances = [], []
    for item in items(plan("bert", numbered([[2] * 5] * 41), tokens_per_sample=40, short_seq_prob=0)):
        first, second = (text - VOCAB.first_word for text in texts(item))
        assert len({*first // 10}) == len({*second // 10}) == 1  # a document has ten words
        assert (first[0] // 10 != second[0] // 10) == item.label
        own += [*first, *(() if item.label else second)]
        distances += [abs(first[0] // 10 - second[0] // 10)] * item.label
    assert sorted(own) == list(range(410))
    assert min(distances) > 1


def test_pairs_follow_from_the_seed():
    corpus = numbered([[2] * 9] * 9)
    first, same, other = (plan("bert", corpus, seed=seed).items.columns for seed in (1, 1, 2))
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


def test_bart_restores_the_order_of_whole_sentences_and_skips_long_ones(caplog):
    corpus = lines("a b|c d|a a a a a a a|e f|g||h")  # the last document has no blank line after it
    planned = plan("bart", corpus, tokens_per_sample=9, mask_keep_rand="0,1,0")
    assert "train: 1 of 6 sentences are dropped as longer than 6 tokens" in caplog.text
    assert [spelled(e.targets["lm"].values) for e in examples(planned)] == ["a b c d e f </s>", "g </s>", "h </s>"]
    sources = {spelled(examples(planned, seed)[0].tokens) for seed in range(60)}
    assert len(sources) == 6
    assert all(sentence in source for source in sources for sentence in ("a b", "c d", "e f"))


def test_gap_sentences_leave_out_lone_sentences(caplog):
    caplog.set_level(logging.INFO)
    made = examples(plan("gsg", lines("a b||c|d e"), gap_choice="lead"))
    assert [(spelled(e.tokens), spelled(e.targets["lm"].values)) for e in made] == [("<s> <mask> d e </s>", "c </s>")]
    assert "1 of 3 sentences are dropped" in caplog.text


def test_pairs_stay_aligned_and_what_is_dropped_or_cut_is_counted(caplog):
    source, target = lines("a|b|c|a b c d"), lines("d||f g h a|g")
    made = examples(plan("prefix_lm", source, target, tokens_per_sample=6))
    expected = ["<s> a </s> d </s>", "<s> c </s> f g h", "<s> c d </s> g </s>"]
    assert [spelled(example.tokens) for example in made] == expected
    for note in ("1 of 4 pairs are dropped for a blank", "2 of 3 rows are cut"):
        assert note in caplog.text


def test_a_single_labelled_text_ends_with_the_separator_too():
    made = examples(plan("cls", lines("a b||c"), lines("||d")))
    assert [(spelled(e.tokens), e.second_text, e.targets["cls"].values.tolist()) for e in made] == [
        ("<s> a b </s>", None, [0]),
        ("<s> c </s> d </s>", 3, [2]),
    ]


@pytest.mark.parametrize(
    ("task", "text", "changes", "message"),
    [
        ("bert", "a|b|c", {}, "it is one document.*blank line between documents"),
        ("bert", "a||b||c", {}, "no document has two sentences"),
        ("albert", "a||b||c", {}, "no document has two sentences.*one sentence on each line"),
        ("gsg", "a||b||c", {}, "no document has two sentences.*one sentence on each line"),
        ("bart", "a b c d", {"tokens_per_sample": 6}, "every sentence is longer than 3 tokens"),
        ("bart", "a|b", {"kind": "lines"}, "needs `docs`: one sentence on each line"),
        ("lm", "a|b", {"kind": "pairs"}, "mass prepare lines"),
        ("lm", "||", {}, "all its lines are blank"),
        ("mlm", "a|b", {"boundary_loss": True, "frame": FrameSpec()}, "no line has a token to hide"),
        ("mt", "|", {"second": lines("a|b")}, "no pair has text on both sides"),
        ("cls", "|", {}, "all its texts are blank"),
        ("t5", "a", {"vocab": Vocab.of({"a": 1})}, "needs the tokens <extra_id_0>"),
        *(
            (task, "a|b||c|d", {"vocab": replace(VOCAB, mask=VOCAB.unk)}, "mask token.*has none")
            for task in ("bert", "albert", "mlm", "gsg", "bart", "cls_mlm")
        ),
    ],
)
def test_data_that_cannot_serve_is_refused_with_what_is_needed(task, text, changes, message):
    with pytest.raises(UserError, match=message):
        plan(task, lines(text), **changes)


@pytest.mark.parametrize(
    "bad",
    [
        *({"tokens_per_sample": 5}, {"target_length": 0}, {"mask_share": 0}, {"mask_share": float("nan")}),
        *({"mask_keep_rand": "0.8,0.1"}, {"mask_units": "lines"}, {"mask_copies": -1}, {"span_geo_prob": 0}),
        *({"span_max_length": 0}, {"span_mean": 0.5}, {"short_seq_prob": 2}, {"gap_share": 1}, {"gap_choice": "x"}),
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_by_its_flag(bad):
    with pytest.raises(UserError, match="--" + next(iter(bad)).replace("_", "-")):
        Settings(**bad)


def test_a_setting_that_has_no_effect_says_so(caplog):
    plan("span_mlm", lines("a b"), mask_units="tokens")
    assert not caplog.text
    plan("mlm", lines("a b"), span_max_length=3)
    assert "--span-max-length has no effect with --mask-units tokens" in caplog.text
    plan("gsg", lines("a b|c d"), mask_copies=2)
    assert "--mask-copies has no effect" in caplog.text


def test_every_setting_is_obeyed_by_a_task_and_documented():
    docs = Path(__file__).parents[2] / "docs"
    manual = "".join((docs / name).read_text(encoding="utf-8") for name in ("objectives.md", "fine-tuning.md"))
    names = {option.name for option in fields(Settings)}
    assert {name for objective in OBJECTIVES.values() for name in objective.options} == names
    assert all(f"`--{name.replace('_', '-')}`" in manual for name in names)
    assert all(f"`{task}`" in manual and set(row.defaults) <= set(row.options) for task, row in OBJECTIVES.items())
