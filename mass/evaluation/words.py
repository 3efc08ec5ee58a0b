"""The one rule for word boundaries in all metrics: in a script without spaces between words, each letter is a word."""

import regex

# Korean has spaces, but they enclose a word with its particles.
_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}"
UNSPACED_LETTER = rf"[[{_SCRIPTS}]&&[\p{{L}}\p{{Nl}}]]"
COMBINING_MARK = r"[\p{M}\u200c\u200d]"  # with the joiners; each stays with the letter before it

_UNSPACED_WORD = regex.compile(f"{UNSPACED_LETTER}{COMBINING_MARK}*", regex.VERSION1)


def find_unspaced_words(text: str) -> list[str]:
    return [] if text.isascii() else _UNSPACED_WORD.findall(text)


def split_words(text: str) -> list[str]:
    """Split at whitespace and around each letter of an unspaced script: `in 北京.` gives in, 北, 京 and the period."""
    # Khmer, Thai and Burmese text may mark words with zero-width spaces.
    return (text if text.isascii() else _UNSPACED_WORD.sub(r" \g<0> ", text.replace("\u200b", " "))).split()
