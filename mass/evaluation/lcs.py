"""Longest common subsequences, with a whole column of the usual table in one integer (Hyyrö 2004)."""

from collections.abc import Sequence


class Subsequences:
    """Compares one sequence of words with others. Bit i of every integer stands for word i of that sequence."""

    def __init__(self, words: Sequence[str]) -> None:
        self._everything = (1 << len(words)) - 1
        self._places: dict[str, int] = {}
        for index, word in enumerate(words):
            self._places[word] = self._places.get(word, 0) | 1 << index

    def length(self, other: Sequence[str]) -> int:
        return (self._everything ^ self._columns(other)[-1]).bit_count()

    def members(self, other: Sequence[str]) -> int:
        """The words of one longest common subsequence: of several, the one that ROUGE's backtracking finds."""
        members, allowed = 0, self._everything
        for word, column in zip(reversed(other), reversed(self._columns(other)), strict=False):
            matches = self._places.get(word, 0)
            # Backtracking climbs a column until it meets a match, or until climbing would shorten the subsequence.
            stops = (matches | ~column) & allowed
            if not stops:
                break
            stop = 1 << stops.bit_length() - 1
            members |= stop & matches
            allowed = stop - 1 if stop & matches else 2 * stop - 1
        return members

    def _columns(self, other: Sequence[str]) -> list[int]:
        """For each prefix of `other`, an integer whose zero bits mark the words at which the length grows."""
        column = everything = self._everything
        columns, places = [column], self._places.get
        for word in other:
            if matched := column & places(word, 0):
                column = (column + matched | column - matched) & everything
            columns.append(column)
        return columns
