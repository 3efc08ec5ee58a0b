"""English word forms, and numbers in both languages."""

import re

import lexicon
from lexicon import Text


def _before_vowel(word: str) -> str:
    """The stem that takes -ed, -er or -ing: swim -> swimm, dance -> danc."""
    return word + word[-1] if word in lexicon.DOUBLES_LAST_LETTER else word.removesuffix("e")


def _y_to_i(word: str) -> str:
    return re.sub(r"(?<=[^aeiou])y$", "i", word)


def s_form(word: str) -> str:
    """A noun's plural, or a verb's third person singular."""
    if word in lexicon.IRREGULAR_S_FORMS:
        return lexicon.IRREGULAR_S_FORMS[word]
    stem = _y_to_i(word)
    return stem + ("es" if stem != word or word.endswith(("s", "x", "ch", "sh")) else "s")


def past(verb: str) -> str:
    return lexicon.IRREGULAR_VERBS[verb][0] if verb in lexicon.IRREGULAR_VERBS else _y_to_i(_before_vowel(verb)) + "ed"


def participle(verb: str) -> str:
    return lexicon.IRREGULAR_VERBS[verb][1] if verb in lexicon.IRREGULAR_VERBS else past(verb)


def ing_form(verb: str) -> str:
    return _before_vowel(verb) + "ing"


def comparative(adjective: str) -> str:
    return f"more {adjective}" if adjective in lexicon.COMPARED_WITH_MORE else _y_to_i(_before_vowel(adjective)) + "er"


def with_article(phrase: str) -> str:
    return f"an {phrase}" if phrase.startswith((*"aeiou", "honest")) else f"a {phrase}"


def number(value: int) -> Text:
    """1 to 99, as said before a measure word."""
    if value == 2:
        return Text("two", "两")
    if value < 20:
        return lexicon.SMALL_NUMBERS[value - 1]
    tens = lexicon.TENS[value // 10 - 2]
    if value % 10 == 0:
        return tens
    ones = lexicon.SMALL_NUMBERS[value % 10 - 1]
    return Text(f"{tens.en}-{ones.en}", tens.zh + ones.zh)
