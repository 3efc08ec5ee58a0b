"""Keeps fairseq-preprocess and `mass prepare` out of each other's data directories."""

import re
from pathlib import Path

from mass.errors import UserError
from mass.store.card import CARD_FILE
from mass.store.folder import DataFolder
from mass.store.manifest import MANIFEST_FILE

_LOG_FILE = "preprocess.log"
_RECORD_SUBDIRECTORY = re.compile(r"input\d+|label|raw")
_LOGGED_OPTION = re.compile(r"\b(\w+_lang|\w+pref)=['\"](.+?)['\"][,)]")  # an unset one is logged as None


def check_destination(destination: Path) -> None:
    """Reject a `--destdir` that is a directory of `mass prepare`, one of its subdirectories, or a model directory."""
    directory = destination.resolve()
    if (directory / CARD_FILE).is_file():
        raise UserError(
            f"--destdir {destination} holds a model, whose dictionaries would be replaced. Choose another --destdir."
        )
    if _RECORD_SUBDIRECTORY.fullmatch(directory.name) and not (directory / MANIFEST_FILE).is_file():
        directory = directory.parent
    if (directory / MANIFEST_FILE).is_file():
        raise UserError(
            f"--destdir {destination} holds data from `mass prepare`, whose tokenizer and raw text would not match "
            "what fairseq-preprocess writes. Choose another --destdir, or give all the text to `mass prepare`."
        )


def check_not_overwritten(data: DataFolder) -> None:
    """Reject a directory of `mass prepare` in which fairseq-preprocess has replaced or shadowed a corpus."""
    if data.manifest is None:
        return
    for log in sorted([*data.path.glob(_LOG_FILE), *data.path.glob(f"*/{_LOG_FILE}")]):
        for name in _list_written_corpora(log):
            if (corpus := (log.parent / name).relative_to(data.path).as_posix()) in data.manifest.corpora:
                raise UserError(
                    f"fairseq-preprocess has replaced {corpus} of `mass prepare` in {data.path} (see {log}), so the "
                    "directory mixes two data sets. Run `mass prepare` again with another --out."
                )


def _list_written_corpora(log: Path) -> list[str]:
    """Return the file prefixes that the runs in `log` wrote. A pair is listed in both orders, since either is read."""
    names = []
    for run in log.read_text("utf-8", errors="replace").split("Namespace("):
        if " sents, " not in run:  # it failed before it wrote a corpus
            continue
        options = dict(_LOGGED_OPTION.findall(run))
        source, target = options.get("source_lang"), options.get("target_lang")
        suffixes = [f".{source}-{target}.{source}", f".{target}-{source}.{source}"] if source else [""]
        splits = [split for split in ("train", "valid", "test") if f"{split}pref" in options]
        names += [split + suffix for split in splits for suffix in suffixes]
    return names
