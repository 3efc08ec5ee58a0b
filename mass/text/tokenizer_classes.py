"""The tokenizer classes of Transformers 5. Each keeps the vocabulary of tokenizer.json and rebuilds the other stages.

A stage that already computes the same is left unchanged, because stored tokenizers are compared by their bytes.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mass.errors import UserError
from mass.text.pipeline import METASPACE, steps
from mass.text.template import BERT_LAYOUT, ROBERTA_LAYOUT
from mass.text.wordpiece import bert_description

Json = Mapping[str, Any]

_BPE_OPTIONS = (
    *("dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix"),
    *("fuse_unk", "byte_fallback", "ignore_merges"),
)


@dataclass(frozen=True)
class TokenizerClass:
    model: str | None = None  # the type of its subword model; None takes tokenizer.json as it is
    rebuild: Callable[[Json, Json], Json] = lambda description, config: {}  # returns the stages that it replaces
    layout: tuple[str, str] | None = None  # None keeps the file's post_processor
    defaults: Json = field(default_factory=dict)  # of tokenizer_config.json


def get_model_type(model: Json) -> str:
    """Older files omit the type."""
    inferred = "BPE" if "merges" in model else "Unigram" if isinstance(model["vocab"], list) else "WordPiece"
    return model.get("type", inferred)


def get_token_text(token: Any) -> str | None:
    """A configuration gives a token as a string, or as a dictionary with its matching options."""
    return token["content"] if isinstance(token, dict) else token


def _merge(stage: Json | None, expected: Json) -> Json:
    return {**stage, **expected} if stage and stage["type"] == expected["type"] else expected


def _keep_or_replace(stage: Json | None, expected: Json) -> Json:
    return stage if stage and stage["type"] == expected["type"] else expected


def _rebuild_bert(description: Json, config: Json) -> Json:
    if config.get("word_tokenizer_type", "basic") != "basic":
        raise UserError(
            f"The tokenizer's word_tokenizer_type is {config['word_tokenizer_type']}; only basic is supported."
        )
    usual = bert_description([], config.get("do_lower_case", True))
    options = {
        "handle_chinese_chars": config.get("tokenize_chinese_chars", True),
        "strip_accents": config.get("strip_accents"),
    }
    model = {**usual["model"], **description["model"], "unk_token": get_token_text(config["unk_token"])}
    model |= {name: usual["model"][name] for name in ("continuing_subword_prefix", "max_input_chars_per_word")}
    return {
        "normalizer": _merge(description.get("normalizer"), usual["normalizer"] | options),
        "pre_tokenizer": usual["pre_tokenizer"],
        "decoder": _keep_or_replace(description.get("decoder"), usual["decoder"]),
        "model": {**description["model"], **{k: v for k, v in model.items() if k != "type"}},
    }


def _rebuild_byte_level(description: Json, config: Json) -> Json:
    byte_level = {"type": "ByteLevel", "add_prefix_space": bool(config.get("add_prefix_space")), "trim_offsets": True}
    splitter = {**_keep_or_replace(description.get("pre_tokenizer"), byte_level)}
    splitter["add_prefix_space"] = byte_level["add_prefix_space"]
    if "use_regex" in splitter:
        splitter["use_regex"] = True
    return {
        "normalizer": None,
        "pre_tokenizer": splitter,
        "decoder": _keep_or_replace(description.get("decoder"), byte_level),
        "model": {name: value for name, value in description["model"].items() if not (name in _BPE_OPTIONS and value)},
    }


def _rebuild_unigram(description: Json, normalizer: Json | None, unk_id: int, adds_prefix: bool = True) -> Json:
    metaspace = METASPACE if adds_prefix else METASPACE | {"prepend_scheme": "never"}
    decoder = _keep_or_replace(description.get("decoder"), metaspace)
    had_prefix = decoder.get("add_prefix_space", decoder.get("prepend_scheme") != "never")
    model = {**description["model"], "unk_id": unk_id}
    return {
        "normalizer": normalizer,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace]},
        "decoder": decoder if had_prefix == adds_prefix else metaspace,
        "model": model | {"byte_fallback": False} if model.get("byte_fallback") else model,
    }


def _get_character_maps(description: Json) -> list[Json]:
    return [step for step in steps(description.get("normalizer")) if step["type"] == "Precompiled"][:1]


def _build_replace(pattern: Json, content: str) -> Json:
    return {"type": "Replace", "pattern": pattern, "content": content}


_SPACE_RUNS = _build_replace({"Regex": " {2,}"}, " ")


def _rebuild_t5(description: Json, config: Json) -> Json:
    return _rebuild_unigram(description, next(iter(_get_character_maps(description)), None), unk_id=2)


def _rebuild_xlm_roberta(description: Json, config: Json) -> Json:
    normalizer = next(iter(_get_character_maps(description)), None)
    return _rebuild_unigram(description, normalizer, 3, bool(config.get("add_prefix_space", True)))


def _rebuild_albert(description: Json, config: Json) -> Json:
    normalizers = [_build_replace({"String": quotes}, '"') for quotes in ("``", "''")]
    normalizers += [] if config.get("keep_accents") else [{"type": "NFKD"}, {"type": "StripAccents"}]
    normalizers += [{"type": "Lowercase"}] if config.get("do_lower_case", True) else []
    normalizers += _get_character_maps(description)
    normalizer = description.get("normalizer")
    if [step for step in steps(normalizer) if step != _SPACE_RUNS] != normalizers:
        normalizer = {"type": "Sequence", "normalizers": normalizers}
    return _rebuild_unigram(description, normalizer, 1, bool(config.get("add_prefix_space", True)))


def _rebuild_pegasus(description: Json, config: Json) -> Json:
    first_steps = _get_character_maps(description) or [_build_replace({"Regex": "\n"}, " ")]
    normalizer = {"type": "Sequence", "normalizers": [*first_steps, _SPACE_RUNS]}
    tokens = [token for token, _ in description["model"]["vocab"]]
    unk = get_token_text(config["unk_token"])
    unk_id = tokens.index(unk) if unk in tokens else description["model"]["unk_id"]
    return {**_rebuild_unigram(description, normalizer, unk_id), "pre_tokenizer": METASPACE}


AS_WRITTEN = TokenizerClass()
_BERT_TOKENS = {"cls_token": "[CLS]", "sep_token": "[SEP]", "unk_token": "[UNK]"}
_ROBERTA_TOKENS = {"cls_token": "<s>", "sep_token": "</s>", "bos_token": "<s>", "eos_token": "</s>"}
_WITH_SEGMENTS = {"model_input_names": ["input_ids", "token_type_ids", "attention_mask"]}
_BERT = TokenizerClass("WordPiece", _rebuild_bert, BERT_LAYOUT, _BERT_TOKENS | _WITH_SEGMENTS)
_ROBERTA = TokenizerClass("BPE", _rebuild_byte_level, ROBERTA_LAYOUT, _ROBERTA_TOKENS)
_T5 = TokenizerClass("Unigram", _rebuild_t5, ("A eos", "A eos B eos"), {"eos_token": "</s>"})

# By name, without "Tokenizer" and "Fast". Several names are aliases of one class.
_CLASSES = {
    **dict.fromkeys(("PreTrained", "TokenizersBackend", "PythonBackend", "Bloom"), AS_WRITTEN),
    **dict.fromkeys(("Bert", "Electra", "MobileBert", "SqueezeBert", "ConvBert"), _BERT),
    "DistilBert": TokenizerClass("WordPiece", _rebuild_bert, BERT_LAYOUT, _BERT_TOKENS),
    **dict.fromkeys(("Roberta", "Bart", "Longformer", "LED"), _ROBERTA),
    "GPT2": TokenizerClass("BPE", _rebuild_byte_level),
    **dict.fromkeys(("T5", "MT5"), _T5),
    "XLMRoberta": TokenizerClass(
        "Unigram", _rebuild_xlm_roberta, ("bos A eos", "bos A eos eos B eos"), _ROBERTA_TOKENS
    ),
    "Albert": TokenizerClass("Unigram", _rebuild_albert),
    "Pegasus": TokenizerClass(
        "Unigram", _rebuild_pegasus, ("A eos", "A B eos"), {"eos_token": "</s>", "unk_token": "<unk>"}
    ),
}
# What AutoTokenizer picks if no file names a class.
_CLASS_BY_MODEL_TYPE = {
    **{"bert": "Bert", "distilbert": "Bert", "electra": "Bert", "roberta": "Roberta", "bart": "Roberta"},
    **{"xlm-roberta": "XLMRoberta", "albert": "Albert", "gpt2": "GPT2", "t5": "T5", "mt5": "T5", "pegasus": "Pegasus"},
}


def find_class(name: str | None, model_type: str | None, description: Json) -> TokenizerClass | None:
    """Return the class that AutoTokenizer loads, or None if `name` is unknown or does not fit the subword model."""
    key = name.removesuffix("Fast").removesuffix("Tokenizer") if name else _CLASS_BY_MODEL_TYPE.get(model_type or "")
    found = _CLASSES.get(key or "")
    if found and found.model in (None, get_model_type(description["model"])):
        return found
    return None if name else AS_WRITTEN
