"""The special tokens that a model expects around its texts."""

from dataclasses import replace

import numpy as np

from mass.example import Example, Ints
from mass.spec import FrameSpec
from mass.vocab import Vocab


def truncate(ids: Ints, length: int, frame: FrameSpec) -> Ints:
    """Keep at most `length` of `ids`, removing the others from `frame.truncation_side`."""
    length = max(0, length)
    return ids[:length] if frame.truncation_side == "right" else ids[max(0, len(ids) - length) :]


def single(ids: Ints, vocab: Vocab, frame: FrameSpec, limit: int | None = None) -> Ints:
    """An encoder's input of at most `limit` tokens. The text is truncated, and the special tokens stay.

    A B  ->  <s> A B </s>

    An encoder cannot read an empty sequence, so a blank text without special tokens becomes the end token.
    """
    kept = ids if limit is None else truncate(ids, limit - single_specials(frame), frame)
    start = int(frame.source_start)
    tokens = np.empty(max(1, len(kept) + single_specials(frame)), np.int64)
    tokens[-1] = vocab.eos
    tokens[:start] = vocab.bos
    tokens[start : start + len(kept)] = kept
    return tokens


def pair(first: Ints, second: Ints, vocab: Vocab, frame: FrameSpec, limit: int | None = None) -> tuple[Ints, int]:
    """An encoder's input, and where its second text starts. The longer text is truncated first.

    A B, X  ->  <s> A B </s> X </s>,  4
    """
    if limit is not None and len(first) + len(second) > (room := max(0, limit - pair_specials(frame))):
        if frame.extra_token_to == "longer" and len(second) >= len(first):
            second_size, first_size = share_room(np.array(len(second)), np.array(len(first)), room)
        else:
            first_size, second_size = share_room(np.array(len(first)), np.array(len(second)), room)
        first, second = truncate(first, int(first_size), frame), truncate(second, int(second_size), frame)
    before, between, after = frame.get_pair_tokens(vocab.bos, vocab.eos)
    tokens = np.concatenate((before, first, between, second, after), dtype=np.int64, casting="unsafe")
    return tokens, len(before) + len(first) + len(between)


def single_specials(frame: FrameSpec) -> int:
    return frame.source_start + frame.source_end


def pair_specials(frame: FrameSpec) -> int:
    return sum(map(len, frame.get_pair_tokens(0, 0)))


def count_pair_suffix(frame: FrameSpec) -> int:
    """Return the number of special tokens after the second text of a pair."""
    return len(frame.get_pair_tokens(0, 0)[-1])


def share_room(first: Ints, second: Ints, room: int) -> tuple[Ints, Ints]:
    """Two lengths, after the longer (the second on a tie) has lost a token at a time until they fit together."""
    first = np.minimum(first, np.maximum(room - second, (room + 1) // 2))
    return first, np.minimum(second, room - first)


def framed(example: Example, frame: FrameSpec, source_vocab: Vocab, target_vocab: Vocab) -> Example:
    """A plain encoder-decoder example in a model's frame. Each side grows by one token at most.

    plain  A B </s>,  decoder  </s> X Y,  predicts  X Y </s>
    BART's  <s> A B </s>,  decoder  </s> <s> X Y,  predicts  <s> X Y </s>

    A decoder that starts in the middle of a sentence, as in MASS, keeps its tokens, and their positions move to where
    the frame puts them in plain translation.
    """
    assert example.decoder_tokens is not None
    tokens, inputs, positions = example.tokens, example.decoder_tokens, example.decoder_positions
    targets = example.targets
    if not frame.source_end and len(tokens) + frame.source_start > 1 and tokens[-1] == source_vocab.eos:
        tokens = tokens[:-1]
    if frame.source_start:
        tokens = _after(source_vocab.bos, tokens)
    if frame.decoder_start != "eos" or frame.target_start:
        if frame.target_start and positions is not None:
            positions = positions + 1
        is_first = example.decoder_positions is None or example.decoder_positions[0] == 0
        if is_first and inputs[0] == target_vocab.eos:
            inputs, start = inputs.copy(), frame.get_decoder_start_id(target_vocab.bos, target_vocab.eos)
            inputs[0] = target_vocab.bos if frame.target_start else start
            if frame.target_start:
                inputs = _after(start, inputs)
                positions = None if positions is None else _after(0, positions)
                targets = {"lm": replace(targets["lm"], values=_after(target_vocab.bos, targets["lm"].values))}
    return Example(tokens, targets, inputs, positions)


def _after(first: int, rest: Ints) -> Ints:
    joined = np.empty(len(rest) + 1, np.int64)
    joined[0], joined[1:] = first, rest
    return joined
