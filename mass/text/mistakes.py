"""Synthetic mistakes of the kinds that learners of English make, as training sources for grammar correction."""

import random
import re
from collections.abc import Callable

_CONFUSED = (
    "a an the",
    "in on at to for of with by from about",
    "is are be was",
    "was were",
    "has have",
    "do does",
    "this these",
    "that those",
    "which who that what",
    "much many",
    "their there they",
    "then than",
    "too to",
    "its it",
    "your you",
    "lose loose",
    "life live",
    "lives lifes",
    "people peoples person",
    "children childs childrens",
    "other others another",
    "effect affect",
    "whether weather",
    "where were",
    "think thing",
    "quite quiet",
)
_ALTERNATIVES: dict[str, list[str]] = {}
for _group in map(str.split, _CONFUSED):
    for _word in _group:
        _ALTERNATIVES.setdefault(_word, []).extend(other for other in _group if other != _word)

_ARTICLES = ("a", "an", "the")
_OMITTED = frozenset((*_ARTICLES, "to", "of", "in", "for", "is", "are", "it", "that", "be", "and"))
_ADDED = ("the", "the", "the", "a", "to", "of", "in", "is", "that")
_ENDINGS = (  # the first that fits
    ("ies", ("y", "ys")),
    ("ied", ("y", "yed")),
    ("ing", ("", "e", "ed")),
    ("ed", ("", "e", "ing")),
    ("ly", ("",)),
    ("ss", ("s",)),
    ("s", ("",)),
    ("", ("s", "s", "s", "ed", "ing")),
)
_SOUND_ALIKE = (
    *(("ie", "ei"), ("ea", "ee"), ("ea", "e"), ("ou", "o"), ("au", "ou"), ("ph", "f"), ("ch", "c"), ("th", "t")),
    *(("c", "s"), ("c", "k"), ("s", "z"), ("y", "i"), ("ti", "si"), ("ti", "ci"), ("ence", "ance"), ("wh", "w")),
    *(("ght", "gth"), ("l", "r"), ("m", "n"), ("b", "v"), ("t", "d")),
)
_VOWELS, _LETTERS = "aeiou", "abcdefghijklmnopqrstuvwxyz"
_WORD = re.compile(r"(?<![\w'’-])[A-Za-z]+(?![\w'’-])")
_ITEM = re.compile(rf"({_WORD.pattern}|(?<!\d),|,(?!\d))(\s?)")  # a word or a comma, and the space after it

_Change = Callable[[str, random.Random], str]


def with_mistakes(line: str, rate: float, seed: str) -> str:
    """About `rate` of the words and commas are changed: more in some lines, none in others. All else is kept.

    She has two big dogs, too.  ->  she have two big dog too.
    """
    rng = random.Random(seed)
    line_rate = rate * rng.uniform(0, 2)

    def change(match: re.Match[str]) -> str:
        item, space = match[1], match[2]
        changes, weights = _changes(item, is_first=not match.start())
        if rng.random() >= line_rate * sum(weights):
            return match[0]
        changed = rng.choices(changes, weights)[0](item, rng)
        follows_space = line[match.start() - 1 : match.start()].isspace() or not match.start()
        return changed + space if changed or not follows_space else ""

    return _ITEM.sub(change, line) or line


def _changes(item: str, is_first: bool) -> tuple[list[_Change], list[float]]:
    """What may happen to a word or comma, and how likely each is as a multiple of the rate."""
    if item == ",":
        return [_omit], [2.5]
    word = item.lower()
    is_common_word = item.islower() or is_first
    options: list[tuple[_Change, float]] = [
        (_misspell, (0.09 if is_common_word else 0.02) * max(len(word) - 2, 0.3) * (len(word) > 1)),
        (_confuse, 0.5 * (word in _ALTERNATIVES and is_common_word)),
        (_omit, (0.8 if word in _ARTICLES else 0.3) * (item in _OMITTED)),
        (_inflect, (0.6 if word.endswith("s") else 0.2) * (len(word) > 3 and is_common_word)),
        (_add_word, 0.1 * item.islower()),
        (_change_case, 1.5 if item == "I" else 0.7 if is_first else 0.03 if item.islower() else 0.4),
    ]
    return [change for change, _ in options], [weight for _, weight in options]


def _omit(word: str, rng: random.Random) -> str:
    return ""


def _confuse(word: str, rng: random.Random) -> str:
    other = rng.choice(_ALTERNATIVES[word.lower()])
    return other.capitalize() if word[0].isupper() else other


def _inflect(word: str, rng: random.Random) -> str:
    ending, others = next(entry for entry in _ENDINGS if word.endswith(entry[0]))
    stem, other = word.removesuffix(ending), rng.choice(others)
    return (stem.removesuffix("e") if other.startswith(("e", "i")) else stem) + other


def _add_word(word: str, rng: random.Random) -> str:
    return f"{rng.choice(_ADDED)} {word}"


def _change_case(word: str, rng: random.Random) -> str:
    return word.capitalize() if word.islower() else word.lower()


def _misspell(word: str, rng: random.Random) -> str:
    """The first letter is seldom wrong, so it is left alone."""
    at = rng.randrange(1, len(word))
    edits = [
        (at, at + 1, ""),
        (at, at + 2, word[at : at + 2][::-1]),
        (at, at + rng.randrange(2), rng.choice(_LETTERS)),
        (at, at, word[at] if word[at] not in _VOWELS else rng.choice(_VOWELS)),
    ]
    inner = range(1, len(word))
    doubled = [(i, i + 1, "") for i in inner if word[i] == word[i - 1]]
    vowels = [(i, i + 1, other) for i in inner if word[i] in _VOWELS for other in _VOWELS if other != word[i]]
    sounds = [
        (i, i + len(old), new)
        for pair in _SOUND_ALIKE
        for old, new in (pair, pair[::-1])
        if (i := word.find(old, 1)) > 0
    ]
    edits += [rng.choice(kind) for kind in (doubled, doubled, vowels, vowels, sounds) if kind]
    start, stop, text = rng.choice(edits)
    return word[:start] + text + word[stop:]
