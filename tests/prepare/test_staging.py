import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from mass.errors import UserError
from mass.prepare.destination import check_destination
from mass.store.manifest import Manifest
from mass.store.staging import staged_folder


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    Manifest("parallel", [], {}, {}).save(tmp_path / "data")
    return tmp_path / "data"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("stop", "error"), [(signal.SIGTERM, SystemExit), (signal.SIGINT, KeyboardInterrupt)], ids=["term", "ctrl-c"]
)
def test_an_interrupted_run_leaves_the_old_folder_and_nothing_else(data, stop, error):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs start with it ignored
    try:
        with pytest.raises(error), staged_folder(data, overwrite=True) as folder:
            (folder / "half").touch()
            signal.raise_signal(stop)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (names(data.parent), names(data)) == (["data"], ["mass.json"])


def test_a_finished_folder_replaces_the_old_one_with_usual_permissions(data):
    mode = data.stat().st_mode
    (data.parent / "link").symlink_to(data)
    with staged_folder(data.parent / "link", overwrite=True) as folder:
        (folder / "new").touch()
    assert (names(data.parent), names(data), data.stat().st_mode) == (["data", "link"], ["new"], mode)


STAGE = """
import os, pathlib, sys
from mass.store.staging import staged_folder

sys.addaudithook(lambda event, paths: event == "os.rename" and paths[0].endswith(sys.argv[2]) and os._exit(9))
with staged_folder(pathlib.Path(sys.argv[1]), overwrite=True) as folder:
    (folder / "half").touch()
"""


@pytest.mark.parametrize("renaming", ["data", "new"])
def test_the_next_run_clears_what_a_kill_left_and_the_old_folder_survives(data, renaming):
    assert subprocess.run([sys.executable, "-c", STAGE, data, renaming]).returncode == 9
    assert ".data.staging" in names(data.parent)
    with pytest.raises(KeyError), staged_folder(data, overwrite=True) as folder:
        assert names(folder) == []
        raise KeyError
    assert (names(data.parent), names(data)) == (["data"], ["mass.json"])


def test_a_second_writer_is_refused_and_disturbs_nothing(data):
    with staged_folder(data, overwrite=True) as folder:
        (folder / "first").touch()
        second = subprocess.run([sys.executable, "-c", STAGE, data, "never"], capture_output=True, text=True)
        assert "Another command is writing" in second.stderr
    assert (names(data.parent), names(data)) == (["data"], ["first"])


def test_a_folder_filled_in_the_meantime_is_kept(data):
    with pytest.raises(OSError), staged_folder(data, overwrite=False):
        pass
    assert (names(data.parent), names(data)) == (["data"], ["mass.json"])


def test_only_a_data_folder_without_inputs_may_be_replaced(data, monkeypatch):
    check_destination(data, [data.parent / "data.en"], overwrite=True)
    with pytest.raises(UserError, match="--overwrite"):
        check_destination(data, [], overwrite=False)
    with pytest.raises(UserError, match="not a data folder"):
        check_destination(data.parent, [], overwrite=True)
    with pytest.raises(UserError, match="is a file"):
        check_destination(data / "mass.json", [], overwrite=True)
    (data / "link.en").symlink_to(os.devnull)
    for path in data, data / "raw" / "valid.en", data / "link.en":
        with pytest.raises(UserError, match="holds the input"):
            check_destination(data, [path], overwrite=True)
    monkeypatch.chdir(data)
    with pytest.raises(UserError, match="working folder"):
        check_destination(Path(), [], overwrite=True)


@pytest.mark.parametrize("name", ["checkpoints/best.pt", "raw/notes.txt", "test.en-de.en.bin"])
def test_files_that_prepare_did_not_write_are_never_deleted(data, name):
    Manifest("parallel", ["de", "en"], {"en": {"subwords": "space"}}, {"valid.de-en.en": ""}).save(data)
    (data / "raw").mkdir()
    for own in "dict.en.txt", "valid.de-en.en.bin", "valid.de-en.en.idx", "raw/valid.en":
        (data / own).touch()
    check_destination(data, [], overwrite=True)
    (data / name).parent.mkdir(exist_ok=True)
    (data / name).touch()
    with pytest.raises(UserError, match=f"holds {name.split('/')[0]}.*did not write"):
        check_destination(data, [], overwrite=True)
