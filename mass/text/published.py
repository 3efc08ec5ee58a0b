"""The tokenizer of a Hugging Face folder, as a vocabulary and settings of ours with the same ids."""

import json
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from mass.errors import UserError
from mass.text.bert import BertVocabulary
from mass.text.json_values import read_json
from mass.text.pipeline import added_token, added_tokens_of, ids_of
from mass.text.template import Template, parse_layout, parse_post_processor, split_at_texts
from mass.text.tokenizer import Tokenizer, published_tokenizer
from mass.text.tokenizer_classes import AS_WRITTEN, TokenizerClass, find_class, get_token_text
from mass.text.wordpiece import bert_description
from mass.vocab import BERT_SPECIALS, FILLER, SENTINELS, Vocab, dictionary_lines

logger = logging.getLogger(__name__)

TOKENIZER_FILE, TOKENIZER_CONFIG_FILE = "tokenizer.json", "tokenizer_config.json"
CONFIG_FILE, GENERATION_FILE = "config.json", "generation_config.json"
MARKERS_KEY = "mass_marker_tokens"  # of an exported tokenizer_config.json
_SPECIALS, _ADDED, _VOCAB = "special_tokens_map.json", "added_tokens.json", "vocab.txt"
TOKENIZER_FILES = (TOKENIZER_FILE, TOKENIZER_CONFIG_FILE, CONFIG_FILE, GENERATION_FILE, _SPECIALS, _ADDED, _VOCAB)

# For each role that the template leaves open: the keys that may name its token, and then its usual spellings.
# PEGASUS has two masks, and the one for sentences is the one that it is trained with.
_ROLES = {
    "bos": (("cls_token", "bos_token"), ("[CLS]", "<s>", "<|endoftext|>")),
    "pad": (("pad_token",), ("[PAD]", "<pad>")),
    "eos": (("eos_token", "sep_token"), ("</s>", "<|endoftext|>", "[SEP]")),
    "unk": (("unk_token",), ("[UNK]", "<unk>")),
    "mask": (("mask_token_sent", "mask_token"), ("[MASK]", "<mask>", "<mask_1>")),
}
# In the order in which Transformers gives ids to those that the vocabulary lacks.
_TOKEN_KEYS = tuple(f"{name}_token" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
_TOKEN_LIST_KEYS = ("model_specific_special_tokens", "extra_special_tokens", "additional_special_tokens")
# The special tokens of pre-training objectives, which text never becomes.
_OBJECTIVE_TOKEN = re.compile(r"<(extra_id|mask|unk)_\d+>")


@dataclass(frozen=True)
class PublishedTokenizer:
    vocab: Vocab
    settings: dict[str, Any]  # for a data or model folder, which must also hold what `save` writes
    template: Template
    unsupported_class: str | None  # if set, tokenizer.json is taken as it is, and Transformers may give other ids
    _source: BertVocabulary | dict[str, Any] = field(repr=False)

    @classmethod
    def read(cls, folder: Path, size: int | None = None) -> "PublishedTokenizer":
        """`size` is the number of rows in the model's embedding matrix, by default `vocab_size` in config.json."""
        model, config = read_optional_json(folder / CONFIG_FILE), read_tokenizer_config(folder)
        size, class_name = (
            size or model.get("vocab_size"),
            config.get("tokenizer_class") or model.get("tokenizer_class"),
        )
        try:
            description = _add_named_tokens(_description(folder, config), config, size)
            model_type = model.get("model_type")
            tokenizer_class = find_class(class_name, model_type, description)
            unsupported_class = None if tokenizer_class else class_name
            tokenizer_class = tokenizer_class or AS_WRITTEN
            description |= tokenizer_class.rebuild(description, {**tokenizer_class.defaults, **config})
            template = _read_template(description, config, tokenizer_class)
            stop_ids = get_stop_ids(model, read_optional_json(folder / GENERATION_FILE), size)
            vocab = _vocabulary(description, config, template, stop_ids, size, folder)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"The tokenizer files in {folder} are damaged ({error!r}). Download them again.") from None
        description = _fitted(description, vocab)
        if tokenizer_class is not AS_WRITTEN:  # which ignores do_lower_case
            _warn_of_lowercasing(description, config, vocab, folder)

        if bert := _as_bert(description, vocab):
            return cls(vocab, bert.settings, template, unsupported_class, bert)
        settings: dict[str, Any] = {"subwords": "published", "model": TOKENIZER_FILE}
        if config.get("clean_up_tokenization_spaces") and "merges" not in description["model"]:
            settings["clean_up_spaces"] = True
        # Other special tokens, such as [E1], mark up the input, so text that spells one becomes it.
        internal = {*template.token_ids, *stop_ids}
        markers = [i for i in vocab.reserved if i not in internal and not _OBJECTIVE_TOKEN.fullmatch(vocab.tokens[i])]
        if markers and not config.get("split_special_tokens"):
            settings["marker_tokens"] = [vocab.tokens[index] for index in markers]
            vocab = replace(vocab, reserved=tuple(sorted(set(vocab.reserved) - set(markers))))
        return cls(vocab, settings, template, unsupported_class, description)

    def save(self, folder: Path) -> None:
        if isinstance(self._source, BertVocabulary):
            self._source.save(folder)
        else:
            (folder / TOKENIZER_FILE).write_bytes(json.dumps(self._source, ensure_ascii=False).encode())

    def tokenizer(self) -> Tokenizer:
        if isinstance(self._source, BertVocabulary):
            return self._source.tokenizer()
        return published_tokenizer(self._source, self.settings)


def read_optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}


def read_tokenizer_config(folder: Path) -> dict[str, Any]:
    """Transformers lets special_tokens_map.json override only an older tokenizer_config.json."""
    config, specials = (read_optional_json(folder / name) for name in (TOKENIZER_CONFIG_FILE, _SPECIALS))
    return specials | config if "added_tokens_decoder" in config else config | specials


def get_stop_ids(config: Mapping[str, Any], generation: Mapping[str, Any], size: int | None) -> list[int]:
    """Return the `eos_token_id`s of generation_config.json, or else of config.json, that are below `size`."""
    for value in generation.get("eos_token_id"), config.get("eos_token_id"):
        ids = value if isinstance(value, list) else [value]
        if valid := [index for index in ids if type(index) is int and 0 <= index < (size or index + 1)]:
            return list(dict.fromkeys(valid))
    return []


def _description(folder: Path, config: Mapping[str, Any]) -> dict[str, Any]:
    """The content of tokenizer.json, with the tokens that other files add."""
    if (folder / TOKENIZER_FILE).is_file():
        description = read_json(folder / TOKENIZER_FILE)
    elif (folder / _VOCAB).is_file():
        tokens = "\n".join(dictionary_lines(folder / _VOCAB)).rstrip("\n").split("\n")  # blank lines count, except last
        if "[UNK]" not in tokens:
            raise UserError(f"{folder / _VOCAB} is not a BERT vocabulary: none of its lines is [UNK].")
        is_uncased = BertVocabulary.of(Vocab(tuple(tokens), ())).lowercase
        description = bert_description(tokens, config.get("do_lower_case", is_uncased))
        if {"[CLS]", "[SEP]"} <= set(tokens):
            cls, sep = ([token, tokens.index(token)] for token in ("[CLS]", "[SEP]"))
            description["post_processor"] = {"type": "BertProcessing", "cls": cls, "sep": sep}
    else:
        raise UserError(
            f"{folder} holds no {TOKENIZER_FILE} or {_VOCAB}. Transformers writes the first: "
            "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)."
        )
    added = {
        index: added_token(index, token, special=False) | {"normalized": True}
        for token, index in read_optional_json(folder / _ADDED).items()
    }
    added |= {entry["id"]: entry for entry in description.get("added_tokens", ())}
    for key, entry in config.get("added_tokens_decoder", {}).items():
        added[int(key)] = added_token(int(key), entry["content"], special=False) | entry
    return description | {"added_tokens": [added[index] for index in sorted(added)]}


def _get_token_ids(description: Mapping[str, Any]) -> dict[str, int]:
    return ids_of(description["model"]) | {entry["content"]: entry["id"] for entry in description["added_tokens"]}


def _add_named_tokens(description: Mapping[str, Any], config: Mapping[str, Any], size: int | None) -> dict[str, Any]:
    """Add the special tokens that only `config` names, as Transformers does on loading."""
    named = [config.get(key) for key in _TOKEN_KEYS]
    for key in _TOKEN_LIST_KEYS:
        tokens = config.get(key) or []
        named += tokens.values() if isinstance(tokens, dict) else tokens
    entries = {entry["content"]: entry for entry in description["added_tokens"]}
    for token in config.get(MARKERS_KEY, ()):
        entries[token] = entries[token] | {"special": True}
    ids = _get_token_ids(description) if any(t and get_token_text(t) not in entries for t in named) else {}
    for token in filter(None, named):
        if (text := get_token_text(token)) and text not in entries:
            index = ids[text] = ids[text] if text in ids else max(ids.values()) + 1
            entry = added_token(index, text, special=True)
            if isinstance(token, dict):
                entry |= {name: token[name] for name in entry.keys() & token.keys() - {"id", "special"}}
            if index < (size or index + 1):
                entries[text] = entry
    return {**description, "added_tokens": sorted(entries.values(), key=lambda entry: entry["id"])}


def _read_template(description: Mapping[str, Any], config: Mapping[str, Any], kind: TokenizerClass) -> Template:
    side = (description.get("truncation") or {}).get("direction", "right").lower()
    config = {"model_input_names": (), "truncation_side": side, **kind.defaults, **config}
    if kind.layout is None:
        return Template.from_config(*parse_post_processor(description.get("post_processor")), config)
    ids = _get_token_ids(description)
    names = {key.removesuffix("_token"): get_token_text(config.get(key)) for key in _TOKEN_KEYS}
    try:
        pieces = parse_layout(kind.layout, {name: ids[token] for name, token in names.items() if token in ids})
    except KeyError as error:
        raise UserError(
            f"The tokenizer's vocabulary lacks its {error.args[0]}_token, {names[error.args[0]]}."
        ) from None
    return Template.from_config(*pieces, config)


def _warn_of_lowercasing(description: Mapping[str, Any], config: Mapping[str, Any], vocab: Vocab, folder: Path) -> None:
    is_implied = (description["normalizer"] or {}).get("lowercase") and "do_lower_case" not in config
    if is_implied and not BertVocabulary.of(vocab).lowercase:
        logger.warning(
            f"The vocabulary in {folder} is cased, but text is lower-cased, as in Transformers. "
            f'Set "do_lower_case": false in {TOKENIZER_CONFIG_FILE} to keep the case.'
        )


def _vocabulary(
    description: Mapping[str, Any],
    config: Mapping[str, Any],
    template: Template,
    stop_ids: Sequence[int],
    size: int | None,
    folder: Path,
) -> Vocab:
    ids = _get_token_ids(description)
    specials = {entry["content"] for entry in description["added_tokens"] if entry["special"]}
    size = size or max(ids.values()) + 1
    # bart-large-cnn has no row for its <mask>.
    if rowless := [token for token, index in ids.items() if index >= size and token not in specials]:
        raise UserError(
            f"The tokenizer in {folder} gives {rowless[0]!r} the id {ids[rowless[0]]:,}, but the model has only "
            f"{size:,} word vectors. Use the tokenizer that the model was trained with."
        )
    ids = {token: index for token, index in ids.items() if index < size}
    roles = {role: _role_id(role, config, ids, specials or ids) for role in _ROLES}
    if max(template.token_ids, default=0) >= size:
        raise UserError(
            f"The post_processor of the tokenizer in {folder} adds a token that the model has no vector for."
        )
    runs, special_ids = split_at_texts(template.single), {ids.get(token) for token in specials}
    if stop_ids and roles["eos"] not in stop_ids and (roles["eos"] is None or stop_ids[0] in special_ids):
        roles["eos"] = stop_ids[0]
    roles |= {role: run[0] for role, run in (("bos", runs[0]), ("eos", runs[-1])) if len(run) == 1}
    if (eos := roles["eos"]) is None:
        raise UserError(f"The tokenizer in {folder} has no end token. Name it as eos_token in {TOKENIZER_CONFIG_FILE}.")
    pad, unk = (eos if (index := roles[role]) is None else index for role in ("pad", "unk"))
    bos, mask = pad if roles["bos"] is None else roles["bos"], unk if roles["mask"] is None else roles["mask"]

    tokens = _filled({index: token for token, index in ids.items()}, size)
    described = {bos, pad, eos, unk, mask, *Vocab(tokens, ()).sentinels}
    others = {ids[token] for token in specials | SENTINELS.keys() if token in ids and not FILLER.fullmatch(token)}
    return Vocab(tokens, (0,) * size, bos, pad, eos, unk, mask, tuple(sorted(others - described)))


def _role_id(role: str, config: Mapping[str, Any], ids: Mapping[str, int], specials: Collection[str]) -> int | None:
    keys, usual = _ROLES[role]
    named = [get_token_text(config.get(key)) or "" for key in keys if config.get(key)]
    return next((ids[token] for token in (*named, *(t for t in usual if t in specials)) if token in ids), None)


def _filled(tokens: Mapping[int, str], size: int) -> tuple[str, ...]:
    taken = set(tokens.values())
    fillers = (name for number in count() if (name := f"[unused{number}]") not in taken)
    return tuple(tokens[index] if index in tokens else next(fillers) for index in range(size))


def _fitted(description: Mapping[str, Any], vocab: Vocab) -> dict[str, Any]:
    """Only what decides a text's ids, with exactly the vocabulary's special tokens. The frame is the model's affair."""
    model = dict(description["model"])
    if isinstance(model["vocab"], dict):
        listed: Sequence[str] = vocab.tokens[: max(model["vocab"].values()) + 1]
        model["vocab"] = {token: index for index, token in enumerate(listed)}
    else:
        model["vocab"] = model["vocab"][: len(vocab)]
    stages = {name: description.get(name) for name in ("normalizer", "pre_tokenizer", "decoder")}
    return {"version": "1.0", "added_tokens": added_tokens_of(vocab, description), **stages, "model": model}


def _as_bert(description: Mapping[str, Any], vocab: Vocab) -> BertVocabulary | None:
    """The `bert` scheme, if that does the same. Data prepared from the vocab.txt alone then fits the model."""
    normalizer = description["normalizer"] or {}
    if vocab.needs_header or not vocab.is_bert or normalizer.get("type") != "BertNormalizer":
        return None
    lowercase = normalizer["lowercase"]
    usual = bert_description(vocab.tokens[: len(description["model"]["vocab"])], lowercase)
    accents = {"strip_accents": None} if normalizer["strip_accents"] == lowercase else {}
    is_usual = (
        normalizer | accents == usual["normalizer"]
        and description["pre_tokenizer"] == usual["pre_tokenizer"]
        and {"type": "WordPiece", **description["model"]} == usual["model"]
        and all(entry["content"] in (*BERT_SPECIALS, *SENTINELS) for entry in description["added_tokens"])
    )
    return BertVocabulary(vocab, lowercase) if is_usual else None
