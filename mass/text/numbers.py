"""The one definition of a number in a user's file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from mass.errors import UserError

_INTEGER = re.compile(r"[-+]?\d+", re.ASCII)
_OTHER_THAN_NUMBERS = re.compile(r"[^-+.eE0-9]")
_LARGEST = (2 - 2**-23) * 2**127  # of float32
# Thousands separators that no locale uses as a decimal separator: spaces and apostrophes.
_GROUP_SEPARATORS = " \u00a0\u202f\u2009'\u2019"
# By decimal separator. Groups of two digits are the Indian convention: 12,34,567.
_NUMBER_PATTERNS = {
    decimal: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?P<group>[{other}{_GROUP_SEPARATORS}])(?:\d{{3}}(?P=group))*\d{{3}}"
        rf"|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for decimal, other in (".,", ",.")
}
_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－\N{MINUS SIGN}", "0123456789.,+--")
_TO_DECIMAL_POINT = {
    ".": str.maketrans("", "", f",{_GROUP_SEPARATORS}"),
    ",": str.maketrans(",", ".", f".{_GROUP_SEPARATORS}"),
}


def is_integer(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text))


def parse_numbers(texts: Iterable[str]) -> list[float] | None:
    """None unless all are numbers. `float` alone would take `nan`, `1_0` and more than training's 32 bits hold."""
    bare = list(map(str.strip, texts))
    if _OTHER_THAN_NUMBERS.search("".join(bare)):
        return None
    try:
        numbers = list(map(float, bare))
    except ValueError:
        return None
    return None if numbers and max(map(abs, numbers)) > _LARGEST else numbers


def parse_number(text: str) -> float | None:
    return numbers[0] if (numbers := parse_numbers((text,))) else None


@dataclass(frozen=True)
class NumberFormat:
    """How one column writes its numbers: `1,234.5` with the decimal separator ".", or `1.234,5` with ","."""

    decimal_separator: str = "."

    def parse(self, text: str) -> float | None:
        text = text.strip() if text.isascii() else text.strip().translate(_TO_ASCII)
        if not _NUMBER_PATTERNS[self.decimal_separator].fullmatch(text):
            return None
        return parse_number(text.translate(_TO_DECIMAL_POINT[self.decimal_separator]))


def find_number_format(texts: Iterable[str], where: str, decimal_separator: str | None = None) -> NumberFormat:
    """Return the format of the column `texts`, which errors call `where`. Values that are not numbers are ignored.

    Unless `decimal_separator` is given, the values that are valid in only one format decide. A column without any comma
    has decimal points.
    """
    if decimal_separator:
        return NumberFormat(decimal_separator)
    point, comma = NumberFormat("."), NumberFormat(",")
    examples: dict[tuple[bool, bool], str] = {}  # by (valid with a decimal point, valid with a decimal comma)
    for text in texts:
        if "," in text or ("." in text and (True, False) not in examples):
            validity = point.parse(text) is not None, comma.parse(text) is not None
            if "," in text or validity != (True, True):
                examples.setdefault(validity, text.strip())
    only_point, only_comma = examples.get((True, False)), examples.get((False, True))
    if only_point and only_comma:
        raise UserError(
            f"{where}: {only_point!r} has a decimal point and {only_comma!r} a decimal comma. Write all numbers alike."
        )
    if not only_point and not only_comma and (ambiguous := examples.get((True, True))):
        raise UserError(
            f"{where}: {ambiguous!r} may be {point.parse(ambiguous):g} or {comma.parse(ambiguous):g}. "
            "Pass --decimal-separator . or --decimal-separator , to choose."
        )
    return comma if only_comma else point
