"""One way in for a model folder, a Hugging Face folder and a name on the Hub."""

import atexit
import shutil
import tempfile
from pathlib import Path

from mass.errors import UserError
from mass.inference.folder import StoredModel, usual_directions
from mass.interop.hf.files import read_weights
from mass.interop.hf.keys import check_keys, check_rejected_keys
from mass.interop.hf.load import family_of, import_model
from mass.spec import ANY_LANGUAGE
from mass.store.card import CARD_FILE
from mass.text.hub import locate
from mass.text.json_values import read_json
from mass.text.published import (
    CONFIG_FILE,
    GENERATION_FILE,
    TOKENIZER_CONFIG_FILE,
    TOKENIZER_FILES,
    PublishedTokenizer,
    read_optional_json,
    read_tokenizer_config,
)


def open_model(source: str | Path) -> StoredModel:
    path = Path(source)
    if (path / CARD_FILE).is_file() or (path.exists() and not (path / CONFIG_FILE).is_file()):
        return StoredModel.read(path)
    origin, folder = str(source), locate(source, TOKENIZER_FILES)
    if not (folder / CONFIG_FILE).is_file():
        raise UserError(f"{origin} is not a Transformers model: it has no {CONFIG_FILE}.")
    config, generation = read_json(folder / CONFIG_FILE), read_optional_json(folder / GENERATION_FILE)
    family = family_of(config, origin)
    check_keys(CONFIG_FILE, config, origin)
    check_keys(TOKENIZER_CONFIG_FILE, read_tokenizer_config(folder), origin)
    if "lm" in family.heads:
        check_keys(GENERATION_FILE, generation, origin)
        check_rejected_keys(GENERATION_FILE, generation or config, origin)
    tokenizer = PublishedTokenizer.read(folder, family.derive(config).get("vocab_size"))
    if tokenizer.unsupported_class:
        raise UserError(
            f"{origin} has the tokenizer_class {tokenizer.unsupported_class}, which this release cannot rebuild from "
            "its files. To use tokenizer.json as it is, set tokenizer_class to TokenizersBackend."
        )
    spec, weights = import_model(config, generation, read_weights(source), tokenizer.vocab, origin, tokenizer.template)

    # The files must outlive every copy of the result, and neither the user's folder nor the cache is ours to write in.
    scratch = Path(tempfile.mkdtemp(prefix="mass-tokenizer-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    tokenizer.save(scratch)
    vocabs, tokenizers = {ANY_LANGUAGE: tokenizer.vocab}, {ANY_LANGUAGE: tokenizer.settings}
    return StoredModel(spec, weights, vocabs, tokenizers, scratch, usual_directions(spec), origin)
