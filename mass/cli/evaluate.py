"""`mass evaluate`: a model's scores on a whole split."""

import argparse
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from mass.cli import _columns
from mass.cli._running import MODEL_HELP
from mass.cli._values import add_table_flags, get_read_options, positive
from mass.cli.generate import add_generation_flags, search_settings
from mass.cli.score import add_rouge_flags
from mass.errors import UserError

_EXAMPLE = """example:
  mass evaluate checkpoints/en-de data/en-de --split test
  mass evaluate checkpoints/both-ways corpus/test -s de -t en --beam 1 --json
  mass evaluate openai-community/gpt2 stories.txt --tokens-per-sample 1024
  mass evaluate models/reviews reviews.csv --text-column review --label-column stars
  mass evaluate models/mrpc data/mrpc --split test --predictions submission"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "evaluate",
        help="score a model on held-out text",
        description="Run the model on a whole split. Pairs give BLEU, chrF and ROUGE against the raw references,\n"
        "plain text gives loss and perplexity, and a fine-tuned model gives every metric of its task.",
        epilog=_EXAMPLE,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL_HELP)
    data_help = "a data directory; or raw files, directories of those, or the PREFIX of PREFIX.SRC and PREFIX.TGT"
    add("data", type=Path, nargs="+", metavar="DATA", help=data_help)
    add("--split", help="of a data folder (default: valid)")
    add("--json", action="store_true", help="print an object keyed by metric")
    add("--task", help="report this objective's loss (default: one that suits the model and the data)")
    add("--tokens-per-sample", type=positive, metavar="N", help="the longest input (default: as in training)")
    add(
        "--predictions", type=Path, metavar="DIR", help="write a fine-tuned model's answers, as GLUE or SQuAD take them"
    )
    add("--overwrite", action="store_true", help="replace earlier predictions in that folder")
    add_generation_flags(parser)
    add_rouge_flags(parser)

    group = parser.add_argument_group("columns of raw files, as in `mass prepare`")
    glue_help = "files of this GLUE task, or ax (default: if their directory has such a name)"
    group.add_argument("--glue", "--name", metavar="TASK", help=glue_help)
    _columns.add_text_column_flag(group)
    _columns.add_pair_column_flags(group)
    _columns.add_label_column_flag(group)
    _columns.add_label_separator_flag(group)
    _columns.add_choice_column_flags(group)
    _columns.add_first_label_flag(group)
    add_table_flags(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    search, read_options = search_settings(args), get_read_options(args)
    if args.overwrite and not args.predictions:
        raise UserError("--overwrite needs --predictions: nothing else is written.")

    import mass
    from mass import hardware
    from mass.inference.evaluate import Request, evaluate
    from mass.inference.records import FileFormat
    from mass.training.record import Record

    hardware.tune_memory()
    model, training = mass.load(args.model, args.device, args.precision), Record.find(Path(args.model))
    form = FileFormat(**_given(args, FileFormat), read_options=read_options)
    trained = training.flags if training else {}
    report = evaluate(model, Request(**_given(args, Request), form=form, search=search, trained=trained))
    for line in [json.dumps(report.record, ensure_ascii=False)] if args.json else report.lines:
        print(line)


def _given(args: argparse.Namespace, options: type) -> dict[str, Any]:
    return {field.name: getattr(args, field.name) for field in fields(options) if field.name in args}
