"""`mass show`: a few examples as the model will see them."""

import argparse
from pathlib import Path

from mass.cli.train import require_fairseq

_EXAMPLE = """Any other flag is one of the task's or the model's, as in `mass train`.
⟦x→y⟧ marks a position that reads x and predicts y, and ⟦x⟧ a mask or a sentinel whose text the decoder predicts,
or the answer to a question. Choices are numbered from 0.

example:
  mass show data/books --task span_mlm --span-max-length 10
  mass show data/books --concept-curriculum
  mass show data/en-de --task xmasked_seq2seq --mass_steps en-en"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "show",
        help="print examples as the model will see them",
        description="Print a few training examples of a task, with the masked and the predicted tokens marked.",
        epilog=_EXAMPLE,
    )
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a folder from `mass prepare` or fairseq-preprocess")
    add("--task", help="see `mass zoo` (default: what `mass train` would choose)")
    add("--count", type=int, default=3, metavar="N", help="examples of each step (default: %(default)s)")
    add("--split", default="train", help="default: %(default)s")
    add("--init", metavar="START", help="use the special tokens that this model expects")
    parser.set_defaults(run=run, other_flags=[])


def run(args: argparse.Namespace) -> None:
    require_fairseq()
    from mass.training import flags
    from mass.training.preview import preview

    given = flags.parse(args.other_flags) | ({"task": args.task} if args.task else {})
    print(*preview(args.data, args.split, args.count, args.init, given), sep="\n\n")
