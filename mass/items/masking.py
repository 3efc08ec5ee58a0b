"""From settings to the way an objective selects and corrupts tokens."""

from mass.errors import UserError
from mass.items.plan import Text
from mass.items.settings import Settings
from mass.objectives.masked_lm import Masker
from mass.objectives.select import SpanLengths, UnitSelector, text_ids
from mass.text.whole_words import WordFinder


def require_mask(text: Text) -> None:
    if not text.vocab.has_mask:
        raise UserError(
            f"This task replaces text with a mask token, and the vocabulary of {text.folder.path} has none. "
            "Prepare the data with a vocabulary that has one, or choose a task without masks, such as lm or t5."
        )


def selector(text: Text, settings: Settings, spare_ends: bool = False) -> UnitSelector:
    units, words, spans = settings.mask_units, None, None
    if units in ("words", "word-spans"):
        manifest = text.folder.manifest
        words = WordFinder(text.vocab, manifest.tokenizers.get(text.route.source) if manifest else None)
    if units in ("spans", "word-spans"):
        spans = SpanLengths(settings.span_geo_prob, settings.span_max_length)
    return UnitSelector(text_ids(text.vocab), settings.mask_share, words, spans, spare_ends)


def masker(text: Text, settings: Settings, spare_ends: bool = False) -> Masker:
    require_mask(text)
    return Masker(text.vocab, selector(text, settings, spare_ends), settings.chances())
