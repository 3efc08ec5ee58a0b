"""Exports that stand alone: one direction of a model with its tokenizers, for Transformers, CTranslate2 or ONNX."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tokenizers

from mass.errors import UserError
from mass.inference.folder import StoredModel
from mass.inference.inputs import input_limit
from mass.interop import ctranslate2
from mass.interop.hf import export as hf
from mass.interop.hf.answers import answer_config
from mass.interop.hf.choose import NO_EXPORT_ADVICE, choose_family
from mass.interop.hf.files import write_json
from mass.interop.onnx import export as onnx
from mass.nn.regression import fold_target_scale
from mass.search.options import SearchOptions
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE, FrameSpec, Route
from mass.store.tokenizers import copy_tokenizer_files, tokenizer_identity
from mass.text.export import export_tokenizer
from mass.text.json_values import read_json
from mass.text.published import CONFIG_FILE, TOKENIZER_CONFIG_FILE, TOKENIZER_FILE
from mass.vocab import Vocab

logger = logging.getLogger(__name__)

_NOTE = """\
# A CTranslate2 model from {source} to {target}

`tokenizers.json` says how each language's text is split into tokens. The model adds {added} to its input
by itself. With that, a source has at most {source_limit} tokens and a translation at most {target_limit}.

```python
import json
from pathlib import Path

import ctranslate2
from mass.text.tokenizer import load_tokenizer  # from fairseq-mass; it loads neither torch nor fairseq

folder = Path(".")
settings = json.loads((folder / "tokenizers.json").read_text(encoding="utf-8"))
source, target = (load_tokenizer(folder, settings[lang]) for lang in ("{source}", "{target}"))
translator = ctranslate2.Translator(str(folder))  # compute_type="int8" is faster


def translate(lines):
    results = translator.translate_batch(
        [source.encode(line)[{kept}] for line in lines],
{prefix}        max_input_length={source_limit},
{arguments}    )
    return [target.decode(result.hypotheses[0]{cut}) for result in results]
```
"""
_USUAL_DECODING_LIMIT = 256  # CTranslate2's default


def export_ctranslate2(model: StoredModel, folder: Path) -> None:
    """Write the model's default direction into an existing folder."""
    if features := ctranslate2.inexpressible(model.spec):
        raise UserError(f"CTranslate2 cannot express {' or '.join(features)}. {_suggest_format(model)}")
    route, spec = _direction(model), model.spec
    ctranslate2.export(spec, model.weights, model.vocabs, route, folder)
    settings = {lang: model.tokenizers[lang] for lang in route}
    copy_tokenizer_files(settings.values(), model.tokenizer_folder, folder)
    write_json(folder / "tokenizers.json", settings)
    target_limit = spec.stacks["decoder"].max_length
    source, target, frame = model.vocabs[route.source], model.vocabs[route.target], spec.frame
    added = [*[source.bos] * frame.source_start, *[source.eos] * frame.source_end]
    text_limit = input_limit(spec) - len(added)
    options = SearchOptions.from_defaults(spec.generation)
    arguments = _get_ctranslate2_arguments(options, frame, target, target_limit)
    note = _NOTE.format(
        **route._asdict(),
        added=" and ".join(f"`{source.tokens[index]}`" for index in added) or "no tokens",
        kept=f":{text_limit}" if frame.truncation_side == "right" else f"-{text_limit}:",
        prefix=f"        target_prefix=[[{target.tokens[target.bos]!r}]] * len(lines),\n" * frame.target_start,
        arguments="".join(f"        {name}={value!r},\n" for name, value in arguments.items()),
        cut="[1:]" * frame.target_start,
        source_limit=input_limit(spec),
        target_limit=target_limit,
    )
    (folder / "README.md").write_text(note, "utf-8")


def _get_ctranslate2_arguments(options: SearchOptions, frame: FrameSpec, vocab: Vocab, limit: int) -> dict[str, Any]:
    """Return a model's search defaults as arguments of `translate_batch`, whose lengths include a target prefix."""
    length = _USUAL_DECODING_LIMIT if options.max_length_b is None else options.max_length_b + frame.target_start
    arguments = {"beam_size": 1 if options.sample else options.beam, "max_decoding_length": min(limit, length)}
    optional = {  # each with CTranslate2's default
        "min_decoding_length": (options.min_length and options.min_length + frame.target_start, 1 + frame.target_start),
        "length_penalty": (options.length_penalty, 1),
        "no_repeat_ngram_size": (options.no_repeat_ngram, 0),
        "repetition_penalty": (options.repetition_penalty, 1),
        "sampling_topk": (options.top_k or 0 if options.sample else 1, 1),
        "sampling_topp": (options.top_p or 1, 1),
        "sampling_temperature": (options.temperature, 1),
        "suppress_sequences": ([[vocab.tokens[index] for index in ids] for ids in options.banned_sequences], []),
        "end_token": ([vocab.tokens[index] for index in frame.stop_tokens], []),
    }
    return arguments | {name: value for name, (value, default) in optional.items() if value != default}


def export_hf(model: StoredModel, folder: Path) -> None:
    """Write the model's default direction into an existing folder."""
    model = _fold_target_scale(model)
    spec = model.spec
    # A model that is only pre-trained is worth exporting too: Transformers can fine-tune it.
    route = ONE_LANGUAGE if ANY_LANGUAGE in spec.languages else _direction(model)
    sides = [(model.vocabs[lang], tokenizer_identity(model.tokenizers[lang], model.tokenizer_folder)) for lang in route]
    has_two_tokenizers = sides[0] != sides[1]
    try:  # first, because the advice for a network that no family computes assumes that its tokenizer can be exported
        _write_tokenizer(model, route.source, folder)
        if has_two_tokenizers:
            _write_tokenizer(model, route.target, folder / hf.TARGET_TOKENIZER_FOLDER)
    except UserError as error:
        raise UserError(f"{error} {_suggest_format(model)}") from None
    family = hf.export(spec, model.weights, model.vocabs, route, folder, has_two_tokenizers)
    if has_two_tokenizers:
        logger.info(f'Decode with AutoTokenizer.from_pretrained(DIR, subfolder="{hf.TARGET_TOKENIZER_FOLDER}").')
    logger.info(f"Transformers will load it as {family.name}.")


def export_onnx(model: StoredModel, folder: Path) -> None:
    """Write a fine-tuned model into an existing folder."""
    model = _fold_target_scale(model)
    spec = model.spec
    if problem := onnx.find_export_problem(spec):
        raise UserError(f"{problem} {_suggest_format(model)}")
    onnx.check_exportable(spec)
    lang = _direction(model).source
    _write_tokenizer(model, lang, folder)
    # Transformers cuts and pads when a call asks it to. Here the file alone must do both.
    tokenizer, vocab = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER_FILE)), model.vocabs[lang]
    limit = input_limit(spec)
    windows = {"strategy": "only_second", "stride": limit // 3}  # the later ones are an encoding's `overflowing`
    tokenizer.enable_truncation(
        limit, **(windows if spec.answer_head == "span" else {"direction": spec.frame.truncation_side})
    )
    tokenizer.enable_padding(pad_id=vocab.pad, pad_token=vocab.tokens[vocab.pad])
    tokenizer.save(str(folder / TOKENIZER_FILE), pretty=False)
    write_json(folder / CONFIG_FILE, {"head": spec.answer_head, **answer_config(spec)})
    difference = onnx.export(model.network(), lang, folder)
    logger.info(f"On random texts, onnxruntime's logits are within {difference:.0e} of the model's.")


def _suggest_format(model: StoredModel) -> str:
    """Return advice that names an export format which accepts both the network and the tokenizers of `model`."""
    spec = model.spec
    languages = model.directions[0] if model.directions else list(spec.languages)
    with suppress(UserError), TemporaryDirectory() as directory:
        for lang in languages:
            _write_tokenizer(model, lang, Path(directory))
        with suppress(UserError):
            choose_family(spec, [model.vocabs[lang] for lang in languages])
            return "Try --to hf."
        if not onnx.find_export_problem(spec):
            return "Try --to onnx."
    return NO_EXPORT_ADVICE if ctranslate2.inexpressible(spec) else "Try --to ctranslate2."


def _fold_target_scale(model: StoredModel) -> StoredModel:
    spec, weights = fold_target_scale(model.spec, model.weights)
    return replace(model, spec=spec, weights=weights)


def _write_tokenizer(model: StoredModel, lang: str, out: Path) -> None:
    spec, vocab = model.spec, model.vocabs[lang]
    reads_prompts = spec.encoder.mask == "causal" and spec.answer_head is None
    adds_end = spec.frame.prompt_end if reads_prompts else spec.frame.source_end
    segments = spec.embedding.segments > 1 or spec.encoder.mask == "prefix"
    out.mkdir(exist_ok=True)
    settings = model.tokenizers[lang]
    export_tokenizer(settings, model.tokenizer_folder, vocab, spec.frame, out, adds_end=adds_end, segments=segments)
    config = out / TOKENIZER_CONFIG_FILE
    write_json(config, read_json(config) | {"model_max_length": input_limit(spec)})


def _direction(model: StoredModel) -> Route:
    if model.directions:
        return model.directions[0]
    if ANY_LANGUAGE in model.spec.languages and not model.spec.decoder:
        return ONE_LANGUAGE
    raise UserError("An export holds one direction, and this model was trained for none. Name it with -s and -t.")
