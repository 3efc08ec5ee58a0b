"""Several objectives in one data set: which sentence of which step stands at each place of an epoch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mass.batch import Batch, pack
from mass.example import Example, Ints, seeded_rng
from mass.items.plan import Judge, Planned
from mass.objectives.runs import positions_of
from mass.spec import Route
from mass.store.compact import Narrow, blocks, joined_columns, places_of

Sizes = NDArray[np.integer]

_ABSENT = -1
_VALIDATION_EPOCH = 0  # training counts from 1
_QUADRATIC_LENGTH = 256  # beyond this length, attention weights take more memory than the other activations


@dataclass(frozen=True)
class Step:
    name: str
    route: Route
    corpora: tuple[Any, ...]  # a Corpus, the source's and the target's, or what an objective has planned
    objective: Callable[..., Example]  # takes an item of each, and `rng` if `is_random`
    is_random: bool = True
    weight: float = 1.0  # multiplies the loss
    ratio: float = 1.0  # sentences per batch, relative to the other steps
    sizes: tuple[Sizes, Sizes] | None = None  # of the source and the target, if not those of the corpora
    copies: int = 0  # static masking: each item has this many versions, which the epochs take in turn
    shuffled: bool = False  # training batches mix all lengths, because a length may give the answer away
    judge: Judge | None = None
    max_padded_tokens: int | None = None  # of one training micro-batch of a shuffled step

    @classmethod
    def planned(cls, name: str, route: Route, plan: Planned, copies: int = 0, shuffled: bool = False) -> "Step":
        sizes = plan.items.source_sizes, plan.items.target_sizes
        step = cls(name, route, (plan.items,), plan.make, plan.is_random, sizes=sizes)
        return replace(step, copies=copies, shuffled=shuffled, judge=plan.judge)

    @property
    def source_sizes(self) -> Sizes:
        """Bounds on the lengths after corruption, so that batches can be planned before it."""
        return self.sizes[0] if self.sizes else self.corpora[0].sizes

    @property
    def target_sizes(self) -> Sizes:
        return self.sizes[1] if self.sizes else self.corpora[-1].sizes

    def example(self, index: int, seed: int, epoch: int, key: int) -> Example:
        items = [corpus[index] for corpus in self.corpora]
        return self.objective(*items, **({"rng": seeded_rng(seed, self.name, epoch, key)} if self.is_random else {}))

    def fits(self, source_limit: int, target_limit: int) -> NDArray[np.bool_]:
        fits = (self.source_sizes <= source_limit) & (self.target_sizes <= target_limit)
        return np.broadcast_to(True, fits.shape) if fits.all() else fits  # which takes no memory

    def sort_by_length(self, indices: Narrow) -> None:
        """By source, then target length, like fairseq's translation task; ties keep their order."""
        if self.target_sizes is not self.source_sizes:
            _sort_by(self.target_sizes, indices)
        _sort_by(self.source_sizes, indices)


def _sort_by(sizes: Sizes, indices: Narrow) -> None:
    """A stable counting sort in place. `argsort` would need several arrays of eight bytes a sentence."""
    (keys,) = joined_columns([sizes[indices[block]]] for block in blocks(len(indices)))
    kinds, unsorted = int(keys.max()) + 1, indices.copy()
    totals = np.zeros(kinds, np.int64)
    for block in blocks(len(keys)):
        totals += np.bincount(keys[block], minlength=kinds)
    free = totals.cumsum() - totals  # for each size, where its next sentence goes
    for block in blocks(len(keys)):
        counts = np.bincount(keys[block], minlength=kinds)
        indices[positions_of(free, counts)] = unsorted[block][keys[block].argsort(kind="stable")]
        free += counts


def _group_by_length(examples: list[Example], max_padded_tokens: int | None) -> list[list[Example]]:
    """Split `examples` into groups of similar length, unless they all pad to at most `max_padded_tokens`.

    Attention pads a batch to its longest sequence, so one long text would multiply the cost of all the others.
    """
    if (
        max_padded_tokens is None
        or len(examples) * max(map(_get_padded_size, examples), default=0) <= max_padded_tokens
    ):
        return [examples]
    groups: list[list[Example]] = []
    for example in sorted(examples, key=_get_padded_size):
        if not groups or (len(groups[-1]) + 1) * _get_padded_size(example) > max_padded_tokens:
            groups.append([])
        groups[-1].append(example)
    return groups


def _get_padded_size(example: Example) -> int:
    """Count the padded tokens of `example`, weighting those of a long sequence by the memory of its attention."""
    lengths = [len(example.tokens), *(len(tokens) for tokens, _ in example.rivals)]
    return len(lengths) * max(lengths) * max(max(lengths), _QUADRATIC_LENGTH) // _QUADRATIC_LENGTH


def _split_evenly(examples: list[Example], part_tokens: int | None) -> list[list[Example]]:
    """Split `examples` in order into equal micro-batches of about `part_tokens` tokens at most."""
    tokens = sum(example.size for example in examples)
    parts = min(len(examples), math.ceil(tokens / part_tokens) if part_tokens else 1)
    return [examples[len(examples) * part // parts : len(examples) * (part + 1) // parts] for part in range(parts)]


@dataclass(frozen=True)
class _Lane:
    """One step's sentences in their order, spread evenly over a run of places."""

    indices: Narrow
    places: range

    def at(self, places: Ints) -> Ints:
        """Sentence `i` stands `i * span // count` places into the run."""
        count, span, offsets = len(self.indices), len(self.places), places - self.places.start
        slots = (-(-offsets * count // span)).clip(0, count - 1)
        return np.where(slots * span // count == offsets, self.indices[slots].astype(np.int64), _ABSENT)


@dataclass(frozen=True)
class Mix:
    """One epoch, in order of length unless a step is shuffled. Any run of consecutive places makes a batch."""

    steps: Sequence[Step]
    lanes: Sequence[_Lane]
    seed: int
    epoch: int

    @classmethod
    def for_training(cls, steps: Sequence[Step], usable: Sequence[NDArray[np.bool_]], seed: int, epoch: int) -> "Mix":
        """All steps side by side, short sentences beside short ones, until each has shown all its sentences.

        Steps that would finish early repeat their corpus, with new noise each time.
        """
        top_ratio = max(step.ratio for step in steps)
        shares = [step.ratio / top_ratio for step in steps]
        places = max(math.ceil(np.count_nonzero(flags) / share) for flags, share in zip(usable, shares, strict=True))
        lanes = []
        for step, flags, share in zip(steps, usable, shares, strict=True):
            rng, chosen = seeded_rng(seed, step.name, epoch, index=-1), places_of(flags)
            rng.shuffle(chosen)
            if (count := int(places * share)) > len(chosen):
                chosen = np.resize(chosen, count)
            rng.shuffle(chosen)
            if not step.shuffled:
                step.sort_by_length(chosen)
            lanes.append(_Lane(chosen, range(places)))
        return cls(steps, lanes, seed, epoch)

    @classmethod
    def for_validation(cls, steps: Sequence[Step], usable: Sequence[Ints], seed: int) -> "Mix":
        """One step after another, each sentence once, always with the same noise."""
        lanes, start = [], 0
        for step, indices in zip(steps, map(np.copy, usable), strict=True):
            step.sort_by_length(indices)
            lanes.append(_Lane(indices, range(start, start + len(indices))))
            start += len(indices)
        return cls(steps, lanes, seed, _VALIDATION_EPOCH)

    def __len__(self) -> int:
        return self.lanes[-1].places.stop

    def picks(self, places: Sequence[int] | Ints) -> Ints:
        """`[steps, places]`: an index into the step's corpus, or _ABSENT."""
        return np.stack([lane.at(np.asarray(places, np.int64)) for lane in self.lanes])

    def sizes(self, places: Ints) -> Ints:
        """The longest sequence at each place, so that a limit on padded tokens holds for each step's part."""
        sizes = np.zeros(len(places), dtype=np.int64)
        for step, row in zip(self.steps, self.picks(places), strict=True):
            longer_side = np.maximum(step.source_sizes[row], step.target_sizes[row])
            np.maximum(sizes, longer_side, out=sizes, where=row != _ABSENT)
        return sizes

    def sample(self, places: Sequence[int], part_tokens: int | None = None) -> tuple[list[Batch], dict[str, list[int]]]:
        """The batches at these places, and each step's indices into its corpus.

        A step that has sentences there gets one batch, or several of about `part_tokens` at most.
        """
        batches, sentences = [], {}
        for step, row in zip(self.steps, self.picks(places).tolist(), strict=True):
            chosen = [(place, index) for place, index in zip(places, row, strict=True) if index != _ABSENT]
            sentences[step.name] = [index for _, index in chosen]
            examples = [self._example(step, place, index) for place, index in chosen]
            max_padded_tokens = None if self.epoch == _VALIDATION_EPOCH else step.max_padded_tokens
            for group in _group_by_length(examples, max_padded_tokens):
                batches += [
                    pack(part, step.name, step.route, step.weight) for part in _split_evenly(group, part_tokens)
                ]
        return batches, sentences

    def batches(self, places: Sequence[int]) -> list[Batch]:
        return self.sample(places)[0]

    def _example(self, step: Step, place: int, index: int) -> Example:
        # A training sentence may stand at several places; a validation sentence must not depend on the other steps.
        if self.epoch == _VALIDATION_EPOCH:
            return step.example(index, self.seed, self.epoch, index)
        if step.copies:
            return step.example(index, self.seed, 1 + (self.epoch - 1) % step.copies, index)
        return step.example(index, self.seed, self.epoch, place)
