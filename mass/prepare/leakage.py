"""Counting the held-out records that also occur in training."""

from collections.abc import Sequence

import numpy as np

from mass.prepare.duplicates import combine_keys, count_distinct, find_members
from mass.prepare.source import Source


def count_leaks(held_out: Source, training: Sequence[Source]) -> tuple[int, dict[str, int]]:
    """Return how many whole records of `held_out` occur in `training`, and for each language of a pair, how many
    distinct sides of the other pairs do. A single text matches any training text of its language.
    """
    keys, langs = held_out.get_keys(), held_out.langs
    has_text = [column.sizes[held_out.chosen] > 0 for column in held_out.columns]
    sides = [side for source in training for side in source.sides()]

    def find_in(sources: Sequence[Source], own: Sequence[int]) -> np.ndarray:
        record_keys, is_seen = combine_keys([keys[index] for index in own]), np.zeros(len(keys[0]), bool)
        for source in sources:
            if source.langs == [langs[index] for index in own]:
                is_seen |= find_members(record_keys, combine_keys(source.get_keys()))
        return is_seen & np.logical_or.reduce([has_text[index] for index in own])

    is_leaked = find_in(training if len(langs) > 1 else sides, range(len(langs)))
    is_pair = len(set(langs)) > 1
    side_counts = {
        lang: count_distinct(keys[index][find_in(sides, [index]) & ~is_leaked])
        for index, lang in enumerate(langs if is_pair else ())
    }
    return int(is_leaked.sum()), side_counts
