"""Flags and types of flag values that several commands share."""

import argparse

from mass.data.options import QUOTING_MODES, ReadOptions
from mass.errors import UserError
from mass.utf8 import DEFAULT_ENCODING, check_encoding


def assignment(text: str) -> tuple[str, str]:
    lang, _, value = text.partition("=")
    if not lang or not value:
        raise argparse.ArgumentTypeError(f"expected a language, `=` and a value, found {text!r}")
    return lang, value


def segmenter(text: str) -> tuple[str, str]:
    lang, name = assignment(text)
    if name != "jieba":
        raise argparse.ArgumentTypeError(f"the only segmenter is jieba; write --segment {lang}=jieba")
    return lang, name


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, found {text!r}")
    return int(text)


def add_encoding_flag(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    parser.add_argument(
        "--encoding",
        type=_parse_encoding,
        default=DEFAULT_ENCODING,
        metavar="NAME",
        help="of input text without a byte order mark, such as cp1252 (default: utf-8)",
    )


def add_table_flags(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each field of `ReadOptions`."""
    group = parser.add_argument_group("input files")
    add_encoding_flag(group)
    group.add_argument("--sheet", metavar="NAME", help="name or number of the sheet to read from a workbook")
    group.add_argument(
        "--delimiter", type=_parse_delimiter, metavar="CHAR", help="between columns, or `tab` (default: detected)"
    )
    group.add_argument(
        "--quoting",
        choices=QUOTING_MODES,
        default="auto",
        help="csv: double quotes enclose fields; none: they are text (default: detected)",
    )
    group.add_argument(
        "--decimal-separator", choices=(".", ","), metavar="CHAR", help="of numbers: . or , (default: detected)"
    )


def get_read_options(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(args.encoding, args.sheet, args.delimiter, args.quoting, args.decimal_separator)


def _parse_encoding(text: str) -> str:
    try:
        return check_encoding(text)
    except UserError as error:
        raise argparse.ArgumentTypeError(str(error).removesuffix(".")) from None


def _parse_delimiter(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text
