"""The hypotheses of a batch, and the rules for their next token that beam search and sampling share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mass.example import Ints
from mass.search.ensemble import Floats, Prediction, Predictor, log_sum_exp
from mass.search.options import SearchOptions
from mass.vocab import Vocab


@dataclass(frozen=True)
class Hypothesis:
    tokens: Ints  # ending with the end token
    score: float  # log-probability / length ** length_penalty
    totals: Floats  # log-probability of each prefix
    hit_limit: bool = False  # the end token was forced

    @property
    def mean_log_prob(self) -> float:
        return float(self.totals[-1]) / len(self.totals)


class Hypotheses:
    """N unfinished hypotheses of equal length, grouped by sentence. A sentence may have any number, or none."""

    def __init__(self, predictor: Predictor, vocab: Vocab, limits: Ints, options: SearchOptions, copies: int) -> None:
        self.predictor, self.vocab, self.limits, self.options = predictor, vocab, limits, options
        self.sentences = self._parents = np.arange(len(limits)).repeat(copies)  # [N]
        self.tokens = np.full((len(self.sentences), 1), predictor.start)  # [N, 1 + length]
        self.totals = np.zeros((len(self.sentences), 1), np.float32)
        self.finished: list[list[Hypothesis]] = [[] for _ in limits]
        self.stop_tokens = list(predictor.ensemble.framing.frame.stop_tokens) or [vocab.eos]
        self._follows_transformers = options.convention == "transformers"
        # Transformers counts a forced start token in an output's length.
        self.length_offset = (
            len(predictor.contexts[0]) - 1 if self._follows_transformers and not predictor.is_prompted else 0
        )
        prompt_lengths = np.array([len(context) for context in predictor.contexts])
        self._min_lengths = np.minimum(
            np.maximum(options.min_length, options.min_total_length - prompt_lengths), limits
        )
        self._max_min_length = self._min_lengths.max()
        # [sentences, C]: what counts as already written. By fairseq's rules, nothing does.
        self._contexts = (
            _pad_left(predictor.contexts) if self._follows_transformers else np.empty((len(limits), 0), np.int64)
        )

    def __len__(self) -> int:
        return len(self.sentences)

    @property
    def length(self) -> int:
        return self.tokens.shape[1] - 1

    def is_stop(self, tokens: Ints) -> NDArray[np.bool_]:
        return tokens == self.stop_tokens[0] if len(self.stop_tokens) == 1 else np.isin(tokens, self.stop_tokens)

    def predict(self) -> Iterator[Prediction]:
        """The next token's logits are -inf where a rule forbids it. The others gain only with `renormalize`."""
        vocab, options = self.vocab, self.options
        at_limit = self.limits[self.sentences] <= self.length
        for rows, logits, normalizers in self.predictor.step(self._parents, self.tokens[:, -1]):
            ending = torch.from_numpy(np.flatnonzero(at_limit[rows])) if at_limit[rows].any() else None
            if ending is not None:
                forced = torch.from_numpy(normalizers[ending.numpy()]).to(logits.device)
                end_logits = forced if options.forced_end else logits[ending, self.stop_tokens[0]]
            if options.repetition_penalty != 1:
                self._penalize_repeats(rows, logits, normalizers)
            self._ban_tokens(rows, logits)
            if options.unknown_penalty and vocab.unk != vocab.eos:
                logits[:, vocab.unk] -= options.unknown_penalty
            if ending is not None:
                logits[ending] = -torch.inf
                logits[ending, self.stop_tokens[0]] = end_logits
            yield Prediction(rows, logits, log_sum_exp(logits) if options.renormalize else normalizers)

    def _get_history(self, rows: slice) -> Ints:
        """Return `[rows, C + length]`: the context and the output so far, padded on the left with -1."""
        output = self.tokens[rows, 1:]
        return np.concatenate((self._contexts[self.sentences[rows]], output), axis=1) if self._contexts.size else output

    def _ban_tokens(self, rows: slice, logits: Tensor) -> None:
        vocab, options = self.vocab, self.options
        # The end token stands in for roles that a vocabulary lacks.
        if not self._follows_transformers and vocab.pad != vocab.eos and vocab.pad not in self.stop_tokens:
            logits[:, vocab.pad] = -torch.inf
        if self.length < self._max_min_length:
            too_short = np.flatnonzero(self.length < self._min_lengths[self.sentences[rows]])
            logits[torch.from_numpy(too_short)[:, None], self.stop_tokens] = -torch.inf
        if options.banned_first_tokens and not self.length:
            logits[:, list(options.banned_first_tokens)] = -torch.inf
        if not (options.no_repeat_ngram or options.banned_sequences):
            return
        history = self._get_history(rows)
        if 0 < options.no_repeat_ngram <= history.shape[1]:
            repeating, tokens = repeats(history, options.no_repeat_ngram)
            logits[torch.from_numpy(repeating[tokens >= 0]), torch.from_numpy(tokens[tokens >= 0])] = -torch.inf
        for *prefix, token in options.banned_sequences:
            if len(prefix) <= history.shape[1]:
                matching = np.flatnonzero((history[:, history.shape[1] - len(prefix) :] == prefix).all(1))
                logits[torch.from_numpy(matching), token] = -torch.inf

    def _penalize_repeats(self, rows: slice, logits: Tensor, normalizers: Floats) -> None:
        """As in Transformers, a beam search penalizes log-probabilities, and the other searches penalize logits."""
        history, penalty = self._get_history(rows), self.options.repetition_penalty
        row_indices, columns = np.nonzero(history >= 0)
        cells = torch.from_numpy(row_indices), torch.from_numpy(history[row_indices, columns])
        is_beam_search = self.options.beam > 1 and not self.options.sample
        offsets = torch.from_numpy(normalizers[row_indices] * is_beam_search).to(logits.device)
        scores = logits[cells] - offsets
        logits[cells] = torch.where(scores < 0, scores * penalty, scores / penalty) + offsets

    def finish(self, parents: Ints, last_tokens: Ints, totals: Floats) -> Floats:
        """Record the hypotheses that end with `last_tokens`, and return their scores.

        The end token replaces a last token that is special, and follows one that is text.
        """
        scores = totals / np.float32((self.length + 1 + self.length_offset) ** self.options.length_penalty)
        outputs = list(_append(self.tokens[parents, 1:], self.vocab.eos))
        prefixes, sentences = _append(self.totals[parents, 1:], totals), self.sentences[parents]
        hit_limit = self.limits[sentences] <= self.length
        for index in np.flatnonzero(~hit_limit & (last_tokens != self.vocab.eos)).tolist():
            token = int(last_tokens[index])
            hit_limit[index] = token not in self.stop_tokens
            if hit_limit[index] or token not in self.vocab.control_ids:
                outputs[index] = np.insert(outputs[index], -1, token)
        columns = outputs, scores.tolist(), prefixes, hit_limit.tolist()
        for sentence, *fields in zip(sentences.tolist(), *columns, strict=True):
            self.finished[sentence].append(Hypothesis(*fields))
        return scores

    def extend(self, parents: Ints, tokens: Ints, totals: Floats) -> None:
        """Go on with these continuations only. `parents` must keep the sentences in order."""
        self._parents, self.sentences = parents, self.sentences[parents]
        self.tokens, self.totals = _append(self.tokens[parents], tokens), _append(self.totals[parents], totals)

    def best(self) -> list[list[Hypothesis]]:
        """A sentence with no possible output, as from weights that are NaN, gets an empty one that scores -inf."""
        nothing = Hypothesis(np.array([self.vocab.eos]), -np.inf, np.array([-np.inf], np.float32))
        return [sorted(found, key=lambda h: -h.score)[: self.options.nbest] or [nothing] for found in self.finished]


def repeats(tokens: Ints, size: int) -> tuple[Ints, Ints]:
    """The rows of `[N, length]`, and next tokens, that would repeat an n-gram of this size.

    [[7 8 9 7]], 2  ->  [0], [8]
    """
    ngrams = np.lib.stride_tricks.sliding_window_view(tokens, size, axis=1)
    rows, starts = (ngrams[:, :, :-1] == tokens[:, None, tokens.shape[1] - size + 1 :]).all(2).nonzero()
    return rows.copy(), ngrams[rows, starts, -1]


def _pad_left(sequences: Sequence[Ints]) -> Ints:
    width = max(map(len, sequences))
    return np.stack([np.pad(tokens, (width - len(tokens), 0), constant_values=-1) for tokens in sequences])


def _append(rows: np.ndarray, column: np.ndarray | int) -> np.ndarray:
    longer = np.empty((len(rows), rows.shape[1] + 1), rows.dtype)
    longer[:, :-1], longer[:, -1] = rows, column
    return longer
