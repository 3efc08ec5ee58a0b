"""`mass.json`: what `mass prepare` knows about a data folder and fairseq's files cannot say."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mass.spec import Route
from mass.store.versioned import read_versioned, write_versioned

MANIFEST_FILE = "mass.json"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Manifest:
    kind: str  # the KIND of `mass prepare`
    langs: list[str]  # in the user's order: the default direction is from the first to the second
    tokenizers: dict[str, dict[str, Any]]  # language -> settings; file names in them are relative to the folder
    corpora: dict[str, str]  # file prefix, such as "train.de-en.en" -> fingerprint of its vocabulary
    dataset: str | None = None  # a public one with metrics or a submission format of its own, such as "mrpc"
    files: list[str] = field(default_factory=list)  # written besides the corpora and what belongs to them
    header: list[str] = field(default_factory=list)  # all column names of the training table, if it had any
    text_columns: list[str] = field(default_factory=list)  # the names in `header` that held the texts, in input order
    truncated: dict[str, int] = field(default_factory=dict)  # split -> --max-length, if a record or pair was truncated
    special_tokens: bool = False  # whether text that spells a special token was encoded as that token
    context_column_count: int = 1  # of multiple choice: the leading `text_columns` that are joined into the context

    @property
    def direction(self) -> Route | None:
        return Route(*self.langs[:2]) if len(self.langs) > 1 else None

    def save(self, folder: Path) -> None:
        write_versioned(folder / MANIFEST_FILE, FORMAT_VERSION, asdict(self))

    @classmethod
    def find(cls, folder: Path) -> "Manifest | None":
        """The folder's manifest, or None for a folder that fairseq-preprocess wrote."""
        return read_versioned(folder / MANIFEST_FILE, FORMAT_VERSION, cls, "Prepare the data again.")
