"""Which spellings of a label name the same class."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal, InvalidOperation

from mass.text.numbers import is_integer, parse_number

_INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\ufeff\u200b\u2060"))
# What pandas, R, SQL and spreadsheets write for a missing value.
UNAMBIGUOUS_MISSING_KEYS = frozenset({"nan", "<na>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"})
_MISSING_VALUE_KEYS = UNAMBIGUOUS_MISSING_KEYS | {"na", "n/a", "null", "none"}  # among words, these may be classes
_UNLABELLED_KEY = "-1"  # in Hugging Face data sets
_MAX_NUMBER_EXPONENT = 38


def clean_label(label: str) -> str:
    """Collapse whitespace and remove invisible characters, such as the byte order mark of a concatenated file."""
    return " ".join(label.translate(_INVISIBLE_CHARACTERS).split())


def get_label_key(label: str) -> str:
    """Return a key that is equal for labels that differ only in case, whitespace, Unicode form, a final period or
    number format.

    Good, GOOD. -> good      1, 1.0, +1, 1,0 -> 1      01, 1.10 and 1e1 are codes and keep their digits
    """
    key = clean_label(unicodedata.normalize("NFKC", label).casefold()).replace("\N{MINUS SIGN}", "-")
    key = key.removesuffix(".") if key[-2:-1].isalnum() else key
    number = key.replace(",", ".") if key.endswith((",0", ",00")) else key
    digits = number.lstrip("+-")
    if parse_number(number) is None or (digits[:2].isdecimal() and digits[0] == "0"):
        return key
    if number.replace("e", "", 1).isdecimal() and "e" in number:  # NumPy writes 1.000e+00, whereas 1e1 may be a code
        return key
    try:
        value = Decimal(number)
    except InvalidOperation:
        return key
    return str(int(value)) if abs(value.adjusted()) <= _MAX_NUMBER_EXPONENT and value == int(value) else key


def choose_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each label in `counts` to its class name: the integer, or else the most frequent spelling."""
    spellings = defaultdict[str, list[str]](list)
    for label in counts:
        spellings[get_label_key(label)].append(label)
    names: dict[str, str] = {}
    for key, labels in spellings.items():
        # The writers of CSV, JSON and workbooks each spell booleans and integers in their own way.
        is_typed = (is_integer(key) and key not in labels) or key in ("true", "false")
        name = max(labels, key=lambda label: (label == key and is_integer(key), counts[label], -len(label), label))
        is_signed = len(labels) == 1 and is_integer(name)  # +1 beside -1
        names |= dict.fromkeys(labels, key if is_typed and not is_signed else name)
    return names


def match_labels(labels: Iterable[str], class_names: Iterable[str]) -> dict[str, str]:
    """Map each of `labels` that spells one of `class_names` to that name. An identical name takes precedence."""
    names = {name: name for name in class_names}
    by_key = {get_label_key(name): name for name in reversed(names)}
    return {label: name for label in labels if (name := names.get(label) or by_key.get(get_label_key(label)))}


def find_missing_values(counts: Mapping[str, int]) -> set[str]:
    """Return the labels in `counts` that mark an unlabelled record among integer or boolean classes.

    `NA` among words may be a class (North America). `-1` is a class of -1/1, of a balanced -1/0/1, and beside -2.
    """
    key_counts = defaultdict[str, int](int)
    for label, count in counts.items():
        key_counts[get_label_key(label)] += count
    markers = key_counts.keys() & _MISSING_VALUE_KEYS
    classes = key_counts.keys() - markers
    if len(classes) < 2 or not (all(map(is_integer, classes)) or classes == {"true", "false"}):
        markers &= UNAMBIGUOUS_MISSING_KEYS if len(classes) > 1 else set()
        # `nan` is also the language code of Min Nan, so it is a marker only if other labels are not such codes.
        markers -= {"nan"} if all(len(key) <= 3 for key in classes) and len(classes) > 5 else set()
        return {label for label in counts if get_label_key(label) in markers}
    others = classes - {_UNLABELLED_KEY}
    if _UNLABELLED_KEY in classes and len(others) > 1 and others == set(map(str, range(len(others)))):
        count, other_counts = key_counts[_UNLABELLED_KEY], [key_counts[key] for key in others]
        is_rare = count == 1 < min(other_counts) or (count < 0.02 * sum(other_counts) and 5 * count < min(other_counts))
        if is_rare:
            markers.add(_UNLABELLED_KEY)
    return {label for label in counts if get_label_key(label) in markers}


def is_missing_value(label: str) -> bool:
    """Return whether `label`, which names no known class, marks an unlabelled record."""
    return get_label_key(label) in (*_MISSING_VALUE_KEYS, _UNLABELLED_KEY)


def find_unlabelled(labels: Collection[str], matches: Mapping[str, str]) -> set[str]:
    """Return the held-out `labels` that are not in `matches` and mark an unlabelled record. -1 beside 1 is a class."""
    if set(map(get_label_key, labels)) == {_UNLABELLED_KEY, "1"}:
        return set()
    return {label for label in labels if label not in matches and is_missing_value(label)}


def describe_merges(spellings: Mapping[str, str]) -> list[str]:
    """Return a line of the report for each class name in `spellings` that has other spellings."""
    merged = defaultdict[str, list[str]](list)
    for label, name in spellings.items():
        if label != name:
            merged[name].append(label)
    lines = [f"Merged into {name!r}: {', '.join(map(repr, sorted(labels)))}" for name, labels in merged.items()]
    return lines + ["If these spellings are different classes, pass --exact-labels."] * bool(lines)
