"""Which family of Transformers computes what a spec describes, and why the others do not."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mass.errors import UserError
from mass.interop import ctranslate2
from mass.interop.hf.families import FAMILIES
from mass.interop.hf.family import Family, settings_of
from mass.interop.onnx.export import find_export_problem
from mass.spec import ModelSpec
from mass.vocab import Vocab
from mass.zoo.blueprint import SWITCHES

# A head that only helps pre-training along. An export leaves it out.
DISPENSABLE_HEADS = ("boundary",)

NO_EXPORT_ADVICE = "No other export format takes it either; run its model directory with `mass.load` or the commands."
_TRANSLATION_HINT = (
    "A translation model fits if it is trained with `mass train --arch xtransformer` (as FSMT) or "
    "`--arch mass_translator --encoder-learned-pos --decoder-learned-pos` (as PEGASUS)."
)


class Misfit(NamedTuple):
    place: str
    ours: Any
    theirs: Any

    def __str__(self) -> str:
        return f"{self.place.replace('.', ' ')} is {self.ours} here and {self.theirs} there"


def choose_family(spec: ModelSpec, vocabs: Sequence[Vocab]) -> Family:
    """`vocabs` are the source's and the target's."""
    if spec.encoder.kind != "transformer":
        kind = "recurrent" if spec.encoder.is_recurrent else "convolutional"
        raise UserError(
            f"No family of Transformers has a {kind} encoder ({spec.encoder.kind}). {_suggest_format(spec)}"
        )
    kin = [family for family in FAMILIES if family.sides == tuple(spec.stacks) and family.suits(spec, vocabs[0])]
    misfits = {family.name: _misfits(family, spec, vocabs) for family in kin}
    for family in kin:
        if not misfits[family.name]:
            return family
    # What no flag can change weighs most. Of equals, the last is the most general.
    nearest = min(reversed(misfits), key=lambda name: (sum(not _flag(m) for m in misfits[name]), len(misfits[name])))
    reasons = "; ".join(map(str, misfits[nearest]))
    raise UserError(
        f"No family of Transformers computes this model. The nearest is {nearest}, but {reasons}. "
        + _advice(spec, misfits[nearest])
    )


def _misfits(family: Family, spec: ModelSpec, vocabs: Sequence[Vocab]) -> list[Misfit]:
    """A family fits if its own configuration of the model reads back as the same model."""
    ours = settings_of(spec)
    theirs = family.settings(family.config(ours, {"vocab_size": len(vocabs[0])}), "the export")
    for side in family.sides:
        if ours[f"{side}.positions"] in family.positions:
            theirs[f"{side}.positions"] = ours[f"{side}.positions"]
    if not ours["embedding.segments"]:
        del theirs["embedding.segments"]  # written as zeros
    # Language vectors are folded into the word tables; the others have no bearing on the outputs.
    harmless = (".languages", ".max_length", ".kernel", ".block", ".kernels", ".padded")
    misfits = [
        Misfit(place, ours[place], value)
        for place, value in theirs.items()
        if ours[place] != value and not place.startswith("training.") and not place.endswith(harmless)
    ]
    if family.first_position is None and any(v.pad in (v.bos, v.eos) or v.pad != vocabs[0].pad for v in vocabs):
        misfits.append(Misfit("the padding token", "also another token", "one id of its own"))
    return misfits + _head_misfits(family, spec)


def _head_misfits(family: Family, spec: ModelSpec) -> list[Misfit]:
    misfits = []
    for name, head in spec.heads.items():
        theirs = family.heads.get(name)
        if theirs is None:
            misfits += [] if name in DISPENSABLE_HEADS else [Misfit(f"the {name} head", "present", "absent")]
        elif head.bias > theirs.bias:
            misfits.append(Misfit("heads.bias", True, False))
        elif head.transform != theirs.transform:
            misfits.append(Misfit("heads.transform", head.transform, theirs.transform))
        elif head.transform and family.head_activation not in (None, spec.encoder.activation):
            misfits.append(Misfit("encoder.activation", spec.encoder.activation, family.head_activation))
    if family.pooler and spec.pooler and any(head.reads_pooled for head in spec.heads.values()):
        pairs = ((name, getattr(spec.pooler, name), value) for name, value in vars(family.pooler).items())
        misfits += [Misfit(f"pooler.{name}", ours, theirs) for name, ours, theirs in pairs if ours != theirs]
    return misfits


def _advice(spec: ModelSpec, misfits: Sequence[Misfit]) -> str:
    if spec.decoder and not spec.frame.source_start and len(spec.languages) > 1:  # presets have a start token
        return f"{_TRANSLATION_HINT} {_suggest_format(spec)}"
    flags = [_flag(misfit) for misfit in misfits]
    if not all(flags):
        return _suggest_format(spec)
    return (
        f"It would fit if it were trained with `mass train {' '.join(dict.fromkeys(flags))}`. {_suggest_format(spec)}"
    )


def _suggest_format(spec: ModelSpec) -> str:
    if not find_export_problem(spec):
        return "Try --to onnx."
    return NO_EXPORT_ADVICE if ctranslate2.inexpressible(spec) else "Try --to ctranslate2."


def _flag(misfit: Misfit) -> str:
    """The one that sets the family's value, or nothing."""
    part, _, field = misfit.place.partition(".")
    wanted = {misfit.place, f"stacks.{field}" if part in ("encoder", "decoder") else misfit.place}
    for name, switch in reversed(SWITCHES.items()):
        if wanted & set(switch.places.split()) and misfit.theirs is not None:
            flag = name.replace("_", "-")
            return (
                f"--{flag} {misfit.theirs}" if switch.kind is not bool else f"--{'' if misfit.theirs else 'no-'}{flag}"
            )
    return ""
