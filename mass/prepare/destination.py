"""Which folders `mass prepare` may write, or replace."""

from collections.abc import Sequence
from pathlib import Path

from mass.errors import UserError
from mass.spec import ANY_LANGUAGE
from mass.store import layout
from mass.store.corpus import bin_path, idx_path
from mass.store.manifest import MANIFEST_FILE, Manifest
from mass.store.staging import is_vacant, scratch_folder
from mass.text.tokenizer import tokenizer_files


def check_destination(out: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    if is_vacant(out):
        return
    manifest, place = Manifest.find(out), out.resolve()
    if manifest is None:
        raise UserError(f"--out {out} is not empty and is not a data folder (no {MANIFEST_FILE}). Name a new folder.")
    for path in inputs:
        # The second form catches a link inside the folder to a file outside it.
        if path.resolve().is_relative_to(place) or (path.parent.resolve() / path.name).is_relative_to(place):
            raise UserError(f"--out {out} holds the input {path}, so it cannot be replaced. Name a new folder.")
    if not overwrite:
        raise UserError(f"--out {out} already holds data. Name a new folder, or replace it with --overwrite.")
    if foreign := set(out.rglob("*")) - _written_by_prepare(out, manifest):
        raise UserError(
            f"--out {out} holds {min(foreign).relative_to(out)}, which `mass prepare` did not write and --overwrite "
            "would delete. Move it away, or name a new folder."
        )


def _written_by_prepare(folder: Path, manifest: Manifest) -> set[Path]:
    paths = {folder / MANIFEST_FILE}
    for lang, settings in manifest.tokenizers.items():
        paths |= {layout.dictionary_path(folder, lang), *(folder / name for name in tokenizer_files(settings))}
        concepts = layout.concepts_folder(folder, lang)  # they would not fit the new text
        paths |= {concepts, *(concepts / name for name in layout.CONCEPT_FILES)}
        paths |= {scratch_folder(concepts), *scratch_folder(concepts).rglob("*")}  # left by a kill
    for name in manifest.files:
        paths |= {folder / name, (folder / name).parent}
    for name in manifest.corpora:
        paths |= {bin_path(folder / name), idx_path(folder / name)}
        if (place := (folder / name).parent) != folder:
            paths |= {place, layout.dictionary_path(place, ANY_LANGUAGE)}
        split, *pair_and_lang = name.split(".")
        if len(pair_and_lang) == 2 and split != "train":
            raw = layout.raw_text_path(folder, split, pair_and_lang[1])
            paths |= {raw, raw.parent}
    return paths
