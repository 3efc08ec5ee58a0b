"""Where sentences end in a line of text, by rule. It reads natural and tokenized text, in either case."""

import re
from itertools import pairwise

_CLOSERS = "\"'”’»)\\]」』）"
_TITLES = "mr mrs ms dr prof st mt ft jr sr gen gov sen rep rev col lt sgt capt maj vs jan feb aug sept oct nov dec"

# An abbreviation is matched first, so that its period is passed over.
_END = re.compile(
    rf"""
    (?<![\w'’]) (?: (?:{"|".join(_TITLES.split())}|[^\W\d_]) \. (?![.{_CLOSERS}])   # Mr.  W.  U.S.
                  | [a-z] (?:[ ]\.[ ][a-z](?=[ ]\.))+ [ ]\. )                       # u . s .
    | (?P<end> [.!?…؟۔।॥։።]+ [{_CLOSERS}]* (?=\s|$) | [。！？｡။។]+ [{_CLOSERS}]* )
    """,
    re.VERBOSE | re.IGNORECASE,
)


def split_sentences(text: str) -> list[str]:
    """Dr. Lee left. "Why?" 下雨了。好  ->  [Dr. Lee left.] ["Why?"] [下雨了。] [好]"""
    bounds = [0, *(match.end() for match in _END.finditer(text) if match["end"]), len(text)]
    return [sentence for start, end in pairwise(bounds) if (sentence := text[start:end].strip())]


def with_sentence_end(text: str) -> str:
    """`text` with an end that `split_sentences` finds again: rain -> rain.   in the U.S. -> in the U.S. ."""
    endings = [text] if text.endswith(".") else [text, f"{text}."]
    return next((ended for ended in endings if split_sentences(f"{ended} x")[-1] == "x"), f"{text} .")
