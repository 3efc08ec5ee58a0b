"""Between generation_config.json and a model's defaults for `SearchOptions`.

Transformers counts the decoder's start tokens, or a language model's prompt, in `min_length` and `max_length`, and a
forced end token in `max_length`. We count the output's text tokens only.
"""

from typing import Any

from mass.errors import UserError
from mass.interop.hf.family import Config
from mass.search.options import SearchOptions
from mass.spec import ModelSpec

# Keys with the same meaning on both sides -> the field of `SearchOptions`.
_FIELDS = {
    "num_beams": "beam",
    "length_penalty": "length_penalty",
    "no_repeat_ngram_size": "no_repeat_ngram",
    "do_sample": "sample",
    "temperature": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "early_stopping": "early_stopping",
    "repetition_penalty": "repetition_penalty",
    "begin_suppress_tokens": "banned_first_tokens",
    "renormalize_logits": "renormalize",
}
_DEFAULT_TOP_K = 50  # of Transformers


def read_defaults(generation: Config, spec: ModelSpec, stop_ids: list[int], origin: str) -> dict[str, Any]:
    """Return `ModelSpec.generation`. It is empty if `generation` says nothing about the search."""
    given = {key: value for key, value in generation.items() if value is not None}
    forced_end = given.get("forced_eos_token_id")
    if forced_end is not None and not set(forced_end if isinstance(forced_end, list) else [forced_end]) <= set(
        stop_ids
    ):
        forced_end = None  # such a token would only replace the last one of an output that reaches the length limit
    try:
        fields: dict[str, Any] = {field: given[key] for key, field in _FIELDS.items() if key in given}
        fields |= _read_lengths(given, spec, has_forced_end=forced_end is not None)
        banned = [ids for ids in given.get("bad_words_ids", ()) if len(ids) > 1 or ids[0] not in stop_ids]
        if banned := banned + [[token] for token in given.get("suppress_tokens", ())]:
            fields["banned_sequences"] = banned
        if not fields:
            return {}
        if fields.get("sample") and fields.get("beam", 1) > 1:
            raise UserError("do_sample cannot be combined with num_beams above 1.")
        if fields.get("sample"):
            fields.setdefault("top_k", _DEFAULT_TOP_K)
        fields = {name: value for name, value in fields.items() if (name, value) not in (("top_k", 0), ("top_p", 1))}
        fields = {"convention": "transformers", "early_stopping": False, "min_length": 0} | fields
        fields |= {"forced_end": True} if forced_end is not None else {}
        SearchOptions.from_defaults(fields)
        tokens = [*given.get("begin_suppress_tokens", ()), *(token for ids in banned for token in ids)]
        if any(token not in range(spec.outputs[0].vocab_size) for token in tokens):
            raise UserError("bad_words_ids, suppress_tokens and begin_suppress_tokens must hold ids of the vocabulary.")
    except (UserError, TypeError, IndexError) as error:
        raise UserError(f"The generation_config.json of {origin} cannot be used: {error}") from None
    return fields


def _read_lengths(given: Config, spec: ModelSpec, has_forced_end: bool) -> dict[str, int]:
    fields, forced_start = {}, int(bool(spec.decoder) and spec.frame.target_start)
    if "min_new_tokens" in given:
        fields["min_length"] = given["min_new_tokens"] - forced_start
    elif "min_length" in given and spec.decoder:
        fields["min_length"] = given["min_length"] - 1 - forced_start
    elif "min_length" in given:
        fields["min_total_length"] = given["min_length"]
    if "max_new_tokens" in given:
        fields["max_length_b"] = given["max_new_tokens"] - forced_start - has_forced_end
    elif "max_length" in given and not spec.decoder:
        fields["max_total_length"] = given["max_length"]
    elif "max_length" in given:
        fields["max_length_b"] = given["max_length"] - 1 - forced_start - has_forced_end
    if "min_length" in fields and "max_length_b" in fields:  # in Transformers, the maximum wins
        fields["min_length"] = min(fields["min_length"], fields["max_length_b"])
    return {name: max(0, length) for name, length in fields.items()}


def write_defaults(spec: ModelSpec, stop_id: int) -> Config:
    """Return the keys of generation_config.json that `read_defaults` reads back as `spec.generation`."""
    fields = spec.generation
    config = {key: fields[field] for key, field in _FIELDS.items() if field in fields}
    if fields.get("sample"):
        config.setdefault("top_k", 0)
    if "banned_sequences" in fields:
        banned = [list(ids) for ids in fields["banned_sequences"]]
        config |= {"suppress_tokens": [ids[0] for ids in banned if len(ids) == 1] or None}
        config |= {"bad_words_ids": [ids for ids in banned if len(ids) > 1] or None}
    forced_end = int(fields.get("forced_end", False))
    config["forced_eos_token_id"] = stop_id if forced_end else None
    minimum, maximum = fields.get("min_length"), fields.get("max_length_b")
    if spec.decoder:
        start_count = 1 + spec.frame.target_start
        config["min_length"] = minimum + start_count if minimum else None
        config["max_length"] = spec.decoder.max_length if maximum is None else maximum + start_count + forced_end
    else:
        config |= {"min_new_tokens": minimum or None, "min_length": fields.get("min_total_length")}
        config |= {"max_new_tokens": None if maximum is None else maximum + forced_end}
        config |= {"max_length": fields.get("max_total_length")}
    return {key: value for key, value in config.items() if value is not None}
