"""`mass train`: fairseq's trainer, with defaults fitted to the data and a time budget."""

import argparse
import importlib.util
import os
import time
from functools import reduce
from pathlib import Path

from mass.errors import UserError

_OWN_FLAGS = ("budget", "init", "recipe", "device")
_COMMON_FLAGS = """\
--lr RATE             peak learning rate
--batch-size N        batch size in examples; or --max-tokens N, in tokens
--update-freq N       gradient accumulation: batches per update
--max-epoch N         number of epochs; or --max-update N, of updates
--warmup-updates N    learning rate warm-up; or --warmup-share FRACTION
--dropout P           also --weight-decay and --label-smoothing
--patience N          early stopping: validations without improvement
--store-ema           keep an exponential moving average of the weights
--seed N              random seed
--task NAME           objective; with --arch NAME, see `mass zoo`

Their defaults depend on the data, the model and the budget, and are printed
at the start. These and all other flags of fairseq-train override them."""
_EXAMPLE = """Run again, the command resumes.

example:
  mass train data/en-de --save-dir models/en-de --budget 10m
  mass train data/en-de --save-dir models/low-resource --budget 1h --recipe mass+bt
  mass train data/en-de --save-dir models/tuned --budget 10m --init models/en-de
  mass train data/books --save-dir models/gpt --budget 1h --task lm
  mass train data/books --save-dir models/bert --budget 1h --arch mass_bert_mini
  mass train data/reviews --save-dir models/reviews --init FacebookAI/roberta-base \\
    --lr 2e-5 --batch-size 16 --max-epoch 3"""


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "train",
        help="train a model within a time budget",
        description="Train on a data directory, and write a model for `mass generate` or `mass predict`.",
        epilog=_EXAMPLE,
    )
    parser.add_argument("data", type=Path, metavar="DATA", help="a directory from `mass prepare` or fairseq-preprocess")
    parser.add_argument("--save-dir", type=Path, required=True, metavar="MODEL", help="the output directory")
    parser.add_argument(
        "--budget",
        metavar="TIME",
        help="wall-clock time, such as 90s, 10m or 8h. Without it, --max-update or --max-epoch, a run lasts 10m, "
        "or a few epochs if it fine-tunes --init on labels",
    )
    parser.add_argument(
        "--recipe",
        metavar="NAME",
        help="mt, mass, mass+bt or unsupervised (default: the best for the text in DATA; mt with --init)",
    )
    parser.add_argument(
        "--init", metavar="MODEL", help="a model directory, a checkpoint or a Hugging Face name to start from"
    )
    parser.add_argument(
        "--config",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="flags in a file, or a UER-py .json. A later --config overrides it, and the command line overrides all",
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), help="default: all GPUs if there are any")
    parser.add_argument(
        "--print-command", action="store_true", help="also show the equivalent fairseq-train command from train.log"
    )
    parser.add_argument_group("common training options", _COMMON_FLAGS)
    parser.set_defaults(run=run, other_flags=[])


def require_fairseq() -> None:
    if importlib.util.find_spec("fairseq") is None:
        raise UserError("This command needs fairseq, which is not installed. Run `mass setup`.")


def run(args: argparse.Namespace) -> None:
    started = time.monotonic()
    from mass.training import flags

    given = flags.parse(args.other_flags)
    if "save-dir" in given and Path(given["save-dir"] or "") != args.save_dir:  # spelled with an underscore
        raise UserError(f"--save-dir is given twice, as {args.save_dir} and {given['save-dir']}. Give one value.")
    given |= {name: value for name in _OWN_FLAGS if (value := getattr(args, name)) is not None}
    given = reduce(flags.merge_flags, [*map(flags.read_file, args.config), given])
    if empty := [name for name in _OWN_FLAGS if name in given and not given[name]]:
        raise UserError(f"--{empty[0]} needs a value.")
    budget, init, recipe, device = map(given.get, _OWN_FLAGS)
    print_command = args.print_command or "print-command" in given
    given = {name: value for name, value in given.items() if name not in (*_OWN_FLAGS, "save-dir", "print-command")}
    seconds = flags.parse_duration(budget) if budget else None
    require_fairseq()
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError("mass train starts one process per GPU by itself. Under torchrun, use fairseq-train.")

    from mass.training.launch import train
    from mass.training.request import Request

    print(train(Request.of(args.data, args.save_dir, seconds, init, recipe, device, given, started), print_command))
