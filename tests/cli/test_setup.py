import subprocess
import sys
from dataclasses import dataclass, field
from importlib import metadata

import pytest

from mass.cli import main, setup


@dataclass
class Machine:
    """Stands in for the programs and packages that `mass setup` looks for, and records what it runs."""

    programs: set = field(default_factory=lambda: {"g++", "uv"})
    has_pip: bool = True
    fairseq: str | None = None
    shadowing_fairseq: str | None = None
    install_error: str = ""
    import_error: str = ""
    installs: list = field(default_factory=list)

    def version(self, name):
        if self.fairseq is None:
            raise metadata.PackageNotFoundError(name)
        return self.fairseq

    def run(self, command, **options):
        if "install" in command:
            self.installs.append(command)
            error = self.install_error
            self.fairseq = None if error else command[-1].removeprefix("fairseq==")
        else:
            error = self.import_error
        return subprocess.CompletedProcess(command, int(bool(error)), self.shadowing_fairseq or self.fairseq, error)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    fake = Machine()
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("CXX", "g++ -pthread")
    monkeypatch.setattr(metadata, "version", fake.version)
    monkeypatch.setattr(setup, "find_spec", lambda name: object() if fake.has_pip else None)
    monkeypatch.setattr(setup.shutil, "which", lambda name: name if name in fake.programs else None)
    monkeypatch.setattr(setup.subprocess, "run", fake.run)
    monkeypatch.setattr(setup.sysconfig, "get_path", lambda name: str(tmp_path))
    return fake


@pytest.fixture
def refusal(capsys):
    """Runs the command, which must fail, and returns its message."""

    def run():
        with pytest.raises(SystemExit) as stopped:
            main(["setup"])
        assert stopped.value.code == 1
        return capsys.readouterr().err

    return run


def test_installs_only_fairseq_and_only_once(machine, capsys):
    main(["setup"])
    main(["setup"])

    assert machine.installs == [[sys.executable, "-m", "pip", "install", "--no-deps", "fairseq==0.12.2"]]
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.count("fairseq 0.12.2 is ready") == 2


def test_without_pip_uv_is_pointed_at_this_environment(machine):
    machine.has_pip = False
    main(["setup"])

    assert machine.installs == [["uv", "pip", "install", "--python", sys.executable, "--no-deps", "fairseq==0.12.2"]]


def test_an_installed_fairseq_needs_no_compiler_or_installer(machine, capsys):
    machine.fairseq, machine.programs, machine.has_pip = "0.12.2", set(), False
    main(["setup"])

    assert "is ready" in capsys.readouterr().err


def test_without_an_installer_it_says_how_to_add_pip(machine, refusal):
    machine.has_pip, machine.programs = False, {"g++"}

    assert "-m ensurepip" in refusal()


def test_a_missing_compiler_is_named_before_anything_is_installed(machine, refusal, monkeypatch):
    monkeypatch.setenv("CXX", "clang++")

    assert "C++ compiler `clang++` was not found" in refusal()
    assert machine.installs == []


def test_missing_headers_are_named_before_anything_is_installed(machine, refusal, tmp_path):
    (tmp_path / "Python.h").unlink()

    assert "Python.h is missing" in refusal()
    assert machine.installs == []


def test_another_version_is_reported_and_left_alone(machine, refusal):
    machine.fairseq = "0.10.2"
    message = refusal()

    assert "fairseq 0.10.2 is installed, but mass needs 0.12.2" in message
    assert "pip uninstall fairseq" in message
    assert machine.installs == []


def test_a_failed_build_shows_the_end_of_the_output(machine, refusal):
    machine.install_error = "first line\n" + "compiling\n" * 100 + "error: no space left\n"
    message = refusal()

    assert "error: no space left" in message
    assert "first line" not in message


def test_a_fairseq_that_does_not_import_is_not_called_ready(machine, refusal):
    machine.import_error = "ModuleNotFoundError: No module named 'fairseq.data.data_utils_fast'"
    message = refusal()

    assert machine.import_error in message
    assert "ready" not in message


def test_a_copy_that_hides_the_installed_one_is_reported(machine, refusal):
    machine.fairseq, machine.shadowing_fairseq = "0.12.2", "1.0.0a0"

    assert "Python imports fairseq 1.0.0a0" in refusal()


def test_the_real_check_passes_beside_a_folder_named_fairseq(tmp_path, monkeypatch, capsys):
    (tmp_path / "fairseq").mkdir()
    (tmp_path / "fairseq" / "__init__.py").write_text("raise ImportError('the wrong copy')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(setup, "_install", lambda: pytest.fail("fairseq should be installed already"))
    main(["setup"])

    assert "is ready" in capsys.readouterr().err
