"""Steers fairseq's trainer onto the fast path. An architecture function is the last hook before it reads its flags."""

from argparse import Namespace

import torch

from mass.errors import UserError
from mass.items.table import SCORES

# Each of these needs something that only fairseq's own Adam has.
_NEED_STOCK_ADAM = ("use_old_adam", "fp16_adam_stats", "memory_efficient_fp16", "use_bmuf")
# fairseq keeps one data set per name, but a split is arranged and noised differently for training and validation.
FOR_TRAINING = " (training)"


def tune_trainer(args: Namespace) -> None:
    """Idempotent, because fairseq calls an architecture function again whenever it builds the model."""
    if not hasattr(args, "optimizer") or hasattr(args, "mass_spec"):
        return
    on_cpu = args.cpu or not torch.cuda.is_available()
    _choose_precision(args, on_cpu)
    _choose_direction(args)
    if args.optimizer is None:
        raise UserError("--optimizer is required. The usual choice is --optimizer adam.")
    if (
        args.optimizer == "adam"
        and args.zero_sharding == "none"
        and not any(getattr(args, f) for f in _NEED_STOCK_ADAM)
    ):
        args.optimizer = "fused_adam"
    if args.optimizer in ("muon", "adamw", "bert_adam"):
        args.fp16_no_flatten_grads = True  # it needs the matrices as matrices
    if args.lr_scheduler == "inverse_sqrt" and args.warmup_updates < 1:
        raise UserError("--lr-scheduler inverse_sqrt divides by --warmup-updates, which must be at least 1.")
    if args.max_tokens is None and args.batch_size is None:
        raise UserError("Give the batch size with --max-tokens or --batch-size.")

    if args.train_subset in args.valid_subset.split(",") and hasattr(args, "precision"):  # one of our tasks
        args.train_subset += FOR_TRAINING

    if args.ddp_backend == "fully_sharded":
        raise UserError(f"--ddp-backend fully_sharded is not supported by --arch {args.arch}.")
    # A step uses only its own languages' weights, and LayerDrop skips layers.
    args.find_unused_parameters = True
    if on_cpu and args.distributed_backend == "nccl":
        args.distributed_backend = "gloo"


def _choose_direction(args: Namespace) -> None:
    """fairseq would keep the checkpoint with the lowest accuracy unless told otherwise."""
    if args.best_checkpoint_metric in SCORES or args.best_checkpoint_metric.endswith("_accuracy"):
        args.maximize_best_checkpoint_metric = True
    elif args.best_checkpoint_metric == "mse" and args.maximize_best_checkpoint_metric:
        raise UserError("--maximize-best-checkpoint-metric would keep the largest mse. Remove the flag.")


def _choose_precision(args: Namespace, on_cpu: bool) -> None:
    if args.bf16:
        # fairseq takes --bf16 to mean a TPU and bf16 weights.
        if getattr(args, "precision", None) == "fp32":
            raise UserError("--bf16 contradicts --precision fp32. Give one of them.")
        args.precision = "bf16"
        args.bf16 = args.memory_efficient_bf16 = args.tpu = False
    if args.tpu:
        raise UserError(f"--tpu is not supported by --arch {args.arch}.")
    if args.amp:
        raise UserError(
            "--amp is not needed: mixed precision is the default where it is fast. Remove it, or use --fp16."
        )
    if args.fp16 and on_cpu:
        raise UserError("--fp16 needs a GPU. Remove it: on a CPU the fastest precision is chosen for you.")
    if args.fp16 and getattr(args, "precision", "auto") != "auto":
        raise UserError(f"--fp16 contradicts --precision {args.precision}. Give one of them.")
