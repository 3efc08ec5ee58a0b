"""The flags that name the columns of a table, which `mass prepare`, `mass evaluate` and `mass predict` share."""

import argparse

Parser = argparse.ArgumentParser | argparse._ArgumentGroup

_NAME_OR_NUMBER = "a name, or a number from 1"


def add_text_column_flag(
    parser: Parser, details: str = "twice for pairs (default: text, or text_a and text_b)"
) -> None:
    parser.add_argument(
        "--text-column", action="append", default=[], metavar="COLUMN", help=f"{_NAME_OR_NUMBER}; {details}"
    )


def add_pair_column_flags(parser: Parser) -> None:
    for side, position in ("source", "first"), ("target", "second"):
        details = f"default: its language code, or {side}; without a header, the {position}"
        parser.add_argument(f"--{side}-column", metavar="COLUMN", help=f"{_NAME_OR_NUMBER} ({details})")


def add_label_column_flag(parser: Parser, default: str = "label, labels or score; without a header, the first") -> None:
    parser.add_argument("--label-column", metavar="COLUMN", help=f"default: {default}")


def add_label_separator_flag(parser: Parser) -> None:
    parser.add_argument("--label-separator", metavar="TEXT", help="between the labels in a cell (default: a comma)")


def add_choice_column_flags(parser: Parser) -> None:
    add = parser.add_argument
    context_help = f"{_NAME_OR_NUMBER}; several are joined (default: context or question; without a header, the first)"
    add("--context-column", action="append", default=[], metavar="COLUMN", help=context_help)
    choices_help = "default: choices, or choice0, choice1 and so on"
    add("--choice-columns", nargs="+", action="extend", default=[], metavar="COLUMN", help=choices_help)


def add_first_label_flag(parser: Parser) -> None:
    parser.add_argument(
        "--first-label", type=int, choices=(0, 1), default=0, help="the number of the first choice (default: 0)"
    )
