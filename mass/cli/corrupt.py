"""`mass corrupt`: correct English in, English with synthetic mistakes out."""

import argparse
from itertools import count

from mass.cli._running import input_blocks, write_blocks
from mass.cli._values import add_encoding_flag
from mass.errors import UserError

_EXAMPLE = """example:
  mass corrupt --seed 1 < train.correct > train.wrong"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "corrupt",
        help="add synthetic mistakes to English, to train grammar correction",
        description="Add mistakes of spelling, word choice, endings, case and commas to each line of standard input.",
        epilog=_EXAMPLE,
    )
    parser.add_argument("--rate", type=float, default=0.2, help="about this share of the words (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="another seed gives other mistakes (default: %(default)s)")
    add_encoding_flag(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from mass.text.mistakes import with_mistakes

    if not 0 <= args.rate <= 1:
        raise UserError(f"--rate must lie between 0 and 1; found {args.rate}.")
    seeds = (f"{args.seed} {number}" for number in count())
    blocks = input_blocks(args.encoding)
    write_blocks([with_mistakes(line, args.rate, next(seeds)) for line in block] for block in blocks)
