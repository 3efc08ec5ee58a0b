"""`mass score`: compare standard input with references."""

import argparse
import json
import logging
import sys
from dataclasses import asdict
from pathlib import Path

from mass.cli._values import add_encoding_flag
from mass.errors import UserError, flag_of

logger = logging.getLogger(__name__)

_EXAMPLE = """example:
  mass score bleu --ref corpus/test.de < translations.de
  mass score chrf --ref first.zh second.zh --json < translations.zh
  mass score rouge --stem --ref cnndm/test.ti < summaries.txt
  mass score gleu --source jfleg/test.src --ref jfleg/test.ref[0-3] < corrections.txt"""

_METRIC_OF_FLAG = {"stem": "rouge", "sentence_separator": "rouge", "source": "gleu"}


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "score",
        help="score standard input against references",
        description="Score the lines on standard input against references, from 0 to 100.",
        epilog=_EXAMPLE,
    )
    parser.add_argument("metric", choices=("bleu", "chrf", "rouge", "gleu"))
    parser.add_argument(
        "--ref",
        type=Path,
        nargs="+",
        action="extend",
        required=True,
        metavar="FILE",
        help="one file per reference set, or a directory of such files",
    )
    parser.add_argument("--lang", help="language of the references, such as zh (default: judged from their script)")
    parser.add_argument("--json", action="store_true", help="print an object with the score and its `signature`")
    parser.add_argument("--source", type=Path, metavar="FILE", help="for gleu: the text before correction")
    add_encoding_flag(parser)
    add_rouge_flags(parser)
    parser.set_defaults(run=run)


def add_rouge_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("ROUGE").add_argument
    add("--stem", action="store_true", help="stem English words, as published CNN/Daily Mail scores do")
    add(
        "--sentence-separator",
        metavar="TEXT",
        help="what ends a sentence for ROUGE-Lsum (default: <n>, or in a line without it, punctuation)",
    )


def run(args: argparse.Namespace) -> None:
    from mass.data.files import expand_paths, get_format
    from mass.text.lines import decode_lines, read_lines, require_same_length

    for flag, metric in _METRIC_OF_FLAG.items():
        if getattr(args, flag) and args.metric != metric:
            raise UserError(f"{flag_of(flag)} applies only to {metric}. Leave it out for {args.metric}.")
    if args.lang and args.metric in ("rouge", "gleu"):
        logger.warning(f"--lang has no effect on {args.metric}")
    if args.metric == "gleu" and not args.source:
        raise UserError("GLEU also compares with the text before correction. Add --source FILE.")
    sources = list(read_lines(args.source, args.encoding)) if args.source else []
    paths = [path for argument in args.ref for path in expand_paths([argument])]
    references = [list(read_lines(path, args.encoding)) for path in paths]
    if sys.stdin is None or sys.stdin.isatty():
        raise UserError("The text to score comes from standard input. Add `< FILE` to the command, or pipe it in.")
    hypotheses = list(decode_lines(sys.stdin.buffer, "Standard input", args.encoding))
    for path, lines in zip(paths, references, strict=True):
        if get_format(path) in ("json", "jsonl") and _has_json(lines) and not _has_json(hypotheses):
            raise UserError(
                f"{path} is JSON, but --ref takes one reference on each line. Extract the texts, or pass the table to "
                "`mass evaluate`. If the references are themselves JSON, name the file *.txt."
            )
    texts = [hypotheses, *references, *([sources] if args.source else [])]
    min_count = min(map(len, texts))
    if min_count and not any(line.strip() for lines in texts for line in lines[min_count:]):
        for lines in texts:  # surplus blank lines at the end shift nothing
            del lines[min_count:]
    line_counts = [(str(path), len(lines)) for path, lines in zip(paths, references, strict=True)]
    line_counts += [(str(args.source), len(sources))] if args.source else []
    require_same_length([("Standard input", len(hypotheses)), *line_counts])

    if args.metric == "rouge":
        from mass.evaluation.rouge import rouge

        result = rouge(hypotheses, references, stem=args.stem, separator=args.sentence_separator)
        print(json.dumps({"name": "ROUGE", **result.scores, "signature": result.signature}) if args.json else result)
        return
    if args.metric == "gleu":
        from mass.evaluation.gleu import gleu

        score = gleu(hypotheses, references, sources)
    else:
        from mass.evaluation import translation

        score = getattr(translation, args.metric)(hypotheses, references, args.lang)
    print(json.dumps(asdict(score)) if args.json else score)


def _has_json(lines: list[str]) -> bool:
    return any(line.startswith(("{", "[")) and line.endswith(("}", "]", "[")) for line in lines)
