"""Makes the unedited fairseq 0.12.2 run on current Python and torch.

A .start file (before Python 3.15, a .pth file) calls `install()` whenever Python starts, so this module imports nothing
that start-up has not already loaded and does nothing until someone imports fairseq. It lives outside the package
because fairseq refuses a `--user-dir` whose name is already imported.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def install() -> None:
    if not any(isinstance(finder, _FairseqFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _FairseqFinder())


class _FairseqFinder:
    """Finds fairseq through the other finders, then wraps its import in the repairs."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        repair = {"fairseq": _with_repairs, "fairseq.dataclass.utils": _with_optional_types}.get(name)
        if repair is None:
            return None
        found = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, found), None)
        if spec is not None and spec.loader is not None:
            spec.loader.exec_module = repair(spec.loader.exec_module)  # type: ignore[method-assign,assignment]
        return spec


def _with_repairs(exec_module: "Callable[[ModuleType], None]") -> "Callable[[ModuleType], None]":
    def exec_repaired(module: "ModuleType") -> None:
        import dataclasses

        import torch

        _silence_stale_warnings()
        _fork_workers()  # first, because importing fairseq settles the way
        vars(dataclasses).setdefault("_MISSING_TYPE", type(dataclasses.MISSING))  # fairseq imports it; 3.15 has none
        original = dataclasses.dataclass
        dataclasses.dataclass = _hashable_in_fairseq(original)
        # fairseq compiles a few small functions with TorchScript, which torch no longer has. They work without it.
        script = vars(torch.jit).setdefault("script", _as_it_is)
        try:
            exec_module(module)
        finally:
            if script is _as_it_is:
                del vars(torch.jit)["script"]
            dataclasses.dataclass = original
            # Modules that loaded meanwhile ran `from dataclasses import dataclass`; only fairseq's may keep ours.
            for name, loaded in list(sys.modules.items()):
                if not name.startswith("fairseq") and _is_wrapper(getattr(loaded, "__dict__", {}).get("dataclass")):
                    loaded.dataclass = original  # type: ignore[attr-defined]
        _allow_checkpoint_types()
        _disable_broken_fast_path()
        _find_installed_plugin()

    return exec_repaired


def _with_optional_types(exec_module: "Callable[[ModuleType], None]") -> "Callable[[ModuleType], None]":
    """fairseq knows `Optional[int]` by how it prints, and Python now prints it as `int | None`."""

    def exec_repaired(module: "Any") -> None:
        from typing import get_args

        exec_module(module)
        interpret = module.interpret_dc_type
        module.interpret_dc_type = lambda kind: get_args(kind)[0] if type(None) in get_args(kind) else interpret(kind)

    return exec_repaired


def _as_it_is(function: object) -> object:
    return function


def _is_wrapper(function: object) -> bool:
    return getattr(function, "__module__", None) == __name__


def _hashable_in_fairseq(original: "Any") -> "Any":
    """fairseq uses dataclass instances as field defaults, and Python rejects unhashable defaults."""

    def dataclass(cls: "type | None" = None, /, **options: bool) -> "Any":
        def decorate(cls: type) -> type:
            cls = original(cls, **options)
            if cls.__hash__ is None and cls.__module__.startswith("fairseq."):
                cls.__hash__ = object.__hash__
            return cls

        return decorate if cls is None else decorate(cls)

    return dataclass


def _silence_stale_warnings() -> None:
    """Drop warnings about fairseq's own code, which no user can act on."""
    import logging
    import warnings

    logging.getLogger("fairseq.tasks.text_to_speech").setLevel(logging.WARNING)  # asks for tensorboardX on import
    warnings.filterwarnings("ignore", message=r"hydra\.experimental\.\w+\(\) is no longer experimental")
    warnings.filterwarnings("ignore", message=r"Support for mismatched key_padding_mask and attn_mask")
    warnings.filterwarnings("ignore", message=r"\s*The version_base parameter is not specified")
    warnings.filterwarnings("ignore", message=r"\s*The strict flag in the compose API is deprecated")
    warnings.filterwarnings("ignore", message=r"\s*'.*' is validated against ConfigStore schema")
    warnings.filterwarnings("ignore", message=r"\s*In '?config'?: (Defaults list|Usage of deprecated keyword)")
    warnings.filterwarnings("ignore", message=r"'pin_memory' argument is set as true")
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"fairseq\.")


def allow_plain_types() -> None:
    """Name the plain containers that fairseq pickles, so that torch's safe loader can stay on. Needs no fairseq."""
    import argparse

    import numpy
    import torch

    # `--eval-bleu` logs numpy values.
    array, scalar = numpy.zeros(1).__reduce__()[0], numpy.float64(0).__reduce__()[0]
    dtypes = [type(numpy.dtype(name)) for name in ("bool", "int32", "int64", "float32", "float64")]
    arrays: list[Any] = [array, scalar, numpy.ndarray, numpy.dtype, *dtypes]
    torch.serialization.add_safe_globals([argparse.Namespace, *arrays])


def _allow_checkpoint_types() -> None:
    import collections
    import typing

    import omegaconf
    import torch
    from fairseq.distributed.utils import _TensorPlaceholder
    from fairseq.logging import meters

    allow_plain_types()
    # fairseq 0.7 stored its meters whole, under their old module name.
    old_meters = [
        (meter, f"fairseq.meters.{meter.__name__}")
        for meter in (meters.AverageMeter, meters.StopwatchMeter, meters.TimeMeter)
    ]
    # On resuming, rank 0 sends the other ranks the whole state, with its configuration already parsed.
    broadcast = [_TensorPlaceholder, typing.Any, collections.defaultdict, dict, list, int]
    broadcast += [omegaconf.DictConfig, omegaconf.ListConfig, omegaconf.AnyNode]
    broadcast += [omegaconf.base.ContainerMetadata, omegaconf.base.Metadata]
    torch.serialization.add_safe_globals([*old_meters, *broadcast])


def _disable_broken_fast_path() -> None:
    """A loaded post-norm `transformer` calls a private torch kernel whose signature has since changed."""
    from fairseq.modules.transformer_layer import TransformerEncoderLayerBase

    TransformerEncoderLayerBase.can_use_fastpath = property(lambda self: False, lambda self, value: None)


def _fork_workers() -> None:
    """fairseq's workers expect to inherit their data. Python's default would copy it, and import torch anew in each."""
    import multiprocessing

    if sys.platform == "linux":
        # Only the default changes, so a program can still choose with `set_start_method`.
        default: Any = multiprocessing.context._default_context
        default._default_context = multiprocessing.get_context("fork")


def _find_installed_plugin() -> None:
    """Let `--user-dir mass` mean the installed package, from any working directory."""
    from fairseq import utils

    import_other = utils.import_user_module

    def import_user_module(args: "Namespace") -> None:
        folder = getattr(args, "user_dir", None)
        if folder is not None and os.path.basename(os.path.normpath(folder)) == "mass":  # noqa: PTH119
            import mass

            mass.register()
        else:
            import_other(args)

    utils.import_user_module = import_user_module
