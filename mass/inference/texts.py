"""The input handling that every command and Python method shares: type checks, line cleanup and input warnings."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from mass.errors import UserError
from mass.text.codec import Codec, SpecialTokens

logger = logging.getLogger(__name__)

BYTE_ORDER_MARK = "\ufeff"

_BLOCK_SIZE = 2048  # inputs that are sorted by length and run together
_MAX_WARNING_COUNT = 5  # for each of the two levels of unknown tokens
_HIGH_UNKNOWN_RATIO = 0.25
_MAX_SHOWN_COUNT, _MAX_SHOWN_LENGTH = 8, 20  # of the unknown substrings in one warning


def split_into_blocks[Item](inputs: Iterable[Item]) -> Iterator[list[Item]]:
    """Read `inputs` lazily. Reject containers whose iteration yields something other than their texts."""
    if isinstance(inputs, str):
        raise UserError("Give a list of lines, not one string: [text].")
    type_name = type(inputs).__name__
    if isinstance(inputs, Mapping) or hasattr(type(inputs), "columns"):
        raise TypeError(
            f"Expected an iterable of texts, but found a {type_name}. Pass one column, such as table['text'], or for "
            "pairs zip(table['first'], table['second'])."
        )
    if isinstance(inputs, bytes | bytearray) or not isinstance(inputs, Iterable):
        raise TypeError(f"Expected an iterable of str, such as a list or an open text file, but found a {type_name}.")
    remaining = iter(inputs)
    return iter(lambda: list(islice(remaining, _BLOCK_SIZE)), [])


def clean_text(text: object, index: int) -> str:
    """Return the input at `index` without a byte order mark and one line ending, as the commands read a line."""
    if not isinstance(text, str):
        advice = ""
        if isinstance(text, bytes | bytearray):
            advice = " Decode it, or open the file in text mode."
        elif text is None or isinstance(text, float) or type(text).__name__ == "NAType":
            advice = " Replace missing values with '', for example with Series.fillna('')."
        raise TypeError(
            f"The input at index {index} must be a str, but found {type(text).__name__}: {text!r:.40}.{advice}"
        )
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise UserError(
                f"The input at index {index} contains the lone surrogate U+{ord(text[error.start]):04X}, which is not "
                "text. Decode its source with the right encoding."
            ) from None
    return text.removeprefix(BYTE_ORDER_MARK).removesuffix("\n").rstrip("\r")


def is_blank(text: str) -> bool:
    return not text or text.isspace()  # `strip` would copy a long line


def format_length(token_count: int, is_exact: bool) -> str:
    """`is_exact` is False if the text was shortened before it was tokenized."""
    return f"{'' if is_exact else 'at least '}{token_count:,} tokens"


def report_truncation(number: int, token_count: int, max_length: int, *, is_exact: bool) -> None:
    logger.warning(
        f"line {number:,} has {format_length(token_count, is_exact)}; cut to the model's limit of {max_length:,}"
    )


class UnknownTokenReporter:
    """Warns about the first few inputs with unknown tokens, and counts the others for a summary.

    Inputs that are largely unknown have their own quota, so that stray symbols in earlier lines cannot hide them.
    """

    def __init__(self, codec: Codec, special_tokens: SpecialTokens = False) -> None:
        self._codec, self._special_tokens = codec, special_tokens
        self._input_counts: Counter[bool] = Counter()  # by whether the input is largely unknown

    def report(self, location: str, text: str, ids: list[int]) -> int:
        """Return the number of unknown tokens in `ids`, which encode `text`. `location` names the input."""
        vocab = self._codec.vocab
        if not vocab.has_unk or not (unknown_count := ids.count(vocab.unk)):
            return 0
        is_largely_unknown = unknown_count >= _HIGH_UNKNOWN_RATIO * len(ids)
        if self._input_counts[is_largely_unknown] < _MAX_WARNING_COUNT:
            if not (unknown_texts := self._codec.find_unknown_texts(text, self._special_tokens)):
                return unknown_count  # the text spells the unknown token on purpose
            shown = ", ".join(repr(unknown[:_MAX_SHOWN_LENGTH]) for unknown in unknown_texts[:_MAX_SHOWN_COUNT])
            shown += ", ..." * (len(unknown_texts) > _MAX_SHOWN_COUNT)
            effect = " The output may be unrelated to the input." * is_largely_unknown
            logger.warning(
                f"{location} has unknown tokens ({unknown_count:,} of {len(ids):,}): "
                f"the model's vocabulary lacks {shown}.{effect}"
            )
        self._input_counts[is_largely_unknown] += 1
        return unknown_count

    def log_summary(self) -> None:
        counts = self._input_counts
        if max(counts.values(), default=0) > _MAX_WARNING_COUNT:
            logger.warning(
                f"{counts.total():,} inputs have unknown tokens, and {counts[True]:,} of them are at least "
                f"{_HIGH_UNKNOWN_RATIO:.0%} unknown; only the first were listed. Each result has its "
                "unknown_token_count, which --json prints."
            )
