"""Refusing binarized files that do not belong with their dictionary, or with one another."""

import logging
from pathlib import Path

from mass.errors import UserError
from mass.store.corpus import Corpus
from mass.vocab import Vocab

logger = logging.getLogger(__name__)

_SUSPECT_MASK_SHARE = 1e-4  # above what a few literal "<mask>" in a large text would explain
_HIGH_UNKNOWN_SHARE = 0.05


def other_dictionary(prefix: Path, dictionary: Path) -> str:
    return f"{prefix} was binarized with another dictionary than {dictionary}"


def check_ids(corpus: Corpus, prefix: Path, vocab: Vocab, dictionary: Path, *, may_have_masks: bool = False) -> None:
    """fairseq's files do not name their dictionary, so the ids themselves must show that it is `vocab`."""
    if not len(corpus):
        raise UserError(f"{prefix} holds no sentences.")
    mismatch = other_dictionary(prefix, dictionary)
    if vocab.is_bert and corpus[0][-1:].tolist() != [vocab.eos]:
        raise UserError(
            f"{mismatch}: its sentences do not end with [SEP]. Without `--user-dir mass --task masked_s2s`, "
            "fairseq-preprocess shifts the ids of a BERT dictionary. Binarize the text again with those flags."
        )

    if (highest := corpus.highest_id()) >= len(vocab):
        raise UserError(f"{mismatch}: it holds id {highest:,}, but the last is {len(vocab) - 1:,}.")
    total, (masks, ends, unknown) = len(corpus.ids), corpus.counts_of(vocab.mask, vocab.eos, vocab.unk)
    if vocab.unlisted and not may_have_masks and masks > _SUSPECT_MASK_SHARE * total:
        raise UserError(
            f"{mismatch}: {masks:,} of its {total:,} tokens have the id of <mask>. Without "
            "`--user-dir mass --task xmasked_seq2seq`, fairseq-preprocess leaves no room for <mask> and writes "
            "every id one too low. Binarize the text again with those flags."
        )
    if ends < len(corpus):
        raise UserError(f"{mismatch}: its sentences do not end with {vocab.tokens[vocab.eos]}.")
    unknown -= 0 if vocab.has_unk else len(corpus)
    unknown_share = unknown / max(total - len(corpus), 1)
    if unknown_share > _HIGH_UNKNOWN_SHARE:
        logger.warning(f"{unknown_share:.0%} of the tokens in {prefix} are not in {dictionary}: check the tokenization")


def require_aligned(first: Path, first_count: int, second: Path, second_count: int) -> None:
    if first_count != second_count:
        raise UserError(
            f"{first} has {first_count:,} sentences but {second} has {second_count:,}. "
            "Parallel files must match line for line: correct the text and binarize it again."
        )
