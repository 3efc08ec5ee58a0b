"""A model folder: everything that inference needs, in files that cannot run code."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from mass.errors import UserError
from mass.nn.network import Network
from mass.nn.weights import blank_network, check_weights
from mass.spec import ONE_LANGUAGE, ModelSpec, Route
from mass.store import layout
from mass.store.card import CARD_FILE, WEIGHTS_FILE, Card
from mass.store.folder import DataFolder
from mass.store.tokenizers import read_tokenizer_files, tokenizer_identity
from mass.text.tokenizer import Tokenizer, load_tokenizer
from mass.vocab import Vocab

PRETOKENIZED = {"subwords": "space"}  # the tokenizer of text that another program has tokenized


@dataclass(frozen=True)
class StoredModel:
    spec: ModelSpec
    weights: Mapping[str, Tensor]  # named as in Network
    vocabs: Mapping[str, Vocab]
    tokenizers: Mapping[str, Mapping[str, Any]]  # language -> settings, as in a data folder's manifest
    tokenizer_folder: Path  # where the files that those settings name lie
    directions: Sequence[Route]  # the translations that were trained; the first is the default
    origin: str | None = None  # the model's name in messages, if it is not that of `tokenizer_folder`

    @property
    def name(self) -> str:
        return self.origin or str(self.tokenizer_folder)

    def tokenizer(self, lang: str) -> Tokenizer:
        return load_tokenizer(self.tokenizer_folder, self.tokenizers[lang])

    def network(self) -> Network:
        """For inference: it shares its memory with `weights`."""
        network = blank_network(self.spec)
        check_weights(network, self.weights, f"The model in {self.name}")
        network.load_state_dict({name: w.float().contiguous() for name, w in self.weights.items()}, assign=True)
        return network.eval().requires_grad_(False)

    def check_tokenizers(self, data: DataFolder) -> None:
        """Equal dictionaries do not show that two folders cut text into the same tokens."""
        for lang, theirs in data.manifest.tokenizers.items() if data.manifest else ():
            ours = self.spec.name_for(lang)
            if ours not in self.vocabs or theirs == PRETOKENIZED or not _are_kin(data.vocab(lang), self.vocabs[ours]):
                continue
            added = set(data.vocab(lang).tokens) ^ set(self.vocabs[ours].tokens)
            if _identity(theirs, data.path, added) != _identity(self.tokenizers[ours], self.tokenizer_folder, added):
                raise UserError(
                    f"The model in {self.name} and the data in {data.path} have the same {lang} dictionary "
                    "but different tokenizers. Prepare the data with `mass prepare --like MODEL`, or convert the "
                    "model with `--dicts DATA`."
                )

    def save(self, folder: Path) -> None:
        """The directory stays loadable throughout, so training can refresh it while it is in use."""
        folder.mkdir(parents=True, exist_ok=True)
        contents = read_tokenizer_files(self.tokenizers.values(), self.tokenizer_folder)
        for lang in self.spec.languages:
            contents[layout.dictionary_path(folder, lang).name] = self.vocabs[lang].file_text().encode()
        weights = {name: tensor.to("cpu", torch.float32).contiguous() for name, tensor in self.weights.items()}
        contents[WEIGHTS_FILE] = safetensors.torch.save(weights)
        Card(self.spec, self.tokenizers, self.directions).save(folder, contents)

    @classmethod
    def read(cls, folder: Path) -> "StoredModel":
        card = Card.find(folder, verify_weights=True)
        if card is None:
            problem = f"is not a model folder: it has no {CARD_FILE}" if folder.exists() else "does not exist"
            raise UserError(f"{folder} {problem}. `mass train` and `mass convert` make model folders.")
        try:
            weights = safetensors.torch.load_file(folder / WEIGHTS_FILE)
        except (OSError, safetensors.SafetensorError) as error:
            raise UserError(f"The model folder {folder} is damaged ({error!r}). Copy it again.") from None
        return cls(card.spec, weights, card.vocabs(folder), card.tokenizers, folder, card.directions)


def usual_directions(spec: ModelSpec) -> list[Route]:
    """Of a model with one unnamed language: it has a direction if it can write."""
    writes = "lm" in spec.heads and (spec.decoder or spec.encoder.mask in ("causal", "prefix"))
    return [ONE_LANGUAGE] if writes else []


def _are_kin(one: Vocab, other: Vocab) -> bool:
    """Whether they agree but for sentinels and for tokens added at the end of one."""
    plain = (np.delete(np.array(vocab.tokens, object), list(vocab.sentinels)) for vocab in (one, other))
    return all(first == second for first, second in zip(*plain, strict=False))


def _identity(settings: Mapping[str, Any], folder: Path, added: Collection[str]) -> dict[str, Any]:
    """As it was before the tokens in `added` joined it."""
    earlier = sorted(token for token in settings.get("later_tokens", ()) if token not in added)
    return tokenizer_identity({**settings, "later_tokens": earlier, "marker_tokens": ()}, folder)
