"""`--arch mass_translator`: `xtransformer` with the changes that make it learn faster."""

from argparse import Namespace

from fairseq.models import register_model_architecture

from mass.models.presets import NOT_ROTARY
from mass.models.xtransformer import xtransformer

_OTHER_POSITIONS = (*NOT_ROTARY, "decoder_learned_pos")


@register_model_architecture("mass", "mass_translator")
def translator(args: Namespace) -> None:
    flags = vars(args)
    flags.update(encoder_normalize_before=True, decoder_normalize_before=True)
    flags.setdefault("rotary_positions", not any(map(flags.get, _OTHER_POSITIONS)))
    xtransformer(args)
