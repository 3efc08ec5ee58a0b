"""`model.json`: all that a model folder says about itself. Reading it needs no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mass.errors import UserError
from mass.spec import ModelSpec, Route
from mass.store import layout
from mass.store.atomic import write_file
from mass.store.checksums import compute_checksum, compute_file_checksum
from mass.store.versioned import read_versioned, write_versioned
from mass.text.tokenizer import tokenizer_files
from mass.vocab import Vocab

CARD_FILE, WEIGHTS_FILE = "model.json", "model.safetensors"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Card:
    spec: ModelSpec
    tokenizers: Mapping[str, Mapping[str, Any]]  # language -> settings, as in a data folder's manifest
    directions: Sequence[Route]
    # File name -> valid checksums: one, or the old and the new one while the file is replaced. Version 1 has none.
    checksums: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def vocabs(self, folder: Path) -> dict[str, Vocab]:
        vocabs = {lang: Vocab.load(layout.dictionary_path(folder, lang)) for lang in self.spec.languages}
        for lang, vocab in vocabs.items():
            self.spec.check_vocabulary(lang, len(vocab), vocab.fingerprint, f"The model in {folder}")
        return vocabs

    def save(self, directory: Path, contents: Mapping[str, bytes]) -> None:
        """Write `contents`, which maps file names to bytes, and then `model.json` with their checksums.

        An existing `model.json` first gains the new checksums, so the directory is valid between any two renames.
        """
        checksums = {name: [compute_checksum(name, content)] for name, content in contents.items()}
        try:
            previous = self._read(directory)
        except UserError:  # a corrupt model.json has no readers
            previous = None
        if previous and previous.checksums:
            merged = {name: sorted({*old, *checksums.get(name, ())}) for name, old in previous.checksums.items()}
            replace(previous, checksums=merged)._write(directory)
        for name, content in contents.items():
            write_file(directory / name, content)
        replace(self, checksums=checksums)._write(directory)

    @classmethod
    def find(cls, folder: Path, *, verify_weights: bool = False) -> "Card | None":
        """Return None if there is no `model.json`. Always verifies the dictionaries and the tokenizer files."""
        card = cls._read(folder)
        while card and (mismatch := card._find_mismatch(folder, verify_weights)):
            previous, card = card, cls._read(folder)
            if card == previous:  # otherwise training refreshed the directory during the check
                raise UserError(f"The model directory {folder} is damaged: {mismatch}")
        return card

    def _find_mismatch(self, directory: Path, verify_weights: bool) -> str | None:
        names = [layout.dictionary_path(directory, lang).name for lang in self.spec.languages]
        names += [name for settings in self.tokenizers.values() for name in tokenizer_files(settings)]
        for name in dict.fromkeys([*names, WEIGHTS_FILE] if verify_weights else names):
            if name not in self.checksums:
                continue
            if not (directory / name).is_file():
                return f"{name} is missing. Copy the directory again."
            if (actual := compute_file_checksum(directory / name)) not in self.checksums[name]:
                return (
                    f"{name} has the checksum {actual}, but {CARD_FILE} records {' or '.join(self.checksums[name])}. "
                    "The file is corrupt or belongs to another model. Copy the directory again or, if you changed "
                    f'the file on purpose, delete its entry under "checksums" in {CARD_FILE}.'
                )
        return None

    def _write(self, directory: Path) -> None:
        fields = {"directions": self.directions, "tokenizers": self.tokenizers, "checksums": self.checksums}
        write_versioned(directory / CARD_FILE, FORMAT_VERSION, {**fields, "spec": self.spec.to_dict()})

    @classmethod
    def _read(cls, directory: Path) -> "Card | None":
        def build(**fields: Any) -> Card:
            spec = ModelSpec.from_dict(fields["spec"])
            tokenizers = {lang: dict(fields["tokenizers"][lang]) for lang in spec.languages}
            checksums = {name: list(map(str, values)) for name, values in fields.get("checksums", {}).items()}
            return cls(spec, tokenizers, [Route(*pair) for pair in fields["directions"]], checksums)

        return read_versioned(directory / CARD_FILE, FORMAT_VERSION, build, "Copy the model folder again.")
