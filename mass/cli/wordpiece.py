"""`mass wordpiece`: text to BERT's pieces, and BERT's vocabulary to a dictionary, for fairseq-preprocess."""

import argparse
import logging
from pathlib import Path

from mass.cli._values import add_encoding_flag, positive
from mass.errors import UserError, flag_of

logger = logging.getLogger(__name__)

_EXAMPLE = """example:
  mass wordpiece --inputs text/train.ar text/train.ti --outputs para/train.src para/train.tgt --dict dict.txt
  echo "Unaffable weather." | mass wordpiece --vocab bert/vocab.txt"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "wordpiece",
        help="split text into BERT's pieces, for fairseq-preprocess",
        description="Split line-aligned files into BERT's pieces. No special tokens are added.",
        epilog=_EXAMPLE,
    )
    add = parser.add_argument
    add(
        "--inputs",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="plain or gzipped; - is standard input (the default)",
    )
    add(
        "--outputs",
        type=Path,
        nargs="+",
        action="extend",
        metavar="FILE",
        help="one for each input; - is standard output",
    )
    add(
        "--vocab",
        type=Path,
        metavar="X",
        help="a vocab.txt or dict.txt, a folder with one, or a Hugging Face name (default: "
        "google-bert/bert-base-uncased)",
    )
    add("--dict", type=Path, metavar="FILE", help="write fairseq's dictionary; given alone, no text is read")
    add("--keep-empty", action="store_true", help="by default, a line that is empty in any input is dropped from all")
    add("--max-length", type=positive, metavar="N", help="cut lines to N tokens, counting fairseq's end token")
    add("--workers", type=positive, metavar="N", help="most processes (default: one per core)")
    add("--overwrite", action="store_true", help="replace existing --outputs, and a --dict that differs")
    add_encoding_flag(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from mass.prepare.encode import STANDARD_STREAM, check_files, encode_files
    from mass.prepare.vocabulary import Language
    from mass.store.atomic import replace_file
    from mass.text.bert import MASS_VOCABULARY, BertVocabulary

    has_text = args.inputs or args.outputs or not args.dict
    inputs, outputs = (paths or [STANDARD_STREAM] if has_text else [] for paths in (args.inputs, args.outputs))
    source = args.vocab or Path(MASS_VOCABULARY)
    check_files(inputs, outputs)
    if args.dict and args.dict.resolve() in {path.resolve() for path in (*inputs, *outputs, source)}:
        raise UserError(f"--dict {args.dict} is also an input or an output. Name a new file.")
    if args.dict and args.dict.exists() and not args.dict.is_file():
        raise UserError(f"--dict {args.dict} is not a regular file. Name one, such as dict.txt.")
    if args.max_length == 1:
        raise UserError("--max-length counts the end token, so it must be at least 2.")

    bert = BertVocabulary.find(source)
    replaced = [path for path in outputs if path.is_file() and path.stat().st_size and path != STANDARD_STREAM]
    if args.dict and args.dict.exists() and args.dict.read_bytes() != bert.vocab.file_text().encode():
        replaced.append(args.dict)
    if replaced and not args.overwrite:
        raise UserError(f"{replaced[0]} already exists. Name a new file, or replace it with --overwrite.")
    options = {"keep_empty": args.keep_empty, "max_length": args.max_length, "workers": args.workers}
    if has_text:
        encode_files(Language.of_bert(bert), inputs, outputs, encoding=args.encoding, **options)
    else:
        for name in filter(options.get, options):
            logger.warning(f"{flag_of(name)} has no effect, because --dict alone reads no text")
    if args.dict:
        args.dict.parent.mkdir(parents=True, exist_ok=True)
        replace_file(args.dict, bert.vocab.save)
