"""The presets, and how flags and an objective make a model of one."""

from collections.abc import Mapping
from dataclasses import replace

from mass.errors import UserError
from mass.items.settings import Settings
from mass.items.table import OBJECTIVES
from mass.spec import ANY_LANGUAGE, ModelSpec
from mass.vocab import Vocab
from mass.zoo.blueprint import SWITCHES, Blueprint
from mass.zoo.presets import PRESETS

FROM_START = "mass_start"  # the architecture of the weights that a run starts from

_NEEDS = {
    "full": "predicts hidden tokens from both sides",
    "causal": "predicts each next token, which any other encoder would already see",
    "prefix": "predicts the second text token by token, and reads the first whole",
    "two_way": "predicts the next and the previous token, which takes two separate recurrent stacks",
}


def check_fit(blueprint: Blueprint, task: str) -> None:
    """Refuse a network that cannot do the task, or that would see its answers."""
    needed, encoder = OBJECTIVES[task].network, blueprint.encoder
    if (needed == "seq2seq") != bool(blueprint.decoder):
        has, flag = ("has one", "none") if blueprint.decoder else ("has none", "transformer")
        needs = "has no use for" if blueprint.decoder else "needs"
        raise UserError(f"--task {task} {needs} a decoder, and this model {has}. Choose another, or --decoder {flag}.")
    # Plain continuation is the prefix objective with less to see.
    if needed in _NEEDS and encoder.mask != needed and (needed, encoder.mask) != ("prefix", "causal"):
        raise UserError(
            f"--task {task} {_NEEDS[needed]}, so it needs --encoder-mask {needed}; this encoder's is {encoder.mask}."
        )


def adapted(start: ModelSpec, task: str) -> Blueprint:
    """A trained model, changed as far as its weights allow to suit another objective."""
    blueprint = Blueprint.of(replace(start, training=replace(start.training, hidden_token=None)))
    needed = OBJECTIVES[task].network
    if needed == "seq2seq":
        return blueprint
    if start.decoder:
        blueprint = replace(blueprint, decoder=None, heads=Blueprint(start.embedding, start.encoder).heads)
    if start.encoder.kind == "transformer" and needed in ("full", "causal", "prefix"):
        blueprint = blueprint.but(encoder_mask=needed)
    return blueprint


def typed_switches(flags: Mapping[str, str | None]) -> dict[str, object]:
    """The model flags among those of a command line, typed."""
    values: dict[str, object] = {}
    for flag, text in flags.items():
        name = flag.replace("-", "_")
        switch = SWITCHES.get(name.removeprefix("no_"))
        if switch and switch.kind is bool:
            values[name.removeprefix("no_")] = not name.startswith("no_")
        elif switch:
            values[name] = text if isinstance(switch.kind, tuple) else switch.kind(text)
    return values


def spec_of(flags: Mapping[str, str | None], vocab: Vocab) -> ModelSpec:
    """The one-vocabulary model that these flags describe. They name at least "arch" and "task"."""
    blueprint, task = PRESETS[str(flags["arch"])].blueprint.but(**typed_switches(flags)), str(flags["task"])
    check_fit(blueprint, task)
    return blueprint.spec({ANY_LANGUAGE: vocab}, OBJECTIVES[task].heads(Settings(**OBJECTIVES[task].defaults)))
