"""A Vocab as the dictionary that fairseq's commands expect."""

from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from fairseq.data.legacy.masked_lm_dictionary import MaskedLMDictionary

from mass.text.pieces import join_continuations
from mass.vocab import ROLES, Vocab

_WORDPIECE = (" ##", "wordpiece")  # values of --remove-bpe; fairseq refuses the first, and takes the second for `_`


class MassDictionary(MaskedLMDictionary):
    is_bert = False
    _control_ids: frozenset[int] = frozenset()
    _published: Vocab | None = None  # a vocabulary that fairseq's file format cannot hold

    @classmethod
    def of(cls, vocab: Vocab) -> "MassDictionary":
        dictionary = cls()
        dictionary.symbols, dictionary.count = list(vocab.tokens), list(vocab.counts)
        dictionary.indices = {token: index for index, token in enumerate(vocab.tokens)}
        for role, index in zip(ROLES, vocab.special_ids, strict=True):
            setattr(dictionary, f"{role}_index", index)
            setattr(dictionary, f"{role}_word", vocab.tokens[index])
        dictionary.nspecial, dictionary.is_bert = vocab.unlisted, vocab.is_bert
        dictionary._control_ids, dictionary._published = vocab.control_ids, vocab if vocab.needs_header else None
        return dictionary

    def save(self, f: str | IO[str]) -> None:
        if self._published is None:
            super().save(f)
        elif isinstance(f, str):
            self._published.save(Path(f))
        else:
            f.write(self._published.file_text())

    def string(self, tensor: torch.Tensor, bpe_symbol: str | None = None, *args: Any, **kwargs: Any) -> str:
        if self.is_bert and bpe_symbol in _WORDPIECE:
            return join_continuations(super().string(tensor, None, *args, **kwargs))
        return super().string(tensor, bpe_symbol, *args, **kwargs)

    @property
    def _unspellable(self) -> frozenset[int]:
        return self._control_ids or frozenset((self.bos_index, self.pad_index, self.eos_index, self.mask_index))

    def text_ids(self) -> dict[str, int]:
        """The words that `encode_line` knows. As in fairseq, `<unk>` is one of them."""
        control = self._unspellable - {self.unk_index}
        return {word: index for word, index in self.indices.items() if index not in control}

    def encode_line(
        self,
        line: str,
        line_tokenizer: Callable[[str], list[str]] = str.split,
        add_if_not_exist: bool = True,
        consumer: Callable[[str, int], None] | None = None,
        append_eos: bool = True,
        reverse_order: bool = False,
    ) -> torch.Tensor:
        """As fairseq's, without filling a tensor token by token; and a word that spells a special token is unknown."""
        words = line_tokenizer(line)
        if reverse_order:
            words.reverse()
        if add_if_not_exist:
            ids = [self.add_symbol(word) for word in words]
        else:
            lookup, unk, control = self.indices.get, self.unk_index, self._unspellable
            ids = [unk if (index := lookup(word, unk)) in control else index for word in words]
        if consumer is not None:
            for word, index in zip(words, ids, strict=True):
                consumer(word, index)
        if append_eos:
            ids.append(self.eos_index)
        return torch.from_numpy(np.array(ids, dtype=np.int32))
