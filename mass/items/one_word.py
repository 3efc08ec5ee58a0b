"""Short pieces of documents, with one hidden token in each."""

from dataclasses import replace
from functools import partial

from mass.items.blocks import plan_masked_lm
from mass.items.masking import masker
from mass.items.plan import Planned, Text
from mass.items.settings import Settings
from mass.objectives.one_word import one_word


def plan_one_word(text: Text, settings: Settings) -> Planned:
    # This is one token of a full piece, and a shorter piece never gets fewer than one.
    settings = replace(settings, mask_share=1 / settings.tokens_per_sample)
    return replace(plan_masked_lm(text, settings), make=partial(one_word, masker=masker(text, settings)))
