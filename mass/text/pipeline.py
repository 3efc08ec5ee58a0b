"""The `published` scheme: the pipeline of a tokenizer.json, run by the `tokenizers` library."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from mass.errors import UserError
from mass.text.pieces import WORD_START
from mass.text.subwords import Span, Subwords
from mass.vocab import FILLER, Vocab

METASPACE = {"type": "Metaspace", "replacement": WORD_START, "prepend_scheme": "always", "split": True}

# Steps that act on each character or word alone.
_LOCAL_NORMALIZERS = {"BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Precompiled", "StripAccents"}
_SPACE_SPLITTERS = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
# Where Transformers removes spaces for a model that sets clean_up_tokenization_spaces, in its order.
_CLEANED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")

_PRINTABLE_BYTES = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHER_BYTES = sorted(set(range(256)) - set(_PRINTABLE_BYTES))
# The character that a byte-level vocabulary writes for each byte: a space is Ġ.
BYTE_SYMBOLS = {byte: chr(byte) for byte in _PRINTABLE_BYTES} | {b: chr(256 + n) for n, b in enumerate(_OTHER_BYTES)}


class Pipeline(Subwords):
    """Text that spells a special token is split like any other text."""

    def __init__(self, description: Mapping[str, Any], later_tokens: Sequence[str], clean_up_spaces: bool) -> None:
        from tokenizers import Tokenizer

        specials = {entry["content"] for entry in description["added_tokens"] if entry["special"]}
        if clashes := specials.intersection(later_tokens):
            raise UserError(f"{min(clashes)} is a special token of this model. Leave it out of the added tokens.")
        added = [entry for entry in description["added_tokens"] if not entry["special"]]
        added += [added_token(0, token, special=False) for token in later_tokens]  # the library numbers them
        model = _hiding(description["model"], specials)
        try:
            self._tokenizer = Tokenizer.from_str(json.dumps({**description, "model": model, "added_tokens": added}))
        except Exception as error:  # the library raises nothing more specific
            raise UserError(f"The model's tokenizer.json cannot be used ({error}). Download it again.") from None

        self._tokens: dict[int | None, str] = {index: token for token, index in ids_of(description["model"]).items()}
        self._spellings = {token: _spelling(token, description) for token in later_tokens}
        for token, spelling in self._spellings.items():
            if self._tokenizer.token_to_id(token) in self._tokens and not spelling.endswith(token):
                raise UserError(f"The vocabulary already uses {token} to stand for raw bytes, so it cannot be added.")
        self._tokens |= {self._tokenizer.token_to_id(entry["content"]): entry["content"] for entry in added}
        self._clean_up_spaces = clean_up_spaces
        self.looks_across_spaces = _looks_across_spaces(description, added)

    def split(self, word: str) -> list[str]:
        return [self._tokens[index] for index in self._tokenizer.encode(word, add_special_tokens=False).ids]

    def spans(self, word: str) -> list[Span]:
        return self._tokenizer.encode(word, add_special_tokens=False).offsets

    def join(self, pieces: Sequence[str]) -> str:
        spelled, decoder = [self._spellings.get(piece, piece) for piece in pieces], self._tokenizer.decoder
        text = decoder.decode(spelled) if decoder else " ".join(spelled)
        for spaced in _CLEANED if self._clean_up_spaces else ():
            text = text.replace(spaced, spaced.strip())
        return text


def added_token(index: int, token: str, *, special: bool) -> dict[str, Any]:
    """An entry of `added_tokens` that matches its exact spelling anywhere."""
    switches = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": index, "content": token, **switches, "special": special}


def added_tokens_of(vocab: Vocab, description: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The entries for the special tokens, and for all that the model does not list except the filler at the end."""
    known = {entry["id"]: entry for entry in description.get("added_tokens", ()) if entry["id"] < len(vocab)}
    listed = set(ids_of(description["model"]).values())
    end = next(index for index in range(len(vocab), 0, -1) if not FILLER.fullmatch(vocab.tokens[index - 1]))
    entries = []
    for index in sorted({*known, *vocab.control_ids, *range(max(listed) + 1, end)}):
        token = vocab.tokens[index]
        special = index in vocab.control_ids or (index not in listed and bool(FILLER.fullmatch(token)))
        entries.append({**known.get(index, added_token(index, token, special=special)), "special": special})
    return entries


def ids_of(model: Mapping[str, Any]) -> dict[str, int]:
    """A unigram model lists tokens with their scores. As in the library, a repeated token has its last id."""
    vocab = model["vocab"]
    return dict(vocab) if isinstance(vocab, dict) else {token: index for index, (token, _) in enumerate(vocab)}


def steps(stage: Mapping[str, Any] | None) -> Iterator[Mapping[str, Any]]:
    """The steps of a normalizer, pre-tokenizer or decoder, without the sequences that group them."""
    if stage and stage["type"] == "Sequence":
        for step in stage.get("normalizers") or stage.get("pretokenizers") or stage.get("decoders") or ():
            yield from steps(step)
    elif stage:
        yield stage


def _hiding(model: Mapping[str, Any], specials: Collection[str]) -> dict[str, Any]:
    """A model would find a special token in text, if it lists one. A space, which it never sees, prevents that."""
    hidden = {token: f" {token}" for token in specials}
    changed = dict(model)
    if isinstance(model["vocab"], dict):
        changed["vocab"] = {hidden.get(token, token): index for token, index in model["vocab"].items()}
    else:
        changed["vocab"] = [(hidden.get(token, token), score) for token, score in model["vocab"]]
    if model.get("unk_token") in hidden:
        changed["unk_token"] = hidden[model["unk_token"]]
    if "merges" in model:
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        changed["merges"] = [pair for pair in pairs if hidden.keys().isdisjoint((*pair, "".join(pair)))]
    return changed


def _spelling(token: str, description: Mapping[str, Any]) -> str:
    """What the decoder must be given to write a token that was added later."""
    kinds = {step["type"] for step in steps(description.get("decoder"))}
    if "ByteLevel" in kinds:
        return "".join(BYTE_SYMBOLS[byte] for byte in token.encode())
    # Such a pipeline drops the space before an added token.
    drops_spaces = any(step["type"] in _SPACE_SPLITTERS for step in steps(description.get("pre_tokenizer")))
    return WORD_START + token if "Metaspace" in kinds and drops_spaces else token


def _looks_across_spaces(description: Mapping[str, Any], added: Sequence[Mapping[str, Any]]) -> bool:
    """False only if a line gives the same ids when it is cut before its spaces, which lets callers cache words."""
    normalizers, splitters = list(steps(description.get("normalizer"))), list(steps(description.get("pre_tokenizer")))
    if not splitters or any(entry["rstrip"] or " " in entry["content"] for entry in added):
        return True
    if splitters[0]["type"] == "ByteLevel":
        return bool(normalizers) or not splitters[0].get("use_regex", True)

    def is_local(step: Mapping[str, Any]) -> bool:
        return step["type"] in _LOCAL_NORMALIZERS or " " not in step.get("pattern", {}).get("String", " ")

    starts_differently = any(step.get("prepend_scheme") == "first" for step in splitters)
    return splitters[0]["type"] not in _SPACE_SPLITTERS or starts_differently or not all(map(is_local, normalizers))
