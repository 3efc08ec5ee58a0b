"""The windows of a split's questions, and the answers that their logits give."""

from functools import partial
from itertools import pairwise

import numpy as np

from mass.evaluation.spans import ScoredWindow, best_answers
from mass.evaluation.squad import squad_scores
from mass.example import Ints
from mass.items.answer_text import strip_punctuation
from mass.items.plan import Items, Logits, Planned, Text, Verdict
from mass.items.settings import Settings
from mass.objectives.frame import count_pair_suffix, pair, pair_specials
from mass.objectives.windows import Window, answer_span, best_windows, cut_windows
from mass.spec import FrameSpec
from mass.store.corpus import Corpus
from mass.store.questions import Questions, open_questions
from mass.vocab import Vocab

_COVERED_ANSWERS = 0.99  # the quantile of the training answers' lengths that the default --answer-length reaches


def fit_window_settings(stored: Questions, sample_length: int) -> dict[str, int]:
    """Return BERT's window settings, adapted to the training questions `stored` and to `sample_length`.

    The lengths grow to cover the data. The stride is at most a third of a sample, so that windows always overlap:
    an answer that no window holds whole can be neither learned nor predicted.
    """
    _, first, last = stored.places.astype(np.int64).T
    answer_lengths = (last - first + 1)[first >= 0]
    answer_length = int(np.quantile(answer_lengths, _COVERED_ANSWERS, method="higher")) if len(answer_lengths) else 0
    return {
        "doc_stride": min(Settings.doc_stride, sample_length // 3),
        "question_length": max(Settings.question_length, int(stored.questions.sizes.max()) - 1),
        "answer_length": max(Settings.answer_length, answer_length),
    }


def plan_answer_spans(text: Text, settings: Settings) -> Planned:
    stored, specials = open_questions(text.folder, text.split), pair_specials(text.frame)
    room = settings.tokens_per_sample - specials
    longest = min(settings.question_length, room // 2)  # the context gets at least half of a short window
    lengths = stored.questions.sizes.astype(np.int64) - 1
    text.report(np.count_nonzero(lengths > longest), len(lengths), f"questions are cut to {longest} tokens")
    lengths = np.minimum(lengths, longest)

    contexts = stored.contexts.sizes[stored.places[:, 0]].astype(np.int64) - 1
    questions, starts, sizes = cut_windows(contexts, room - lengths, settings.doc_stride)
    context, first, last = stored.places[questions].astype(np.int64).T
    has_answer = (starts <= first) & (last < starts + sizes)
    answers = np.where(has_answer, (first - starts, last - starts), -1)
    rows = np.stack((questions, lengths[questions], context, starts, sizes, *answers), axis=1)
    totals = lengths[questions] + sizes + specials

    judge = None
    if text.training:
        rows, totals = rows[has_answer], totals[has_answer]
        why = f"no window of --tokens-per-sample {settings.tokens_per_sample} holds the whole answer"
        if not len(rows):
            text.refuse(f"{why} to any question.")
        text.report(len(lengths) - len(np.unique(rows[:, 0])), len(lengths), f"questions are dropped, as {why}")
    else:
        judge = partial(_judge, stored, questions, starts, sizes, settings, count_pair_suffix(text.frame))
    read = partial(_read_window, stored.questions, stored.contexts, text.vocab, text.frame)
    return Planned(Items(read, list(rows.T), totals, totals), answer_span, is_random=False, judge=judge)


def _read_window(questions: Corpus, contexts: Corpus, vocab: Vocab, frame: FrameSpec, *row: int) -> Window:
    question, length, context, start, size, first, last = row
    tokens, second_text = pair(questions[question][:length], contexts[context][start : start + size], vocab, frame)
    return Window(tokens, second_text, None if first < 0 else (first, last))


def _judge(
    stored: Questions,
    questions: Ints,
    starts: Ints,
    sizes: Ints,
    settings: Settings,
    suffix_length: int,
    logits: Logits,
) -> Verdict:
    """`questions`, `starts` and `sizes` describe each window. `suffix_length` special tokens follow its text."""
    raw, predictions = stored.raw, []
    edges = np.searchsorted(questions, np.arange(len(raw.ids) + 1)).tolist()
    for context, (low, high) in zip(stored.places[:, 0].tolist(), pairwise(edges), strict=True):
        best, windows = best_windows(starts[low:high], sizes[low:high]) + low, []
        for window in range(low, high):
            start, size = starts[window], sizes[window]
            end = len(logits[window]) - suffix_length
            windows.append(ScoredWindow(start, logits[window][end - size : end], best[start : start + size] == window))
        passage, offsets = raw.contexts[context], stored.offsets_of(context)
        answers = best_answers(passage, offsets, windows, settings.n_best, settings.answer_length)
        predictions.append(strip_punctuation(answers, passage, offsets[:, 0].tolist()))
    if not any(raw.answers):
        return Verdict({}, predictions)
    texts = [answers[0].text for answers in predictions]
    return Verdict(squad_scores(texts, raw.answers), predictions)
