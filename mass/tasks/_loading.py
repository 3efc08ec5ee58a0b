"""`--path` under this plugin's tasks: it may name model folders, and a wrong file is refused briefly."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, options
from fairseq.tasks import TASK_REGISTRY

from mass.errors import UserError
from mass.inference.checkpoint import PREFIX, Checkpoint
from mass.inference.folder import StoredModel
from mass.items.settings import Settings
from mass.models._flags import is_xtransformer
from mass.nn.weights import blank_network, check_weights
from mass.spec import ANY_LANGUAGE, ModelSpec
from mass.steps import STEP_FLAGS
from mass.store.folder import DataFolder
from mass.tasks.base import MassTask
from mass.tasks.zoo import ZooTask
from mass.zoo import check_fit
from mass.zoo.blueprint import Blueprint

# What a checkpoint would hold and a model folder does not record. The sizes come from the spec, not from --arch.
_STAND_IN_FLAGS = ("--arch=xtransformer", "--criterion=label_smoothed_cross_entropy")
_USUAL_TASK, _PRETRAINING_TASK = "xmasked_seq2seq", "masked_s2s"
_CHOOSE_STEPS = ("source_lang", *STEP_FLAGS)


def accept_model_folders() -> None:
    load_other = checkpoint_utils.load_model_ensemble_and_task

    def load(
        filenames: Sequence[str | None],
        arg_overrides: dict[str, Any] | None = None,
        task: Any = None,
        strict: bool = True,
        suffix: str = "",
        num_shards: int = 1,
        state: Any = None,
    ) -> tuple[list[Any], Any, Any]:
        # fairseq-validate has no task yet, and passes its command line as overrides.
        flags = vars(getattr(task, "args", Namespace())) if task else arg_overrides or {}
        if state is not None or not issubclass(TASK_REGISTRY.get(flags.get("task"), object), MassTask):
            return load_other(filenames, arg_overrides, task, strict, suffix, num_shards, state)
        if not task and arg_overrides and any(map(flags.get, (*_CHOOSE_STEPS, "valid_lang_pairs"))):
            # What this command line asks to score replaces what training scored, and is not mixed with it.
            unset: dict[str, Any] = {"valid_lang_pairs": "", "source_lang": None, "target_lang": None}
            if any(map(flags.get, STEP_FLAGS)):
                unset |= dict.fromkeys(STEP_FLAGS, "") | {"eval_bleu": False, "eval_rouge": False}
            arg_overrides = unset | arg_overrides
        models, cfg = [], None
        for name in filenames:
            if not name:
                raise UserError("--path is required.")
            if Path(name).is_dir():
                state, file_suffix = _as_checkpoint(Path(name), flags, arg_overrides or {}), ""
            else:
                _check(Checkpoint.read(Path(name.replace(".pt", f"{suffix}.pt")), "--path"), flags, name)
                state, file_suffix = None, suffix
            (model,), cfg, task = load_other([name], arg_overrides, task, strict, file_suffix, num_shards, state)
            models.append(model)
        return models, cfg, task

    checkpoint_utils.load_model_ensemble_and_task = load


def default_validation_flags() -> None:
    """fairseq-validate crashes without `--task` or a batch size. It is the only command with no default task."""
    parse = options.parse_args_and_arch

    def parse_with_defaults(parser: ArgumentParser, *args: Any, **kwargs: Any) -> Namespace:
        if parser.get_default("task") is None:
            parser.set_defaults(task=_USUAL_TASK, max_tokens=4096)
        flags = parse(parser, *args, **kwargs)
        if kwargs.get("suppress_defaults") and parser.get_default("task") == _USUAL_TASK:
            vars(flags).setdefault("task", _USUAL_TASK)
        return flags

    options.parse_args_and_arch = parse_with_defaults


def _check(model: Checkpoint | StoredModel, flags: Mapping[str, Any], name: str) -> None:
    check_weights(blank_network(model.spec), model.weights, f"The model in {name}")
    _check_task(model.spec, flags, name)


def _check_task(spec: ModelSpec, flags: Mapping[str, Any], name: str) -> None:
    """Pre-training on unnamed text has other files and flags than the tasks with languages."""
    task = TASK_REGISTRY[flags["task"]]
    if issubclass(task, ZooTask):
        check_fit(Blueprint.of(spec), task.name)
        if missing := set(task.objective.heads(Settings(**task.objective.defaults))) - spec.heads.keys():
            raise UserError(f"{name} has no {min(missing)} head for --task {task.name}. Name its own task.")
    elif not is_xtransformer(spec) and ANY_LANGUAGE in spec.languages and flags["task"] != _PRETRAINING_TASK:
        raise UserError(f"{name} is a model of the zoo. Name its task with --task, or use `mass evaluate`.")
    elif ANY_LANGUAGE in spec.languages and flags["task"] != _PRETRAINING_TASK:
        raise UserError(
            f"{name} is only pre-trained. Validate it with --task {_PRETRAINING_TASK}, "
            "or fine-tune it with --load-from-pretrained-model."
        )
    elif ANY_LANGUAGE not in spec.languages and flags["task"] == _PRETRAINING_TASK:
        raise UserError(f"{name} was not trained with --task {_PRETRAINING_TASK}. Name the task it was trained with.")


def _as_checkpoint(folder: Path, flags: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    model = StoredModel.read(folder)
    _check(model, flags, str(folder))
    model.check_tokenizers(DataFolder(TASK_REGISTRY[flags["task"]].data_paths(flags["data"])[0]))
    parser = options.get_training_parser()
    parser.set_defaults(mass_spec=model.spec.to_dict())  # before the architecture function, which then asks no more
    args = options.parse_args_and_arch(parser, [f"--task={flags['task']}", *_STAND_IN_FLAGS, "--", flags["data"]])
    args.max_source_positions, args.max_target_positions = model.spec.max_lengths
    if not any(map(overrides.get, _CHOOSE_STEPS)):
        args.mt_steps = ",".join("-".join(route) for route in model.directions)
        if not model.directions:
            languages = model.spec.languages.items()
            args.mass_steps = ",".join(f"{name}-{name}" for name, lang in languages if lang.encoder and lang.decoder)
    vars(args).update(overrides)
    return {"args": args, "model": {PREFIX + name: tensor for name, tensor in model.weights.items()}}
