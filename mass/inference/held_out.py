"""The sources and references that a model is evaluated on, in whichever form the user has them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mass.errors import UserError
from mass.evaluation.references import as_reference, as_text
from mass.inference.folder import PRETOKENIZED, StoredModel
from mass.inference.records import FileFormat
from mass.prepare.binarize import Encoder
from mass.prepare.pair_columns import PairColumns
from mass.prepare.pairs import find_pair_inputs, measure_pairs
from mass.prepare.vocabulary import Language
from mass.spec import ONE_LANGUAGE, Route
from mass.store import layout
from mass.store.folder import DataFolder
from mass.store.manifest import MANIFEST_FILE
from mass.text.codec import SpecialTokens
from mass.text.lines import plain_or_gzipped, read_lines, require_same_length

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class HeldOut:
    sources: list[str]
    references: list[str]
    special_tokens: SpecialTokens = False  # in a source that was decoded from token ids, `<unk>` is the token


def read_held_out(
    paths: Sequence[Path], split: str | None, route: Route, model: StoredModel, form: FileFormat
) -> HeldOut:
    """`route` is in the data's names. A model with one unnamed language reads and writes any."""
    for data in paths:
        source, target = (plain_or_gzipped(Path(f"{data}.{lang}")) for lang in route)
        is_prepared = (data / MANIFEST_FILE).is_file() or (data.is_dir() and any(data.glob("dict*.txt")))
        if is_prepared and (split or not (source and target)):
            return _from_folder(DataFolder(data), split or "valid", route, model)
        if split:
            raise UserError(f"--split picks from a data folder, and {data} is not one.")
        if not (data.exists() or (source and target)):
            if route == ONE_LANGUAGE:
                raise UserError(f"{data} does not exist. For the prefix of a file per language, give -s and -t.")
            missing = route.target if source else route.source
            raise UserError(f"{data} is not a folder or a file, nor a prefix: there is no {data}.{missing}.")
    return read_raw_pairs(paths, route, form)


def read_raw_pairs(paths: Sequence[Path], route: Route, form: FileFormat) -> HeldOut:
    """Read tables, prefixes and directories as `mass prepare pairs` does."""
    langs = ("src", "tgt") if route == ONE_LANGUAGE else tuple(route)
    columns = PairColumns(langs, form.source_column, form.target_column, form.read_options)
    inputs = find_pair_inputs(paths, langs, "DATA", any_name=True)
    pairs, _ = measure_pairs(inputs, columns)
    if (targets := pairs.columns[1]).segments[0].line_numbers is not None and not targets.sizes[0]:
        raise UserError(f"{targets.locate(0)}: found 1 column instead of 2. Remove the line if it is a title.")
    for side, column in zip(("source", "reference"), pairs.columns, strict=True):
        if not column.sizes.all():
            where = column.locate(int(column.sizes.argmin()))
            logger.warning(f"{(column.sizes == 0).sum():,} pairs have no {side} and still count, the first in {where}")
    sources, references = map(list, pairs.columns)
    return HeldOut(sources, references)


def _from_two_files(source: Path, target: Path) -> HeldOut:
    pairs = HeldOut(list(read_lines(source)), list(read_lines(target)))
    require_same_length([(str(source), len(pairs.sources)), (str(target), len(pairs.references))])
    return pairs


def _from_folder(data: DataFolder, split: str, route: Route, model: StoredModel) -> HeldOut:
    model.check_tokenizers(data)
    route = data.direction() if route == ONE_LANGUAGE else route
    ours = Route(*map(model.spec.name_for, route))
    source, target = (layout.raw_text_path(data.path, split, lang) for lang in route)
    if source.is_file() and target.is_file() and not _raw_text_holds_subwords(data, route, model):
        pairs = _from_two_files(source, target)
        if not (manifest := data.manifest):
            return pairs
        if max_length := manifest.truncated.get(split):  # validation read no more of each source
            tokenizer = data.tokenizer(route.source)
            assert tokenizer is not None
            encoder = Encoder(Language({}, tokenizer, data.vocab(route.source)))
            pairs = replace(pairs, sources=[encoder.truncate(line, max_length) for line in pairs.sources])
        return replace(pairs, special_tokens=manifest.special_tokens)

    corpora = data.parallel(split, *route)
    for lang in route:
        vocab = data.vocab(lang)
        model.spec.check_vocabulary(lang, len(vocab), vocab.fingerprint, f"The model in {model.name}")
    logger.warning(f"{data.path} has no raw {split} text, so the scores are against its binarized references, decoded")
    (source_vocab, target_vocab), reader = (model.vocabs[lang] for lang in ours), model.tokenizer(ours.source)
    # Pieces of text that came tokenized are joined here, and the metrics then join the output's too.
    writer = None if model.tokenizers[ours.target] == PRETOKENIZED else model.tokenizer(ours.target)
    rows = [[corpus[index].tolist() for corpus in corpora] for index in range(len(corpora[0]))]
    sources = [as_text(ids, source_vocab, reader) for ids, _ in rows]
    return HeldOut(sources, [as_reference(ids, target_vocab, writer) for _, ids in rows], "unknown")


def _raw_text_holds_subwords(data: DataFolder, route: Route, model: StoredModel) -> bool:
    """So it is when `mass prepare --subwords space` was given text that the model's codes had already split."""
    theirs = data.manifest.tokenizers if data.manifest else {}
    return any(
        theirs.get(lang) == PRETOKENIZED != model.tokenizers[ours] and data.vocab(lang) == model.vocabs[ours]
        for lang, ours in zip(route, map(model.spec.name_for, route), strict=True)
    )
