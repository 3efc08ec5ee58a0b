"""`mass convert`: a checkpoint or any model in, a model folder or an export out."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from mass.errors import UserError
from mass.inference.checkpoint import Checkpoint
from mass.inference.export import export_ctranslate2, export_hf, export_onnx
from mass.inference.folder import PRETOKENIZED, StoredModel, usual_directions
from mass.inference.hub import open_model
from mass.interop.original import import_original, is_original
from mass.interop.pickles import load_pickle, load_tensors
from mass.interop.summarizer import PRETRAINED, import_summarizer, is_summarizer, trained_route
from mass.interop.uer_weights import import_uer
from mass.nn.weights import blank_network, check_weights
from mass.spec import ANY_LANGUAGE, ONE_LANGUAGE, ModelSpec, Route
from mass.steps import STEP_FLAGS, Plan
from mass.store import layout
from mass.store.folder import DataFolder
from mass.store.staging import is_vacant, staged_folder
from mass.text.bert import BertVocabulary
from mass.text.pieces import holds_pieces
from mass.text.subwords import read_codes
from mass.vocab import Vocab

logger = logging.getLogger(__name__)

Format = Literal["mass", "hf", "ctranslate2", "onnx"]
_WRITERS = {"mass": StoredModel.save, "hf": export_hf, "ctranslate2": export_ctranslate2, "onnx": export_onnx}


@dataclass(frozen=True)
class TextFiles:
    """What a checkpoint lacks for reading and writing text."""

    dicts: Path | None = None
    bpe_codes: Mapping[str | None, Path] = field(default_factory=dict)  # by language; None stands for all
    segment: Mapping[str, str] = field(default_factory=dict)
    config: Path | None = None  # UER-py's, whose weights do not describe their model either


def convert(source: Path, to: Format, out: Path, text: TextFiles, route: Route | None = None) -> None:
    """`route` becomes a model folder's default direction, or an export's only one."""
    if not is_vacant(out):
        raise UserError(f"--out {out} is not empty. Name a new folder.")
    with tempfile.TemporaryDirectory() as scratch:
        model = _read(source, text, Path(scratch))
        check_weights(blank_network(model.spec), model.weights, str(source))
        if route:
            model.spec.check_route(route)
            if route not in model.directions:
                logger.warning(f"the last training of {source} had no step from {route.source} to {route.target}")
            model = replace(model, directions=list(dict.fromkeys([route, *model.directions])))
        with staged_folder(out) as folder:
            _WRITERS[to](model, folder)
    directions = ", ".join("-".join(direction) for direction in model.directions[: None if to == "mass" else 1])
    if ONE_LANGUAGE in model.directions or not model.spec.decoder:
        logger.info(f"Wrote {out}: heads {', '.join(model.spec.heads) or 'none'}")
    else:
        logger.info(f"Wrote {out}: {directions or 'pre-trained only, with no direction of translation'}")


def _read(source: Path, text: TextFiles, scratch: Path) -> StoredModel:
    """Tokenizer files are gathered in `scratch`, which must outlive the result."""
    if source.is_dir() and text != TextFiles():
        raise UserError(f"{source} is a folder, so it takes no --dicts, --bpe-codes, --segment or --config.")
    if text.config:
        return _read_uer(source, text.config, text, scratch)
    return _read_checkpoint(source, text, scratch) if source.is_file() or text != TextFiles() else open_model(source)


def _read_uer(path: Path, config: Path, text: TextFiles, scratch: Path) -> StoredModel:
    if text.dicts is None or text.bpe_codes or text.segment:
        raise UserError("UER-py's weights take --dicts with their vocab.txt, and neither --bpe-codes nor --segment.")
    tensors, bert = load_tensors(path, "SOURCE"), BertVocabulary.find(text.dicts)
    spec, weights = import_uer(tensors, config, bert.vocab, str(path))
    bert.save(scratch)
    return StoredModel(spec, weights, {ANY_LANGUAGE: bert.vocab}, {ANY_LANGUAGE: bert.settings}, scratch, [], str(path))


def _read_checkpoint(path: Path, text: TextFiles, scratch: Path) -> StoredModel:
    state = load_pickle(path, "SOURCE")
    if isinstance(state, dict) and any(str(name).startswith("encoder.transformer.") for name in state):
        raise UserError(
            f"{path} holds weights of UER-py. Add --config with its JSON file and --dicts with its vocab.txt."
        )
    if text.dicts is None:
        raise UserError(f"A checkpoint holds no dictionaries. Add --dicts with the data folder of {path}.")
    data = DataFolder(text.dicts)
    vocab_of = partial(_vocab, data)
    if is_original(state):
        spec, weights = import_original(state, vocab_of, str(path))
        directions = _trained_directions(vars(state["args"]), data)
    elif is_summarizer(state):
        route = trained_route(state)
        spec, weights = import_summarizer(state, route, vocab_of, str(path))
        directions = [] if route == PRETRAINED else [route]
    else:
        checkpoint = Checkpoint.of(state, path, "SOURCE")
        spec, weights = checkpoint.spec, checkpoint.weights
        directions = _directions(spec, vars(state["cfg"]["task"]), data)
    vocabs = {lang: _as_trained(vocab_of(lang), spec.languages[lang].vocab_size) for lang in spec.languages}
    for lang, vocab in vocabs.items():
        spec.check_vocabulary(lang, len(vocab), vocab.fingerprint, str(path))

    known = data.manifest.tokenizers if data.manifest else {}
    tokenizers = {lang: known.get(lang, PRETOKENIZED) for lang in vocabs}
    model = StoredModel(spec, weights, vocabs, tokenizers, data.path, directions)
    if all(settings == PRETOKENIZED for settings in tokenizers.values()):
        model = replace(model, tokenizers=_gather_tokenizers(vocabs, text, scratch), tokenizer_folder=scratch)
    elif text.bpe_codes or text.segment:
        raise UserError(f"--dicts {data.path} brings its own tokenizers. Leave out --bpe-codes and --segment.")
    for lang, vocab in vocabs.items():
        if holds_pieces(vocab) and model.tokenizers[lang]["subwords"] == "space":
            logger.warning(f"the {lang} dictionary holds subwords, but text will be split on spaces: see --bpe-codes")
    return model


def _vocab(data: DataFolder, lang: str) -> Vocab:
    """A `dict.txt` serves every language that has no dictionary of its own."""
    own, common = (layout.dictionary_path(data.path, name).is_file() for name in (lang, ANY_LANGUAGE))
    return data.vocab(ANY_LANGUAGE if common and not own else lang)


def _as_trained(vocab: Vocab, size: int) -> Vocab:
    """T5's objective adds its sentinels to a dictionary that lacks them."""
    return vocab.with_sentinels() if len(vocab) != size == len(vocab.with_sentinels()) else vocab


def _directions(spec: ModelSpec, flags: Mapping[str, Any], data: DataFolder) -> list[Route]:
    if ANY_LANGUAGE in spec.languages:
        return [] if flags.get("task") == "masked_s2s" else usual_directions(spec)
    return _trained_directions(flags, data) if "lm" in spec.heads else []


def _trained_directions(flags: Mapping[str, Any], data: DataFolder) -> list[Route]:
    named = {name: flags.get(name) for name in (*STEP_FLAGS, "source_lang", "target_lang")}
    # The original stores lists, and we store the flag's text.
    texts = {name: ",".join(value) if isinstance(value, list) else value for name, value in named.items()}
    usual = data.manifest.direction if data.manifest else None
    return Plan.from_flags(texts, usual).translations if usual or any(texts.values()) else []


def _gather_tokenizers(vocabs: Mapping[str, Vocab], text: TextFiles, folder: Path) -> dict[str, dict[str, Any]]:
    for flag, named in (("--bpe-codes", text.bpe_codes), ("--segment", text.segment)):
        if unknown := [lang for lang in named if lang and lang not in vocabs]:
            raise UserError(f"{flag} names {unknown[0]}, but the model's languages are {', '.join(vocabs)}.")
    tokenizers = {}
    for lang, vocab in vocabs.items():
        settings = dict(PRETOKENIZED)
        if codes := text.bpe_codes.get(lang) or text.bpe_codes.get(None):
            settings = {"subwords": "subword-nmt", "model": f"bpe.{lang}.codes"}
            (folder / settings["model"]).write_bytes("".join(f"{line}\n" for line in read_codes(codes)).encode())
        elif vocab.is_bert:
            bert = BertVocabulary.of(vocab)
            bert.save(folder)
            settings = bert.settings
            if len(set(vocabs.values())) > 1:
                settings["model"] = (folder / settings["model"]).rename(folder / f"vocab.{lang}.txt").name
        tokenizers[lang] = settings | ({"segment": text.segment[lang]} if lang in text.segment else {})
    return tokenizers
