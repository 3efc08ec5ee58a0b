"""What every use of a loaded model needs: its networks on a device, and the way between text and ids."""

from collections.abc import Sequence
from functools import cached_property

import torch

from mass.errors import UserError
from mass.inference.folder import StoredModel
from mass.inference.runtime import choose_device, choose_dtype
from mass.nn.network import Network
from mass.search.frozen import freeze
from mass.spec import ModelSpec
from mass.store.tokenizers import tokenizer_identity
from mass.text.codec import Codec


class Loaded:
    """One model, or an ensemble of models that share their vocabularies and tokenizers."""

    def __init__(self, models: Sequence[StoredModel], device: str | None = None, precision: str = "auto") -> None:
        self.device, self.precision = choose_device(device), precision
        self.dtype: torch.dtype = choose_dtype(precision, self.device, fast=False)
        if not models:
            raise UserError("Name at least one model folder.")
        self.models = models
        self.directions = [route for route in models[0].directions if all(route in m.directions for m in models)]
        self.networks = [model.network().to(self.device) for model in models]
        self._codecs: dict[str, Codec] = {}

    @property
    def spec(self) -> ModelSpec:
        return self.models[0].spec

    @cached_property
    def frozen(self) -> Network:
        """The one network, with its matrices laid out for speed."""
        if len(self.networks) > 1:
            raise UserError("An ensemble can only generate. Load one model at a time.")
        return freeze(self.networks[0], self.dtype)

    def input_language(self, name: str | None = None) -> str:
        """By default the source of the first direction."""
        readable = [lang for lang, language in self.spec.languages.items() if language.encoder]
        if name is None:
            return self.directions[0].source if self.directions else readable[0]
        if self.spec.name_for(name) not in readable:
            raise UserError(f"This model does not read {name}. It reads {', '.join(readable)}.")
        return self.spec.name_for(name)

    def codec(self, lang: str) -> Codec:
        if lang not in self._codecs:
            first, *others = self.models
            for other in others:
                if _text_form(other, lang) != _text_form(first, lang):
                    raise UserError(
                        f"{first.name} and {other.name} differ in their {lang} dictionary or "
                        "tokenizer. The models of an ensemble must share both."
                    )
            self._codecs[lang] = Codec(first.tokenizer(lang), first.vocabs[lang])
        return self._codecs[lang]


def _text_form(model: StoredModel, lang: str) -> object:
    return model.vocabs[lang], tokenizer_identity(model.tokenizers[lang], model.tokenizer_folder)
