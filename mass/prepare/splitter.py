"""The automatic validation split of every kind of data: seeded, stratified, and with duplicates on one side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mass.errors import UserError
from mass.prepare.duplicates import Keys, combine_keys, count_distinct, find_groups

SEED = 1

_VALIDATION_RATIO, _MAX_VALIDATION_COUNT = 0.05, 1000
_MAX_RECORDS_PER_TEXT = 5  # on average; a column with fewer distinct texts is a category, such as yes/no
_MIN_GROUPS_OF_FREQUENT_CLASS = 5
_SCORE_BIN_COUNT = 10

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Strata:
    """Record `record_indices[i]` belongs to stratum `ids[i]`. A record may belong to several."""

    record_indices: Indices
    ids: NDArray[np.integer]
    are_classes: bool = False  # each must then remain in training, and occur in validation if it can

    @classmethod
    def from_ids(cls, ids: NDArray[np.integer], *, are_classes: bool = False) -> "Strata":
        return cls(np.arange(len(ids)), ids, are_classes)

    @classmethod
    def from_scores(cls, scores: NDArray[np.float64]) -> "Strata":
        """One stratum for each quantile."""
        bin_count = min(_SCORE_BIN_COUNT, get_validation_count(len(scores)))
        return cls.from_ids(np.quantile(scores, np.arange(1, bin_count) / bin_count).searchsorted(scores))


def get_validation_count(record_count: int) -> int:
    return min(_MAX_VALIDATION_COUNT, max(1, round(_VALIDATION_RATIO * record_count)))


def require_two_records(record_count: int, name: str) -> None:
    if record_count < 2:
        raise UserError(f"{name}: one usable line is too few to set some aside for validation. Add more text.")


def select_validation(
    columns: Sequence[Keys], name: str, strata: Strata | None = None, avoided: NDArray[np.bool_] | None = None
) -> NDArray[np.bool_]:
    """Return the mask of the validation records, given the keys of each text column.

    Records in the mask `avoided` are selected only if there are no others. Errors call the data `name`.
    """
    record_count = len(columns[0])
    require_two_records(record_count, name)
    count = get_validation_count(record_count)
    for groups in _list_groupings(columns):
        sizes = np.bincount(groups)
        order = _order_groups(groups, sizes, count, avoided)
        if strata is None:
            selected = order[: min(sizes[order].cumsum().searchsorted(count) + 1, len(order) - 1)]
        else:
            selected = _select_stratified(groups, sizes, order, strata, count / record_count)
        if len(selected):
            is_selected = np.zeros(len(sizes), bool)
            is_selected[selected] = True
            return is_selected[groups]
    raise UserError(f"{name}: no label occurs twice, so no record can be set aside. Add more, or --valid.")


def _list_groupings(columns: Sequence[Keys]) -> Iterator[Indices]:
    """Yield each record's group under ever weaker rules: any shared text, the same first text, all texts, none.

    A rule is skipped if it puts most records into groups that are too large for a validation split.
    """
    record_count, whole = len(columns[0]), combine_keys(columns)
    if len(columns) > 1:
        min_text_count = count_distinct(whole) / _MAX_RECORDS_PER_TEXT
        others = [column for column in columns[1:] if count_distinct(column) >= min_text_count]
        max_size = min(record_count / 3, _MAX_VALIDATION_COUNT)
        for linked in [[columns[0], *others]] * bool(others) + [columns[:1]]:
            sizes = np.bincount(groups := find_groups(linked))
            if 2 * sizes.sum(where=sizes <= max_size) >= record_count:
                yield groups
    yield find_groups([whole])
    yield np.arange(record_count)


def _order_groups(groups: Indices, sizes: Indices, count: int, avoided: NDArray[np.bool_] | None) -> Indices:
    """Return the groups in random order, without the `avoided`, and last those that would dominate `count` records."""
    order = np.random.default_rng(SEED).permutation(len(sizes))
    is_late = sizes > max(count // 10, 2 * np.median(sizes))
    order = np.concatenate([order[~is_late[order]], order[is_late[order]]])
    if avoided is None or avoided.all() or not avoided.any():
        return order
    is_avoided = np.bincount(groups[avoided], minlength=len(sizes)) > 0
    return np.append(order[~is_avoided[order]], is_avoided.argmax())  # the last group is never selected


def _select_stratified(groups: Indices, sizes: Indices, order: Indices, strata: Strata, ratio: float) -> Indices:
    """Fill the quota of each stratum from the groups in `order`, the rarest stratum first.

    This is iterative stratification (Sechidis et al. 2011) for two subsets, with groups in place of records.
    """
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    record_counts = np.bincount(strata.ids)
    stratum_count = len(record_counts)
    # One entry for each stratum in each group, sorted by the group's rank.
    codes, weights = np.unique(ranks[groups[strata.record_indices]] * stratum_count + strata.ids, return_counts=True)
    entry_ranks, entry_strata = np.divmod(codes, stratum_count)
    group_starts = entry_ranks.searchsorted(np.arange(len(order) + 1))
    group_counts = np.bincount(entry_strata, minlength=stratum_count)
    candidates = np.split(entry_ranks[np.argsort(entry_strata, kind="stable")], group_counts.cumsum()[:-1])

    by_rarity = np.argsort(record_counts, kind="stable")
    quotas = np.diff(np.round(record_counts[by_rarity].cumsum() * ratio), prepend=0)
    # Thousands of classes with two records each must not move half of the data into validation.
    rare_class_limit = max(len(groups) // 5, min(len(groups) // 2, 100))
    selected: set[int] = set()
    selected_counts, selected_total = np.zeros_like(record_counts), 0
    for stratum, quota in zip(by_rarity.tolist(), quotas.tolist(), strict=True):
        is_frequent = group_counts[stratum] >= _MIN_GROUPS_OF_FREQUENT_CLASS
        min_count = max(quota, strata.are_classes and (is_frequent or selected_total < rare_class_limit))
        for rank in map(int, candidates[stratum]):
            if selected_counts[stratum] >= min_count or len(selected) == len(order) - 1:
                break
            entries = slice(group_starts[rank], group_starts[rank + 1])
            members, new_counts = entry_strata[entries], selected_counts[entry_strata[entries]] + weights[entries]
            if rank not in selected and not (strata.are_classes and (new_counts == record_counts[members]).any()):
                selected.add(rank)
                selected_counts[members] = new_counts
                selected_total += sizes[order[rank]]
    return order[sorted(selected)]
