"""A tokenizer of ours as the two files that Transformers' AutoTokenizer loads."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from mass.errors import UserError
from mass.text.json_values import read_json
from mass.text.pieces import CONTINUATION, CONTINUED
from mass.text.pipeline import METASPACE, added_token, added_tokens_of
from mass.text.published import MARKERS_KEY, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE
from mass.text.subwords import STAND_INS, SentencePiece, any_of, hide_reserved, read_codes
from mass.text.tokenizer import load_tokenizer
from mass.text.wordpiece import bert_description, wordpiece_model
from mass.vocab import ROLES, Vocab

_AT_SPACES = {"type": "WhitespaceSplit"}
_WORD_END = "</w>"
_LONGEST_WORD = 100_000  # the library's WordPiece gives up on a longer word, and ours never does


class Frame(Protocol):
    """What is needed of a `FrameSpec`."""

    @property
    def source_start(self) -> bool: ...

    @property
    def source_end(self) -> bool: ...

    @property
    def truncation_side(self) -> str: ...

    def get_pair_tokens(self, bos: int, eos: int) -> tuple[tuple[int, ...], ...]: ...


def export_tokenizer(
    settings: Mapping[str, Any],
    tokenizer_folder: Path,
    vocab: Vocab,
    frame: Frame,
    out: Path,
    *,
    adds_end: bool,
    segments: bool,
) -> None:
    """`adds_end` says whether a single text gets the end token, and `segments` whether a pair has segment ids."""
    if "segment" in settings:
        raise _inexpressible(f"cuts Chinese into words with {settings['segment']}", "--segment")
    load_tokenizer(tokenizer_folder, settings)  # it explains settings and files that cannot be used
    description = _description(settings, tokenizer_folder, vocab)
    description["post_processor"] = _templates(vocab, frame, adds_end, segments)

    roles = dict(zip(ROLES, vocab.special_ids, strict=True))
    if not vocab.has_mask:
        del roles["mask"]
    if frame.source_start:
        roles |= {"cls": vocab.bos, "sep": vocab.eos}
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",  # a family's own class would rebuild the pipeline its way
        **{f"{role}_token": vocab.tokens[index] for role, index in roles.items()},
        "model_input_names": ["input_ids", *["token_type_ids"] * segments, "attention_mask"],
        "clean_up_tokenization_spaces": settings.get("clean_up_spaces", False),
        "truncation_side": frame.truncation_side,
    }
    if "marker_tokens" in settings:  # they are written as ordinary added tokens, which split_special_tokens keeps whole
        config[MARKERS_KEY] = settings["marker_tokens"]
    (out / TOKENIZER_FILE).write_bytes(json.dumps(description, ensure_ascii=False).encode())
    (out / TOKENIZER_CONFIG_FILE).write_bytes(json.dumps(config, indent=2).encode() + b"\n")


def _description(settings: Mapping[str, Any], folder: Path, vocab: Vocab) -> dict[str, Any]:
    added, later = settings.get("added_tokens", []), settings.get("later_tokens", [])
    ids = {token: index for index, token in enumerate(vocab.tokens)}
    whole_pieces = {"type": "WordLevel", "vocab": ids, "unk_token": vocab.tokens[vocab.unk]}
    inner = [*map(hide_reserved, added), *later]  # for the schemes that keep these tokens inside their words
    match settings["subwords"]:
        case "published":
            description = read_json(folder / settings["model"])
        case "bert":
            description = bert_description(Vocab.load(folder / settings["model"]).tokens, settings["lowercase"])
        case "sentencepiece":
            merges = SentencePiece(folder / settings["model"]).merges()
            model = _bpe(ids, merges, vocab, fuse_unk=True, ignore_merges=bool(inner))
            description, later = _marking_starts(model, any_of(inner) if inner else None), []
        case "char":
            description, later = _marking_starts(whole_pieces, any_of(inner) + "|."), []
        case "space":
            description, later = _ours(whole_pieces, decoder=None), []
        case "wordpiece":
            # Longest match finds a token inside a word only if no other piece can run into it.
            if wordlike := [token for token in added if token[0].isalnum()]:
                raise _inexpressible(f"finds the added token {wordlike[0]} inside WordPiece words", "--add-tokens")
            model = wordpiece_model(vocab.tokens, vocab.tokens[vocab.unk], _LONGEST_WORD)
            description = _ours(model, {"type": "WordPiece", "prefix": CONTINUATION, "cleanup": False})
        case _:
            if added or later:
                raise _inexpressible("has added tokens beside subword-nmt's merges", "--add-tokens")
            description = _subword_nmt(folder / settings["model"], vocab)

    description["added_tokens"] += [added_token(ids[token], token, special=False) for token in later]
    return description | {"added_tokens": added_tokens_of(vocab, description)}


def _ours(
    model: Mapping[str, Any],
    decoder: Mapping[str, Any] | None,
    normalizers: Sequence[Mapping[str, Any]] = (),
    splitters: Sequence[Mapping[str, Any]] = (),
) -> dict[str, Any]:
    separators = {"type": "Replace", "pattern": {"Regex": r"[\x1c-\x1f]"}, "content": " "}  # spaces only to Python
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": [separators, *normalizers]},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [_AT_SPACES, *splitters]},
        "decoder": decoder,
        "model": model,
    }


def _marking_starts(model: Mapping[str, Any], isolated: str | None) -> dict[str, Any]:
    """`isolated` is a pattern for the parts of a word that the model must see alone."""

    def replace(old: str, new: str) -> dict[str, Any]:
        return {"type": "Replace", "pattern": {"String": old}, "content": new}

    hide = [replace(reserved, stand_in) for reserved, stand_in in STAND_INS.items()]
    restore = [replace(stand_in, reserved) for reserved, stand_in in STAND_INS.items()]
    isolate = {"type": "Split", "pattern": {"Regex": isolated}, "behavior": "Isolated", "invert": False}
    decoder = {"type": "Sequence", "decoders": [METASPACE, *restore]}
    return _ours(model, decoder, hide, [METASPACE, isolate] if isolated else [METASPACE])


def _subword_nmt(codes: Path, vocab: Vocab) -> dict[str, Any]:
    """The library marks a word's last piece, as the codes file does: rain@@ bow -> rain bow</w>"""

    def spelling(index: int, token: str) -> str:
        if index in vocab.control_ids:
            return token
        return token.removesuffix(CONTINUED) if token.endswith(CONTINUED) else token + _WORD_END

    ids = {spelling(index, token): index for index, token in enumerate(vocab.tokens)}
    header, *rules = read_codes(codes)
    merges = [tuple(rule.split(" ")) for rule in dict.fromkeys(rules)]
    if header.split() != ["#version:", "0.2"]:
        raise _inexpressible("has subword-nmt codes from before version 0.2", "those codes")
    if len(ids) < len(vocab):
        raise _inexpressible("has a subword-nmt piece that spells a special token", "--subwords subword-nmt")
    if lacking := [piece for pair in merges for piece in (*pair, "".join(pair)) if piece not in ids]:
        raise _inexpressible(
            f"has subword-nmt merges that need {lacking[0]}, which its dictionary lacks", "those codes"
        )
    return _ours(_bpe(ids, merges, vocab, end_of_word_suffix=_WORD_END), {"type": "BPEDecoder", "suffix": _WORD_END})


def _bpe(ids: Mapping[str, int], merges: Sequence[Sequence[str]], vocab: Vocab, **options: Any) -> dict[str, Any]:
    return {"type": "BPE", "unk_token": vocab.tokens[vocab.unk], **options, "vocab": ids, "merges": merges}


def _templates(vocab: Vocab, frame: Frame, adds_end: bool, segments: bool) -> dict[str, Any]:
    def special(index: int, segment: int) -> dict[str, Any]:
        return {"SpecialToken": {"id": vocab.tokens[index], "type_id": segment}}

    def text(name: str, segment: int) -> dict[str, Any]:
        return {"Sequence": {"id": name, "type_id": segment}}

    before, between, after = frame.get_pair_tokens(vocab.bos, vocab.eos)
    if not adds_end and frame.source_end:  # a language model continues the second text
        after = ()
    pair = [*(special(i, 0) for i in before), text("A", 0), *(special(i, 0) for i in between)]
    tokens = {vocab.tokens[index]: index for index in (vocab.bos, vocab.eos, *before, *between, *after)}
    return {
        "type": "TemplateProcessing",
        "single": [*[special(vocab.bos, 0)] * frame.source_start, text("A", 0), *[special(vocab.eos, 0)] * adds_end],
        "pair": [*pair, text("B", int(segments)), *(special(index, int(segments)) for index in after)],
        "special_tokens": {token: {"id": token, "ids": [index], "tokens": [token]} for token, index in tokens.items()},
    }


def _inexpressible(feature: str, cause: str) -> UserError:
    return UserError(
        f"This model's tokenizer {feature}. A {TOKENIZER_FILE} cannot express that, so Transformers would give the "
        f"model other tokens than it knows. Only a model whose data was prepared without {cause} can be exported."
    )
