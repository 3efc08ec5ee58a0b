"""Applies `--precision`, `--flash-attention` and `--compile` to a network."""

import logging
from argparse import Namespace

import torch

from mass import hardware
from mass.errors import UserError
from mass.nn.compiled import compiler_obstacle
from mass.nn.flash import WORTHWHILE_LENGTH, flash_obstacle
from mass.nn.network import Network

logger = logging.getLogger(__name__)


def choose_kernels(network: Network, args: Namespace, device: torch.device, training: bool) -> None:
    dtype = _product_dtype(args, device, training)
    # With --fp16, fairseq halves the weights themselves.
    network.reduced_dtype = dtype if dtype == torch.bfloat16 else None
    if not training:
        return
    network.flash_from = _flash_from(network, args.flash_attention, device, dtype)
    if args.compile:
        if obstacle := compiler_obstacle(device):
            raise UserError(f"--compile does not work here: {obstacle}. Remove the flag.")
        network.compiled = True
        logger.info("the first update compiles the layers")
        if device.type == "cpu":
            logger.warning("--compile is meant for a GPU, and is likely to slow a CPU down")


def _product_dtype(args: Namespace, device: torch.device, training: bool) -> torch.dtype:
    if args.fp16:
        return torch.float16
    if args.precision == "auto" and training:
        dtype = hardware.fastest_training_dtype(device)
    else:
        dtype = torch.bfloat16 if args.precision == "bf16" or args.bf16 else torch.float32
    logger.info(f"matrix products in {str(dtype).removeprefix('torch.')}", extra={"is_detail": True})
    return dtype


def _flash_from(network: Network, choice: str, device: torch.device, dtype: torch.dtype) -> int | None:
    stacks = [stack for stack in (network.spec.encoder, network.spec.decoder) if stack and stack.kind == "transformer"]
    if choice == "never" or not stacks or (choice == "auto" and device.type == "cpu"):
        return None
    for stack in stacks:
        if obstacle := flash_obstacle(device, dtype, stack.head_width):
            if choice == "always":
                raise UserError(f"--flash-attention always does not work here: {obstacle}. Remove the flag.")
            logger.info(f"no flash attention: {obstacle}", extra={"is_detail": True})
            return None
    length = 1 if choice == "always" else WORTHWHILE_LENGTH
    logger.info(f"flash attention from a length of {length}", extra={"is_detail": True})
    return length
