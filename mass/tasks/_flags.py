"""Flags that every task has."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

import torch

from mass.store.manifest import MANIFEST_FILE


def add_flag(parser: ArgumentParser, name: str, **options: Any) -> None:
    """MASS spells its flags with underscores and fairseq with dashes; accept both."""
    parser.add_argument(*dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}"]), **options)


def add_common_flags(parser: ArgumentParser) -> None:
    parser.add_argument("data", action=_DataFolder, help="a folder from fairseq-preprocess or `mass prepare`")
    parser.add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16"],
        default="auto",
        help="of the matrix products; auto is the fastest on this hardware for training, and fp32 for inference",
    )
    add_flag(
        parser,
        "flash-attention",
        choices=["auto", "always", "never"],
        default="auto",
        help="train on a GPU without padding the attention; auto does so for long sequences, where the card can",
    )
    add_flag(parser, "compile", action="store_true", help="compile the transformer layers for training")
    add_flag(parser, "reload-checkpoint", metavar="FILE", help="start from these weights, unless resuming")
    add_flag(parser, "load-from-pretrained-model", metavar="FILE", help="the summarization program's name for the same")
    for side, left in (("source", True), ("target", False)):
        add_flag(
            parser, f"max-{side}-positions", type=int, default=1024, metavar="N", help=f"longest {side}, in tokens"
        )
        add_flag(parser, f"left-pad-{side}", type=_boolean, default=left, metavar="BOOL", help="when generating")
    add_flag(parser, "raw-text", action="store_true", help="read tokenized text even where binarized files exist")
    add_flag(parser, "lazy-load", action="store_true", help="always the case: binarized data is mapped, not loaded")
    # These two hide the schedulers' flags of the same name, so they keep those flags' defaults.
    add_flag(parser, "min-lr", type=float, default=0.0, help="after the warm-up, stop once the rate is this low")
    add_flag(parser, "lr-shrink", type=float, default=0.1, help="for the schedulers that shrink the rate")

    if not torch.cuda.is_available() and parser.get_default("num_workers") not in (None, SUPPRESS):
        # A loader beside the trainer only takes a core away from it.
        parser.set_defaults(num_workers=0, data_buffer_size=0)


class _DataFolder(Action):
    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, option_string: str | None = None) -> None:
        args.data = value
        # Such a folder holds subwords, and fairseq's default scorer would count them as words.
        if getattr(args, "scoring", None) == "bleu" and Path(value, MANIFEST_FILE).is_file():
            args.scoring = "text_bleu"


def _boolean(text: str) -> bool:
    try:
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    except KeyError:
        raise ArgumentTypeError(f"expected True or False, found {text!r}") from None
