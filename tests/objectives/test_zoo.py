"""The zoo's objectives on literal arrays: worked examples, and rates over many draws."""

from collections import Counter

import numpy as np
import pytest

from mass.objectives.classes import Classed, masked_classification
from mass.objectives.corrupt import Corruption, corrupt
from mass.objectives.frame import framed, pair, share_room, single
from mass.objectives.gap_sentences import GAP_CHOICES, Rouge, gap_sentences
from mass.objectives.infilling import collapsed_masks, poisson_masks
from mass.objectives.language_model import continuation
from mass.objectives.masked_lm import Masker, masked_lm
from mass.objectives.mass import Masking, predict_span
from mass.objectives.passage import Passage
from mass.objectives.runs import runs_of
from mass.objectives.select import MeanSpanSelector, Selection, SpanLengths, UnitSelector, budget, fill, text_ids
from mass.objectives.sentinels import SentinelSpans
from mass.objectives.translation import framed_translation, translation
from mass.spec import FrameSpec
from mass.text.whole_words import WordFinder
from mass.vocab import Vocab

VOCAB = Vocab.of(dict.fromkeys("abcdefghxyz.", 1)).with_sentinels()
WIDE = Vocab.of({f"w{number}": 1 for number in range(1000)}).with_sentinels()
PRESET = FrameSpec(source_start=True, decoder_start="bos")
BART = FrameSpec(source_start=True, pair_separators=2, target_start=True)
USUAL, ONLY_MASKS = Corruption(0.8, 0.1, 0.1), Corruption(1, 0, 0)
BLOCK = single(WIDE.ordinary[:126], WIDE, PRESET)  # all different


def ids(text, vocab=VOCAB):
    return np.array([vocab.tokens.index(token) for token in text.split()], np.int64)


def spelled(tokens):
    return " ".join(VOCAB.tokens[token] for token in tokens).replace("extra_id_", "")


def sides(example):
    return spelled(example.tokens), spelled(example.decoder_tokens), spelled(example.targets["lm"].values)


def choosing(*at):
    return lambda tokens, rng: Selection(np.array(at))


def passage(*sentences):
    return Passage(ids(" ".join(sentences)), np.array([len(sentence.split()) for sentence in sentences]))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_frames_of_an_encoder_keep_their_end_tokens_when_cut():
    assert spelled(single(ids("a b c d"), VOCAB, PRESET, 4)) == "<s> a b </s>"
    assert spelled(single(ids("a b"), VOCAB, FrameSpec(), 9)) == "a b </s>"
    tokens, second_text = pair(ids("a b c d e"), ids("x y"), VOCAB, BART, 9)
    assert (spelled(tokens), second_text) == ("<s> a b c </s> </s> x y </s>", 6)


def test_the_longer_text_is_cut_first_and_the_second_on_a_tie():
    for first, second, room in np.ndindex(9, 9, 9):
        left = [first, second]
        while sum(left) > room:
            left[left[1] >= left[0]] -= 1
        assert list(share_room(np.array(first), np.array(second), room)) == left


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (FrameSpec(), ("a b </s>", "</s> x y", "x y </s>")),
        (PRESET, ("<s> a b </s>", "<s> x y", "x y </s>")),
        (BART, ("<s> a b </s>", "</s> <s> x y", "<s> x y </s>")),
    ],
)
def test_translation_in_each_frame(frame, expected):
    plain = translation(ids("a b </s>"), ids("x y </s>"), VOCAB)
    assert sides(framed(plain, frame, VOCAB, VOCAB)) == expected
    assert sides(plain) == ("a b </s>", "</s> x y", "x y </s>")


def test_a_target_that_is_cut_does_not_teach_an_early_end():
    example = framed_translation((ids("a b c d"), ids("e f g h x")), VOCAB, VOCAB, PRESET, (4, 3))
    assert sides(example) == ("<s> a b </s>", "<s> e f", "e f g")


@pytest.mark.parametrize("frame", [PRESET, BART])
@pytest.mark.parametrize("span", [slice(0, 2), slice(1, 3), slice(3, 5), np.array([0, 3])])
def test_a_framed_mass_span_is_a_part_of_the_framed_translation(frame, span, rng):
    sentence = ids("a b c d </s>")
    whole = framed(translation(sentence, sentence, VOCAB), frame, VOCAB, VOCAB)
    part = framed(predict_span(sentence, span, VOCAB, rng, Masking(decoder=Corruption(0, 1, 0))), frame, VOCAB, VOCAB)
    assert part.decoder_tokens.tolist() == whole.decoder_tokens[part.decoder_positions].tolist()
    assert part.targets["lm"].values.tolist() == whole.targets["lm"].values[part.decoder_positions].tolist()
    assert [token for token in part.targets["lm"].values if token != VOCAB.bos] == sentence[span].tolist()


def test_the_budget_counts_special_tokens_and_rounds_to_even():
    assert [budget(size, 0.15) for size in (3, 10, 30, 128)] == [1, 2, 4, 19]


def test_each_unit_that_still_fits_is_taken():
    assert fill(np.array([2, 4, 1]), np.arange(3), 3).tolist() == [0, 2]
    assert fill(np.array([4, 3, 5]), np.arange(3), 2).tolist() == [1]


def test_masked_lm_predicts_only_the_chosen_tokens(rng):
    tokens = ids("<s> a b c d e f g h </s>")
    example = masked_lm(tokens, Masker(VOCAB, choosing(2, 7), ONLY_MASKS), rng)
    assert spelled(example.tokens) == "<s> a <mask> c d e f <mask> h </s>"
    assert (spelled(example.targets["mlm"].values), example.targets["mlm"].at.tolist()) == ("b g", [2, 7])
    assert spelled(tokens) == "<s> a b c d e f g h </s>"


@pytest.mark.parametrize("spans", [None, SpanLengths(0.3, 5)])
def test_rates_of_masking_and_no_special_token_is_chosen_or_drawn(spans, rng):
    tokens = BLOCK.copy()
    tokens[[40, 41, 90]] = WIDE.eos, WIDE.bos, WIDE.pad
    masker, outcomes, chosen = Masker(WIDE, UnitSelector(text_ids(WIDE), 0.15, spans=spans), USUAL), [], []
    for _ in range(1000):
        corrupted, hidden = masker(tokens, rng)
        assert len(hidden.at) in (18, 19)
        assert np.array_equal(np.delete(corrupted, hidden.at), np.delete(tokens, hidden.at))
        outcomes.append(corrupted[hidden.at])
        chosen.append(hidden.at)
    outcomes, chosen = np.concatenate(outcomes), np.concatenate(chosen)
    assert len(chosen) > 18_990
    assert set(chosen) == set(range(1, 127)) - {40, 41, 90}
    assert np.mean(outcomes == WIDE.mask) == pytest.approx(0.8, abs=0.015)
    assert np.mean(outcomes == tokens[chosen]) == pytest.approx(0.1, abs=0.015)
    assert set(outcomes) <= {WIDE.mask, *WIDE.ordinary}


def test_random_words_skip_special_ids_wherever_they_lie(rng):
    vocab = Vocab.of_bert(["[PAD]", "a", "[unused0]", "[UNK]", "[CLS]", "b", "[SEP]", "[MASK]", "c"]).with_sentinels()
    assert set(corrupt(np.ones(200, np.int64), vocab, rng, Corruption(0, 0, 1))) == {1, 5, 8}


@pytest.mark.parametrize(
    ("stop", "longest", "mean", "first_chances"),
    [(0.3, 5, 2.32, [0.361, 0.252, 0.177, 0.124, 0.087]), (0.2, 10, 3.80, [0.224, 0.179, 0.143, 0.115, 0.092])],
)
def test_span_lengths_are_geometric(stop, longest, mean, first_chances, rng):
    lengths = np.diff(SpanLengths(stop, longest).cuts(300_000, rng))
    assert (lengths.min(), lengths.max()) == (1, longest)
    assert lengths.mean() == pytest.approx(mean, abs=0.02)
    assert np.bincount(lengths)[1:6] / len(lengths) == pytest.approx(first_chances, abs=0.005)


def test_a_span_is_masked_kept_or_replaced_as_a_whole(rng):
    select, lengths = UnitSelector(text_ids(WIDE), 0.15, spans=SpanLengths(0.3, 5)), Counter()
    for _ in range(200):
        at, units = select(BLOCK, rng)
        is_mask = corrupt(BLOCK[at], WIDE, rng, USUAL, units) == WIDE.mask
        for unit in set(units):
            assert len(set(is_mask[units == unit])) == 1
            assert np.all(np.diff(at[units == unit]) == 1)
        lengths.update(np.bincount(units).tolist())
    assert [length for length, _ in lengths.most_common()] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("spans", [None, SpanLengths(0.5, 2)])
@pytest.mark.parametrize("pieces", ["sun rain ##bow", "sun rain@@ bow", "▁sun ▁rain bow"])
def test_both_pieces_of_a_word_are_chosen_or_neither(pieces, spans, rng):
    vocab = Vocab.of(dict.fromkeys(pieces.split(), 1))
    tokens = ids(f"<s> {pieces} {pieces} {pieces} </s>", vocab)
    select = UnitSelector(text_ids(vocab), 0.4, WordFinder(vocab, None), spans)
    counts = np.array([np.bincount(select(tokens, rng).at, minlength=len(tokens)) for _ in range(100)])
    assert np.array_equal(counts[:, 2:-1:3], counts[:, 3:-1:3])
    assert counts[:, 1:-1].any(axis=0).all()
    assert not np.array_equal(counts[:, 1], counts[:, 2])


def test_the_unknown_token_stays_in_place_and_can_be_predicted(rng):
    tokens = ids("<s> <unk> </s>")
    select = UnitSelector(text_ids(VOCAB), 0.15, WordFinder(VOCAB, None))
    example = masked_lm(tokens, Masker(VOCAB, select, ONLY_MASKS), rng)
    assert (spelled(example.tokens), spelled(example.targets["mlm"].values)) == ("<s> <mask> </s>", "<unk>")


def test_the_boundary_head_reads_the_neighbours_of_each_run(rng):
    masker = Masker(VOCAB, choosing(2, 3, 5), ONLY_MASKS)
    boundary = masked_lm(ids("<s> a b c d e </s>"), masker, rng, boundary=True).targets["boundary"]
    assert (spelled(boundary.values), boundary.spans.tolist()) == ("b c e", [[1, 4], [1, 4], [4, 6]])


def test_a_class_weighs_as_much_as_the_masked_tokens(rng):
    item = Classed(ids("<s> a b </s> c </s>"), 4, 1)
    example = masked_classification(item, Masker(VOCAB, choosing(1, 4), USUAL), "sp", rng)
    assert list(example.targets) == ["mlm", "sp"]
    assert (example.targets["sp"].values.tolist(), example.targets["sp"].weight, example.second_text) == ([1], 2, 4)


def test_the_prefix_lm_predicts_the_whole_second_text_and_nothing_else():
    example = continuation((ids("a b"), ids("x y")), VOCAB, PRESET, 256)
    assert (spelled(example.tokens), example.second_text) == ("<s> a b </s> x y </s>", 4)
    assert (spelled(example.targets["lm"].values), example.targets["lm"].at.tolist()) == ("x y </s>", [3, 4, 5])


def test_sentinels_stand_for_runs(rng):
    example = SentinelSpans(VOCAB, PRESET, choosing(2, 3, 5), 128)(ids("<s> a b c d e f </s>"), rng)
    assert sides(example) == ("<s> a <0> d <1> f </s>", "<s> <0> b c <1> e <2>", "<0> b c <1> e <2> </s>")


@pytest.mark.parametrize("limit", [6, 20, 1000])
def test_source_and_target_restore_the_piece_within_the_limits(limit, rng):
    piece = WIDE.ordinary[:900]  # long enough to run out of sentinels
    make = SentinelSpans(WIDE, PRESET, UnitSelector(text_ids(WIDE), 0.4, spans=SpanLengths(0.5, 5)), limit)
    for _ in range(10):
        example = make(piece, rng)
        target = example.targets["lm"].values
        marks = np.flatnonzero(np.isin(target, WIDE.sentinels))
        assert len(target) <= limit
        assert target[marks].tolist() == list(WIDE.sentinels[: len(marks)])
        assert len(marks) == 100 if limit == 1000 else len(marks) >= 2
        spans = {part[0]: part[1:] for part in np.split(target, marks[1:])}
        assert np.array_equal(np.concatenate([spans.get(token, [token]) for token in example.tokens]), piece)


def test_the_t5_paper_hides_15_percent_in_spans_of_mean_3(rng):
    select = MeanSpanSelector(text_ids(WIDE), 0.15, 3)
    draws = [select(single(WIDE.ordinary[:198], WIDE, PRESET), rng).at for _ in range(200)]
    assert {(len(at), len(runs_of(at)[0])) for at in draws} == {(30, 10)}
    assert set(np.concatenate(draws)) == set(range(1, 199))


def test_gap_sentences_are_scored_by_rouge():
    document = passage("a x", "a b c", "b c y z")
    assert Rouge(document, as_sets=False).scores([]) == pytest.approx([0.222, 0.667, 0.444], abs=1e-3)
    example = gap_sentences(document, VOCAB, PRESET, "ind-orig", 0.3, 256)
    assert sides(example) == ("<s> a x <mask> b c y z </s>", "<s> a b c", "a b c </s>")


@pytest.mark.parametrize("choice", GAP_CHOICES[:4])
def test_scored_gaps_are_those_of_a_plain_count(choice, rng):
    def score(chosen):
        inside, outside = ([w for i, s in enumerate(sentences) if (i in chosen) == side for w in s] for side in (1, 0))
        if choice.endswith("uniq"):
            inside, outside = set(inside), set(outside)
        return 2 * (Counter(inside) & Counter(outside)).total() / (len(inside) + len(outside))

    for _ in range(30):
        sentences = [rng.choice(WIDE.ordinary[:30], size).tolist() for size in rng.integers(1, 9, 10)]
        gaps = []
        for _ in range(3):
            so_far = gaps if choice.startswith("seq") else []
            gaps.append(max((i for i in range(10) if i not in gaps), key=lambda i: score([*so_far, i])))
        document = Passage(np.concatenate(sentences), np.array([len(sentence) for sentence in sentences]))
        target = gap_sentences(document, WIDE, PRESET, choice, 0.3, 256).targets["lm"].values
        assert target[:-1].tolist() == [word for i in sorted(gaps) for word in sentences[i]]


def test_lead_gaps_come_first_and_random_ones_reach_the_last_sentence(rng):
    document = passage(*"abcdefg")
    lead = gap_sentences(document, VOCAB, PRESET, "lead", 0.3, 256)
    assert sides(lead)[::2] == ("<s> <mask> <mask> c d e f g </s>", "a b </s>")
    draws = [gap_sentences(document, VOCAB, PRESET, "random", 0.3, 256, rng).targets["lm"].values for _ in range(700)]
    assert all(first < second for first, second, _ in draws)
    assert np.bincount(np.concatenate(draws))[document.tokens] == pytest.approx([200] * 7, abs=40)


def test_a_run_of_masks_collapses_to_one(rng):
    masker = Masker(VOCAB, choosing(2, 3, 6), ONLY_MASKS)
    assert spelled(collapsed_masks(ids("c d . a b ."), masker, PRESET, rng)) == "c <mask> a b <mask>"


def test_the_bart_paper_hides_30_percent_in_poisson_spans_and_inserts_masks(rng):
    text, lengths = WIDE.ordinary[100:], []
    for _ in range(50):
        source = poisson_masks(text, WIDE, 0.3, 3, rng)
        assert np.count_nonzero(source != WIDE.mask) == 630
        padded = np.concatenate([[text[0] - 1], source, [text[-1] + 1]])
        masks = np.flatnonzero(padded == WIDE.mask)
        lengths.extend(padded[masks + 1] - padded[masks - 1] - 1)
    assert np.mean(lengths) == pytest.approx(3, abs=0.1)
    assert np.bincount(lengths)[:3] / len(lengths) == pytest.approx([0.050, 0.149, 0.224], abs=0.015)
