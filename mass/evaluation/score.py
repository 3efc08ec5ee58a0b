"""What all metrics share: the checks on their input, and the form of a result."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar
from unicodedata import is_normalized, normalize

from mass.errors import UserError
from mass.text.lines import require_same_length
from mass.text.pieces import MARKS

logger = logging.getLogger(__name__)

References = Sequence[Sequence[str]]  # one sequence per reference set

_MAX_DECOMPOSED_RATIO = 0.05


@dataclass(frozen=True)
class Score:
    name: str
    score: float  # from 0 to 100
    signature: str  # the settings; scores are comparable only when these agree
    details: str = ""

    number_format: ClassVar[str] = ".2f"

    def __str__(self) -> str:
        value = format(self.score, self.number_format)
        return " ".join(filter(None, [f"{self.name} = {value}", self.details, f"[{self.signature}]"]))


class ErrorScore(Score):
    """An error in the units of the labels, which may have any magnitude."""

    number_format = ".4g"


def ready_to_score(hypotheses: Sequence[str], references: References) -> tuple[Sequence[str], References]:
    """Check the line counts, and return both sides as `align_texts` does, with a notice of each change."""
    sets = [(f"reference set {number}", len(lines)) for number, lines in enumerate(references, start=1)]
    require_same_length([("The hypothesis", len(hypotheses)), *sets])
    if not hypotheses or not any(line.strip() for lines in references for line in lines):
        raise UserError("There is nothing to score: the references are empty.")
    return align_texts(hypotheses, references, find_subword_marks(references), logger.warning)


def find_subword_marks(references: References) -> set[str]:
    return {mark for mark, (pattern, _) in MARKS.items() if any(map(pattern.search, chain.from_iterable(references)))}


def align_texts(
    hypotheses: Sequence[str],
    references: References,
    reference_marks: Collection[str],
    notify: Callable[[str], None] = lambda _: None,
) -> tuple[Sequence[str], References]:
    """Remove the differences that are not errors: subword pieces in `hypotheses`, and the Unicode normalization form.

    `reference_marks` are the subword marks that the references use too, which are text.
    """
    for mark, (pattern, join) in MARKS.items():
        if mark not in reference_marks and (marked := sum(bool(pattern.search(line)) for line in hypotheses)):
            notify(f"Joined the subword pieces marked with {mark} in {marked:,} of the lines before scoring.")
            hypotheses = [join(line) if pattern.search(line) else line for line in hypotheses]
            break
    if len(set(map(_is_composed, [hypotheses, *references]))) > 1:
        notify("The texts differ in their Unicode normalization form, so all were converted to NFC before scoring.")
        hypotheses, *references = ([normalize("NFC", line) for line in lines] for lines in (hypotheses, *references))
    return hypotheses, references


def _is_composed(lines: Sequence[str]) -> bool:
    """Real text has an occasional line in another form. It stays, so that the scores equal sacreBLEU's."""
    return sum(not is_normalized("NFC", line) for line in lines) <= _MAX_DECOMPOSED_RATIO * len(lines)
