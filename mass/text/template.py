"""What a Hugging Face tokenizer puts around one or two texts, and how it truncates them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from mass.errors import UserError

_UNLIMITED = 10**9  # Transformers stores 1e30 as the model_max_length of a tokenizer without a limit

BERT_LAYOUT = "cls A sep", "cls A sep B:1 sep:1"
ROBERTA_LAYOUT = "cls A sep", "cls A sep sep B sep"
_BARE_LAYOUT = "A", "A B:1"


class Piece(NamedTuple):
    content: int | str  # a token id, or the text "A" or "B"
    segment: int


Pieces = tuple[Piece, ...]


@dataclass(frozen=True)
class Template:
    single: Pieces
    pair: Pieces
    truncation_side: str
    max_length: int | None

    @classmethod
    def from_config(cls, single: Pieces, pair: Pieces, config: Mapping[str, Any]) -> "Template":
        """`config` is tokenizer_config.json with its defaults. Segment ids that the model never receives become 0."""
        if "token_type_ids" not in config["model_input_names"]:
            single, pair = (tuple(Piece(piece.content, 0) for piece in pieces) for pieces in (single, pair))
        if (side := config["truncation_side"]) not in ("left", "right"):
            raise UserError(f"The tokenizer's truncation_side must be left or right; found {side!r}.")
        length = config.get("model_max_length", config.get("max_len"))
        return cls(single, pair, side, int(length) if length and 0 < length < _UNLIMITED else None)

    @property
    def token_ids(self) -> set[int]:
        return {piece.content for piece in (*self.single, *self.pair) if isinstance(piece.content, int)}


def split_at_texts(pieces: Pieces) -> tuple[tuple[int, ...], ...]:
    """Return the runs of token ids around the texts.

    0 A 2 2 B 2  ->  (0,), (2, 2), (2,)
    """
    runs: list[list[int]] = [[]]
    for content, _ in pieces:
        if isinstance(content, int):
            runs[-1].append(content)
        else:
            runs.append([])
    return tuple(map(tuple, runs))


def parse_layout(layout: tuple[str, str], ids: Mapping[str, int]) -> tuple[Pieces, Pieces]:
    """Return the single and the pair template of a `layout` such as `BERT_LAYOUT`. `ids` resolves its token names."""

    def parse(template: str) -> Pieces:
        words = (word.partition(":") for word in template.split())
        return tuple(Piece(name if name in ("A", "B") else ids[name], int(segment or 0)) for name, _, segment in words)

    return parse(layout[0]), parse(layout[1])


def parse_post_processor(processor: Mapping[str, Any] | None) -> tuple[Pieces, Pieces]:
    """Return the single and the pair template of the `post_processor` of a tokenizer.json."""
    match processor:
        case None | {"type": "ByteLevel"}:
            return parse_layout(_BARE_LAYOUT, {})
        case {"type": "BertProcessing" | "RobertaProcessing" as kind, "cls": [_, cls], "sep": [_, sep]}:
            return parse_layout(BERT_LAYOUT if kind == "BertProcessing" else ROBERTA_LAYOUT, {"cls": cls, "sep": sep})
        case {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": tokens}:
            return _parse_pieces(single, tokens), _parse_pieces(pair, tokens)
        case {"type": "Sequence", "processors": processors}:
            adding = [step for step in processors if step["type"] != "ByteLevel"]
            if len(adding) < 2:
                return parse_post_processor(next(iter(adding), None))
    raise UserError(f"The tokenizer's post_processor is not supported: {str(processor)[:200]}")


def _parse_pieces(entries: list[dict[str, Any]], tokens: Mapping[str, Any]) -> Pieces:
    pieces = []
    for ((kind, entry),) in map(dict.items, entries):
        contents = [entry["id"]] if kind == "Sequence" else tokens[entry["id"]]["ids"]
        pieces += [Piece(content, entry["type_id"]) for content in contents]
    return tuple(pieces)
