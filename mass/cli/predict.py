"""`mass predict`: an answer, or the words behind the masks, for each line of standard input or row of a table."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mass.cli._columns import add_choice_column_flags, add_text_column_flag
from mass.cli._running import MODEL_HELP, add_hardware_flags, input_blocks, write_blocks
from mass.cli._values import add_table_flags, get_read_options, positive
from mass.errors import UserError, flag_of

if TYPE_CHECKING:
    from mass.inference.model import Model
    from mass.inference.prediction import Prediction

_DESCRIPTION = """Read lines from standard input, and write one line for each, in order.

  text, or text<TAB>text for a pair    a label, labels with spaces between them, or a number
  context<TAB>choice<TAB>choice...     the number of a choice, from 0
  question<TAB>context                 a span of the context
  text with mask symbols               a masked LM's word for each

With --input, read a table, and write it with the columns `prediction` and `score` added."""
_EXAMPLE = """example:
  mass predict checkpoints/reviews < reviews.txt > labels.txt
  mass predict checkpoints/reviews --input tickets.csv --output labelled.xlsx --text-column body
  printf 'Who wrote it?\\tAda wrote the program.\\n' | mass predict models/squad
  echo "Paris is the [MASK] of France." | mass predict google-bert/bert-base-uncased --json"""

_TABLE_OPTIONS = ("output", "overwrite", "text_column", "context_column", "choice_columns", "sheet", "delimiter")


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "predict",
        help="classify or answer standard input or a table, or fill masks",
        description=_DESCRIPTION,
        epilog=_EXAMPLE,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL_HELP)
    add("--json", action="store_true", help="print objects with `label` and `scores` (probabilities)")
    add("--top", type=positive, metavar="N", help="entries in `scores` (default: all labels; 5 words or answers)")
    add("--special-tokens", action="store_true", help="read all special tokens as such, not only a masked LM's mask")
    add("--text-count", type=int, choices=(1, 2), help="texts in each input, if the model does not record it")
    add("--fill-mask", action="store_true", help="use the masked LM head of a classifier that has one")
    add("--plain-text", action="store_true", help="read standard input as texts even if it looks like a table or JSON")
    add_hardware_flags(parser)

    group = parser.add_argument_group("tables: CSV, TSV, JSON Lines, JSON, Parquet or xlsx")
    add = group.add_argument
    add("--input", type=Path, nargs="+", action="extend", metavar="FILE", help="tables, or directories of them")
    add("--output", type=Path, metavar="FILE", help="its name selects the format (default: TSV on standard output)")
    add("--overwrite", action="store_true", help="replace an existing --output")
    add_text_column_flag(group, "twice for a pair, or a question and its context (default: as in training)")
    add_choice_column_flags(group)
    add_table_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    options = {name: getattr(args, name) for name in ("top", "special_tokens", "text_count", "fill_mask")}
    if args.input:
        _predict_tables(args, options)
    else:
        _predict_lines(args, options)


def _predict_lines(args: argparse.Namespace, options: dict[str, Any]) -> None:
    for name in _TABLE_OPTIONS:
        if getattr(args, name):
            raise UserError(f"{flag_of(name)} needs --input FILE. Standard input is read as lines of text.")
    blocks = input_blocks(args.encoding)

    from mass.inference.table_detection import reject_table

    model = _load_model(args)
    answers = model.predict_blocks(blocks if args.plain_text else reject_table(blocks, model.spec), **options)
    write_blocks(map(_as_json if args.json else _as_line, block) for block in answers)


def _predict_tables(args: argparse.Namespace, options: dict[str, Any]) -> None:
    from mass.data.files import expand_paths, get_format
    from mass.data.writer import write_delimited, write_table
    from mass.inference.table_columns import ColumnRequest

    if args.plain_text:
        raise UserError("--plain-text applies to standard input. Replace `--input FILE` by `< FILE`.")
    if args.json and args.output:
        raise UserError("--json prints to standard output. Leave it out, and give --output a .jsonl or .json name.")
    paths, read_options = expand_paths(args.input), get_read_options(args)
    if args.output:
        _check_output(args.output, paths, overwrite=args.overwrite)
    columns = ColumnRequest(tuple(args.text_column), tuple(args.context_column), tuple(args.choice_columns))

    from mass.inference.table_prediction import TablePrediction

    job = TablePrediction(_load_model(args), paths, columns, read_options, options)
    if args.json:
        sys.stdout.writelines(f"{_as_json(prediction)}\n" for prediction in job.predict())
    elif args.output:
        names = job.get_column_names(are_required=get_format(args.output) in ("json", "jsonl", "parquet"))
        write_table(args.output, names, job.read_rows(), like=job.template)
    else:
        write_delimited(sys.stdout, job.get_column_names(), job.read_rows())


def _check_output(output: Path, inputs: list[Path], *, overwrite: bool) -> None:
    from mass.data.writer import check_output_path

    check_output_path(output)
    if not output.is_file():
        return
    if any(path.exists() and output.samefile(path) for path in inputs):
        raise UserError(f"--output {output} is also an input. Name a new file.")
    if not overwrite:
        raise UserError(f"--output {output} already exists. Name a new file, or replace it with --overwrite.")


def _load_model(args: argparse.Namespace) -> "Model":
    import mass
    from mass import hardware

    hardware.tune_memory()
    return mass.load(args.model, args.device, args.precision)


def _as_line(found: "Prediction") -> str:
    return " ".join(found.label.splitlines())


def _as_json(found: "Prediction") -> str:
    record = vars(found) | {"masks": found.masks or None, "unknown_token_count": found.unknown_token_count or None}
    return json.dumps({name: value for name, value in record.items() if value is not None}, ensure_ascii=False)
