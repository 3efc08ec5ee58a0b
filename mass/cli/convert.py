"""`mass convert`: a checkpoint or a published model to a model folder, or a model to another program's format."""

import argparse
import re
from pathlib import Path

from mass.cli._values import segmenter

_EXAMPLE = """example:
  mass convert checkpoints/checkpoint_best.pt --dicts data/en-de --to mass --out models/en-de
  mass convert original.pt --dicts data --bpe-codes en=en.codes --bpe-codes zh=zh.codes --to mass --out models/zh-en
  mass convert mass-base-uncased.pt --dicts . --to mass --out models/mass-base
  mass convert google-t5/t5-small --to mass --out models/t5-small
  mass convert uer_model.bin --config base_config.json --dicts vocab.txt --to mass --out models/bert
  mass convert models/bert --to hf --out models/bert-hf
  mass convert models/reviews --to onnx --out models/reviews-onnx
  mass convert models/en-de --to ctranslate2 --out models/en-de-ct2"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "convert",
        help="turn a checkpoint or a Hugging Face model into a model folder, or export a model",
        description="Make a self-contained model folder, or export a model to Hugging Face, CTranslate2 or ONNX.",
        epilog=_EXAMPLE,
    )
    add = parser.add_argument
    add(
        "source",
        type=Path,
        metavar="SOURCE",
        help="a model folder, a Hugging Face name or folder, or weights of fairseq-train, the original MASS or UER-py",
    )
    add("--to", choices=("mass", "hf", "ctranslate2", "onnx"), required=True, help="the format; mass is a model folder")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("-s", "--source-lang", metavar="LANG", help="with -t: the default direction, or the one to export")
    add("-t", "--target-lang", metavar="LANG")
    add = parser.add_argument_group("for a checkpoint").add_argument
    add(
        "--dicts",
        type=Path,
        metavar="DIR",
        help="holds the dictionaries; one from `mass prepare` gives tokenizers too. For UER-py: vocab.txt",
    )
    add(
        "--bpe-codes",
        type=_codes,
        action="append",
        default=[],
        metavar="[LANG=]FILE",
        help="subword-nmt codes, for all languages or one; repeat (default: spaces, or BERT's WordPiece)",
    )
    add("--segment", type=segmenter, action="append", default=[], metavar="LANG=jieba", help="find Chinese words")
    add("--config", type=Path, metavar="FILE", help="for weights of UER-py: their JSON configuration")
    parser.set_defaults(run=run)


def _codes(text: str) -> tuple[str | None, Path]:
    named = re.fullmatch(r"(\w+)=(.+)", text)
    return (named[1], Path(named[2]).expanduser()) if named else (None, Path(text))


def run(args: argparse.Namespace) -> None:
    from mass.spec import Route

    route = Route.asked(args.source_lang, args.target_lang)  # a mistake shows before torch loads

    from mass.inference.convert import TextFiles, convert

    text = TextFiles(args.dicts, dict(args.bpe_codes), dict(args.segment), args.config)
    convert(args.source, args.to, args.out, text, route)
