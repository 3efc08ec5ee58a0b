"""Where the units of a text lie, as one number beside each token. Cutting or packing the text cuts the numbers alike.

A unit is a concept, or a word that is none. Byte n of a token's mark is the first stage of the unit of n + 1 words
that starts at the token, or 0 if there is none. The top bit is set on the last token of a word.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mass.example import Ints

LONGEST = 4  # words of a concept
MOST_STAGES = 127
_WORD_END = 1 << 31


class Units(NamedTuple):
    starts: Ints
    stops: Ints


def marks_of(stages: NDArray[np.uint8], bounds: Ints) -> NDArray[np.uint32]:
    """From `[words, LONGEST]` stages, and the first token of each word followed by the number of tokens."""
    marks = np.zeros(bounds[-1], np.uint32)
    marks[bounds[:-1]] = stages.view("<u4").ravel()
    marks[bounds[1:][stages[:, 0] > 0] - 1] |= np.uint32(_WORD_END)
    return marks


def eligible(marks: Ints, stage: int) -> Units:
    """The units of this stage and the earlier ones that lie wholly within these marks."""
    stages = (marks & (_WORD_END - 1)).astype("<u4").view(np.uint8)
    stages -= 1  # 0 becomes 255
    starts, more_words = np.divmod((stages < stage).nonzero()[0], LONGEST)
    ends = (marks >= _WORD_END).nonzero()[0]
    last_words = ends.searchsorted(starts) + more_words
    is_whole = last_words < len(ends)
    return Units(starts[is_whole], ends[last_words[is_whole]] + 1)
