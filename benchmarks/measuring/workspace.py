"""A section's folders, and the data and models that several sections or runs share."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from common import prepare_multi30k, transformer_flags

from mass.store.staging import staged_folder
from mass.text.lines import read_lines
from measuring import corpora
from measuring.processes import command

VALID_LINES = 300
_TOY_LINES = 600
_LONGEST_JOIN = 4


@dataclass(frozen=True)
class Workspace:
    data: Path
    work: Path
    scratch: Path  # removed after the section
    toy: bool

    @classmethod
    @contextmanager
    def open(cls, data: Path, work: Path, toy: bool) -> Iterator["Workspace"]:
        work.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=work) as scratch:
            yield cls(data, work, Path(scratch), toy)

    @property
    def passes(self) -> int:
        """Over an input, of which the fastest counts."""
        return 1 if self.toy else 2

    def some[Item](self, items: Sequence[Item], toy_count: int = 1) -> Sequence[Item]:
        """All, or in a rehearsal the first few."""
        return items[:toy_count] if self.toy else items

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def kept(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder that `make` fills once, for all later runs."""
        folder = self.work / name
        if not folder.exists():
            with staged_folder(folder) as unfinished:
                make(unfinished)
        return folder

    def multi30k_lines(self, split: str, lang: str) -> Sequence[str]:
        return self.some(list(read_lines(self.data / corpora.MULTI30K / f"{split}.{lang}")), _TOY_LINES)

    def multi30k(self) -> tuple[Path, Path]:
        """The data folder, and the same for stock fairseq."""
        folder = self.kept("multi30k", lambda out: self._prepare_multi30k(out, with_long_lines=False))
        return folder / "data", folder / "stock-data"

    def translator(self) -> Path:
        """A small model that stock fairseq can run too, for single and joined sentences."""

        def train(out: Path) -> None:
            data, _ = self._prepare_multi30k(self.new_folder(), with_long_lines=True)
            shape = ["--arch=xtransformer", *transformer_flags(2, 128, 384, 4)]
            limit = "--max-update=2" if self.toy else "--budget=2m"
            command(["mass", "train", data, "--save-dir", data.with_name("model"), *shape, limit])
            shutil.copytree(data.with_name("model"), out, ignore=shutil.ignore_patterns("*.pt"), dirs_exist_ok=True)

        return self.kept("translator", train)

    def _prepare_multi30k(self, out: Path, with_long_lines: bool) -> tuple[Path, Path]:
        text = self.new_folder()
        for split in corpora.MULTI30K_SPLITS:
            for lang in "en", "de":
                lines = self.multi30k_lines(split, lang)
                if split == "val":
                    lines = self.some(lines[:VALID_LINES], 8)
                elif with_long_lines and split == "train":  # each sentence once: alone, or among two, three or four
                    counts = range(1, _LONGEST_JOIN + 1)
                    lines = [line for n in counts for line in corpora.joined(lines[n - 1 :: _LONGEST_JOIN], n)]
                corpora.write_lines(text / f"{split}.{lang}", lines)
        return prepare_multi30k(text, out)

    def reviews(self) -> Path:
        """A data folder of documents."""

        def prepare(out: Path) -> None:
            text = self.some(list(read_lines(self.data / corpora.REVIEWS)), 5 * _TOY_LINES)
            flags = ["--train", corpora.write_lines(self.scratch / "reviews.txt", text), "--out", out / "data"]
            command(["mass", "prepare", "docs", *flags, f"--vocab-size={1000 if self.toy else 16000}"])

        return self.kept("reviews", prepare) / "data"
