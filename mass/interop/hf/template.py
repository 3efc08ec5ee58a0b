"""An imported model's `FrameSpec`, from its tokenizer's template and its configured token ids."""

from dataclasses import replace
from typing import Any

from mass.errors import UserError
from mass.interop.hf.family import FRAME_KEY, Config, Family, inexpressible
from mass.spec import FrameSpec
from mass.text.published import get_stop_ids
from mass.text.template import Pieces, Template, split_at_texts
from mass.vocab import Vocab


def count_segments(template: Template, vocab: Vocab, origin: str) -> int:
    """Return how many segment embeddings `template` uses. We can give segment 1 to the second text and what follows."""
    contents, segments = zip(*template.pair, strict=True)
    if any(piece.segment for piece in template.single):
        raise _reject_template(template.single, vocab, origin)
    if not any(segments):
        return 1
    if "B" not in contents or segments != tuple(int(index >= contents.index("B")) for index in range(len(contents))):
        raise _reject_template(template.pair, vocab, origin)
    return 2


def build_frame(
    family: Family, config: Config, generation: Config, vocab: Vocab, template: Template | None, origin: str
) -> FrameSpec:
    """`generation` holds the generation settings. Without a `template`, the family's usual one is assumed."""
    stored = FrameSpec.from_dict(config[FRAME_KEY]) if FRAME_KEY in config else None
    frame = stored or family.frame
    if template:
        frame = _apply_template(frame, family, template, vocab, origin)
        if not stored and "lm" not in family.heads:
            frame = replace(frame, extra_token_to="longer")
    if "lm" in family.heads:
        stop_ids = tuple(get_stop_ids(config, generation, len(vocab)))
        frame = replace(frame, stop_tokens=() if stop_ids == (vocab.eos,) else stop_ids)
    if "decoder" not in family.sides:
        return frame
    forced = generation.get("forced_bos_token_id")
    if forced not in (None, vocab.bos):
        raise inexpressible("forced_bos_token_id", forced, origin)
    frame = replace(frame, target_start=forced is not None or bool(stored and stored.target_start and not generation))
    candidates = (part.get(key) for part in (generation, config) for key in ("decoder_start_token_id", "bos_token_id"))
    start = next((index for index in candidates if index is not None), None)
    if start is None or (stored and start == stored.get_decoder_start_id(vocab.bos, vocab.eos)):
        return frame
    if type(start) is not int or start not in range(len(vocab)):
        raise inexpressible("decoder_start_token_id", start, origin)
    return replace(frame, decoder_start="eos" if start == vocab.eos else "bos" if start == vocab.bos else start)


def _apply_template(frame: FrameSpec, family: Family, template: Template, vocab: Vocab, origin: str) -> FrameSpec:
    runs = split_at_texts(template.single)
    if len(runs) != 2 or runs[0] not in ((), (vocab.bos,)) or runs[1] not in ((), (vocab.eos,)):
        raise _reject_template(template.single, vocab, origin)
    is_language_model = "lm" in family.heads and "decoder" not in family.sides
    fields: dict[str, Any] = {"prompt_end" if is_language_model else "source_end": bool(runs[1])}
    fields |= {"source_start": bool(runs[0]), "truncation_side": template.truncation_side, "pair_tokens": ()}
    frame = replace(frame, **fields)

    pair_runs = split_at_texts(template.pair)
    is_ordered = [content for content, _ in template.pair if isinstance(content, str)] == ["A", "B"]
    if is_ordered:
        separated = replace(frame, pair_separators=len(pair_runs[1]))
        if separated.get_pair_tokens(vocab.bos, vocab.eos) == pair_runs:
            return separated
    if "lm" in family.heads:  # it has never read a pair, so fine-tuning may separate one in the usual way
        return frame
    if not is_ordered:
        raise _reject_template(template.pair, vocab, origin)
    return replace(frame, pair_tokens=pair_runs)


def _reject_template(pieces: Pieces, vocab: Vocab, origin: str) -> UserError:
    words = (f"{vocab.tokens[c] if isinstance(c, int) else f'${c}'}:{segment}" for c, segment in pieces)
    return UserError(
        f"The tokenizer of {origin} has the post_processor template `{' '.join(words)}`, which is not supported."
    )
