"""`mass concepts`: add a concept curriculum to a data folder."""

import argparse
from pathlib import Path

from mass.cli._values import add_encoding_flag, positive
from mass.errors import UserError, flag_of

_STEPS = {  # with the flags that each obeys
    "graph": ("graph", "columns", "sheet"),
    "count": ("workers",),
    "basic": ("candidates", "threshold", "basic"),
    "stages": ("hops", "stages"),
    "match": ("min_count", "workers"),
}
_EXAMPLE = """Each step writes a file into DATA/concepts, and removes those of the steps after it.

example:
  mass concepts data/books --graph conceptnet-assertions-5.5.0.csv.gz
  mass concepts data/books --steps stages,match --hops 2 --overwrite
  mass train data/books --save-dir models/ccm --concept-curriculum --budget 1h"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "concepts",
        help="add a concept curriculum to a data folder",
        description="Choose the basic concepts of a knowledge graph, widen them in stages, and find them in the text.",
        epilog=_EXAMPLE,
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a folder from `mass prepare` or fairseq-preprocess")
    add(
        "--graph",
        type=Path,
        action="append",
        metavar="FILE",
        help="ConceptNet's assertions, a table of triples, or a directory of those; may be repeated",
    )
    add_encoding_flag(parser)
    add("--sheet", metavar="NAME", help="name or number of the sheet to read from a workbook")
    add("--columns", type=_columns, metavar="A,B", help="a table's two columns of concepts (default: detected)")
    add("--lang", help="of ConceptNet's nodes, and of the text in a folder with several (default: en)")
    add("--split", help="the text that will be trained on (default: train)")
    add("--steps", type=_steps, default=list(_STEPS), metavar="A,B", help=f"of {','.join(_STEPS)} (default: all)")
    add("--overwrite", action="store_true", help="replace or remove the files of these steps and the later ones")
    for flag, text in {
        "--candidates": "the best-connected concepts that may become basic (default: 5000)",
        "--threshold": "a basic concept is seen more than N times (default: 30 for each million words)",
        "--basic": "the most basic concepts (default: 3000)",
        "--hops": "how far each stage reaches beyond the one before (default: 1)",
        "--stages": "the last of them allows every word (default: 4)",
        "--min-count": "match the concepts that are seen at least N times (default: 1 to 10, by the corpus's size)",
        "--workers": "processes that count and match (default: one for each core)",
    }.items():
        add(flag, type=_count if flag == "--threshold" else positive, metavar="N", help=text)
    parser.set_defaults(run=run)


def _count(text: str) -> int:
    return 0 if text == "0" else positive(text)


def _columns(text: str) -> list[int]:
    columns = [positive(part.strip()) - 1 for part in text.split(",")]
    if len(columns) != 2 or columns[0] == columns[1]:
        raise argparse.ArgumentTypeError(f"expected two different columns, such as 1,3; found {text!r}")
    return columns


def _steps(text: str) -> list[str]:
    if f",{text}," not in f",{','.join(_STEPS)},":
        raise argparse.ArgumentTypeError(f"expected consecutive steps of {','.join(_STEPS)}; found {text!r}")
    return text.split(",")


def run(args: argparse.Namespace) -> None:
    from mass.concepts.build import Options, add_concepts
    from mass.store.folder import DataFolder

    given = {name: value for name, value in vars(args).items() if name not in ("data", "steps", "run")}
    if unused := set(given).difference(
        ("lang", "split", "overwrite", "encoding"), *(_STEPS[step] for step in args.steps)
    ):
        step = next(step for step, flags in _STEPS.items() if min(unused) in flags)
        raise UserError(f"{flag_of(min(unused))} belongs to the step {step}, which --steps leaves out.")
    print(*add_concepts(DataFolder(args.data), Options(**given), args.steps), sep="\n")
