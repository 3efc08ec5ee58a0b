"""fairseq-preprocess with our tasks: checks before it writes, since it compares nothing, and a faster binarizer."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import torch
from fairseq import tasks, utils
from fairseq.binarizer import Binarizer, BinarizeSummary, FileBinarizer, VocabularyDatasetBinarizer
from fairseq.data import indexed_dataset

from mass.errors import UserError
from mass.prepare.tokens import number_tokens
from mass.spec import ANY_LANGUAGE
from mass.store import layout
from mass.store.corpus import Corpus, CorpusWriter, bin_path, idx_path
from mass.tasks._dictionary import MassDictionary
from mass.tasks._mixed_data import check_destination
from mass.tasks.base import MassTask
from mass.text.lines import read_blocks, require_regular_file
from mass.vocab import Vocab

_binarize_other = FileBinarizer.multiprocess_dataset


def guard() -> None:
    """Its `main` starts by importing the user directory again, this time with all its flags."""
    import_user_module = utils.import_user_module

    def import_and_check(args: Namespace) -> None:
        import_user_module(args)
        if not hasattr(args, "destdir"):
            return
        check_destination(Path(args.destdir))
        if issubclass(tasks.get_task(args.task), MassTask):
            _check_dictionaries(args)
            _check_text(args)
            FileBinarizer.multiprocess_dataset = staticmethod(_binarize)

    utils.import_user_module = import_and_check


def _check_dictionaries(args: Namespace) -> None:
    joined = (args.srcdict or args.tgtdict) if args.joined_dictionary else None
    given = {args.source_lang: joined or args.srcdict}
    if not args.only_source:
        given[args.target_lang] = joined or args.tgtdict
    if not given.get(args.source_lang) and not args.trainpref:
        raise UserError("Give --srcdict, or --trainpref to build a dictionary from.")
    for lang, path in given.items():
        vocab = Vocab.load(Path(path)) if path else None
        existing = layout.dictionary_path(Path(args.destdir), lang or ANY_LANGUAGE)
        if existing.exists() and vocab != Vocab.load(existing):
            raise UserError(
                f"{existing} exists, and replacing it would change the meaning of the data binarized with it. "
                "Pass that file as --srcdict or --tgtdict, or choose another --destdir."
            )


def _check_text(args: Namespace) -> None:
    langs = [args.source_lang] if args.only_source else [args.source_lang, args.target_lang]
    if not args.only_source and None in langs:
        raise UserError("Give --source-lang and --target-lang, or --only-source for monolingual text.")
    for prefix in [args.trainpref, *(args.validpref or "").split(","), *(args.testpref or "").split(",")]:
        paths = [Path(f"{prefix}.{lang}" if lang else prefix) for lang in langs] if prefix else []
        for path in paths:
            require_regular_file(path)
            if not path.is_file():
                raise UserError(f"The text file {path} does not exist.")
        counts = [sum(map(len, read_blocks(path))) for path in paths]
        if len(set(counts)) > 1:
            raise UserError(
                f"{paths[0]} has {counts[0]:,} lines but {paths[1]} has {counts[1]:,}. "
                "Parallel files must match line for line."
            )


def _binarize(
    source: str, impl: str, binarizer: Binarizer, prefix: str, vocab_size: int | None, num_workers: int
) -> BinarizeSummary:
    """fairseq's makes a tensor of each line, and also ends a line at a stray carriage return."""
    if not isinstance(binarizer, VocabularyDatasetBinarizer):  # word alignments
        return _binarize_other(source, impl, binarizer, prefix, vocab_size, num_workers)
    dictionary: MassDictionary = binarizer.dict
    summary = BinarizeSummary()

    def tallied(blocks: Iterable[tuple[Corpus, int]]) -> Iterator[Corpus]:
        for block, unknown in blocks:
            summary.merge(BinarizeSummary(len(block), Counter({dictionary.unk_word: unknown}), len(block.ids)))
            yield block

    ids = dictionary.text_ids()
    with closing(number_tokens(Path(source), ids, dictionary.unk(), dictionary.eos(), num_workers)) as blocks:
        _write(tallied(blocks), Path(prefix), impl, len(dictionary))
    return summary


def _write(blocks: Iterable[Corpus], prefix: Path, impl: str, vocab_size: int) -> None:
    if impl == "mmap":
        with CorpusWriter(prefix, vocab_size) as writer:
            for block in blocks:
                writer.write(block)
        return
    builder = indexed_dataset.make_builder(str(bin_path(prefix)), impl, vocab_size)
    for block in blocks:
        for sentence in torch.from_numpy(block.ids).split(block.sizes.tolist()):
            builder.add_item(sentence)
    builder.finalize(str(idx_path(prefix)))
