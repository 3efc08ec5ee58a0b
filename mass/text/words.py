"""Text to words and back, the step before subwords. Each word can be split on its own."""

import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Protocol

from mass.text.subwords import any_of

KEPT_SPACE = "␣"

HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_CHINESE = f"[{HAN}\u3001-\u303f\uff01-\uff60]"  # with CJK and full-width punctuation
_BESIDE_CHINESE = re.compile(f"(?<={_CHINESE})|(?={_CHINESE})")
SPACE_BESIDE_CHINESE = re.compile(f"(?<={_CHINESE}) | (?={_CHINESE})")
_KEPT_RUN = re.compile(rf"(?<={_CHINESE})\s(?=\s*\S)|(?<=\S)\s(?=\s*{_CHINESE})")  # its first character
CONTROL_SPACE = re.compile("[\v\f\x1c-\x1f\x85]")
_WORD_WITH_SPACE = re.compile(r"(?=[\s\S])\s*\S*(?:[^\S ]\s*\S*)*")  # ends only where a space follows a non-space


class Words(Protocol):
    def split(self, text: str, /) -> list[str]: ...

    def join(self, spaced: str) -> str: ...


class SpacedWords:
    """Words are what spaces separate. Any run of white space counts as one space."""

    split = staticmethod(str.split)

    def join(self, spaced: str) -> str:
        return " ".join(spaced.split())


class BertWords(SpacedWords):
    """BERT deletes control characters, also those that Python takes for white space."""

    @staticmethod
    def split(text: str) -> list[str]:  # type: ignore[override]
        return CONTROL_SPACE.sub("", text).split()


class ExactWords:
    """For a scheme that reads white space: nothing is dropped, so the words add up to the text.

    "a  b c"  ->  "a", "  b", " c", or the whole line as one word for a scheme that may look across spaces.
    """

    def __init__(self, whole_lines: bool) -> None:
        self._whole_lines = whole_lines

    def split(self, text: str) -> list[str]:
        return [text] if self._whole_lines and text else _WORD_WITH_SPACE.findall(text)

    def join(self, spaced: str) -> str:
        return spaced


class JiebaWords:
    """Chinese words, found by jieba in a way that can be undone.

    我们用 Python 3写代码  ->  我们 用 ␣ Python 3 写 代码

    Text is cut only beside a Chinese character, and a space that the text had in such a place becomes a word.
    """

    def __init__(self, added_tokens: Sequence[str] = ()) -> None:
        self._added = re.compile(f"({any_of(added_tokens)})")

    def split(self, text: str) -> list[str]:
        words = []
        for chunk in SPACE_BESIDE_CHINESE.sub(f" {KEPT_SPACE} ", " ".join(text.split())).split():
            start = end = 0
            for segment in self._segments(chunk):
                end += len(segment)
                if end == len(chunk) or _BESIDE_CHINESE.match(chunk, end):
                    words.append(chunk[start:end])
                    start = end
        return words

    def join(self, spaced: str) -> str:
        return " ".join(SPACE_BESIDE_CHINESE.sub("", " ".join(spaced.split())).replace(KEPT_SPACE, " ").split())

    @staticmethod
    def with_kept_spaces(text: str) -> str:
        """As long as the text, and holding each word of `split` in its place."""
        return _KEPT_RUN.sub(KEPT_SPACE, text)

    def _segments(self, chunk: str) -> Iterator[str]:
        for index, part in enumerate(self._added.split(chunk)):  # odd parts are the added tokens
            yield from [part] if index % 2 else chinese_words(part)


def chinese_words(text: str) -> list[str]:
    """jieba's default mode. The words add up to the text."""
    return _jieba().lcut(text)


@cache
def _jieba() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its old escape sequences and its use of pkg_resources
        import jieba

    # jieba's own start-up logs to the terminal and loads whatever jieba.cache it finds in the shared temp folder.
    segmenter = jieba.Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter
