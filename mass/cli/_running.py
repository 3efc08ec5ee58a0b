"""What commands share: the flags for running a model, and answering standard input as it arrives."""

import argparse
import gc
import sys
from collections.abc import Iterable, Iterator

from mass.errors import UserError
from mass.text.lines import arriving_lines

MODEL_HELP = "a model folder, or a Hugging Face name or folder"

_BLOCK_BYTES = 1 << 17


def add_hardware_flags(parser: argparse.ArgumentParser, default: str = "fp32") -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    parser.add_argument(
        "--precision",
        choices=("auto", "fp32", "bf16", "fp16", "int8"),
        default="auto",
        help=f"of the matrix products (default: {default})",
    )


def input_blocks(encoding: str | None = None) -> Iterator[list[str]]:
    if sys.stdin is None:
        raise UserError("Standard input is closed. Add `< FILE` to the command, or pipe the text in.")
    return arriving_lines(sys.stdin.fileno(), "Standard input", _BLOCK_BYTES, encoding)


def write_blocks(blocks: Iterable[Iterable[str]]) -> None:
    gc.freeze()  # or each full collection would walk through all that torch has loaded
    if sys.stdin.isatty():
        print("Type a line and press Enter. Ctrl-D ends.", file=sys.stderr)
    for block in blocks:
        sys.stdout.writelines(line + "\n" for line in block)
        sys.stdout.flush()
