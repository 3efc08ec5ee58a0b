"""`mass setup`: installs fairseq, whose metadata asks for versions that current installers refuse."""

import argparse
import logging
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from mass.errors import UserError

FAIRSEQ_VERSION = "0.12.2"

_PROBE = "import fairseq, fairseq.data.data_utils_fast; print(fairseq.__version__)"
_OUTPUT_LINES_SHOWN = 20

logger = logging.getLogger(__name__)


def add_parser(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "setup",
        help="install fairseq into this environment",
        description=f"Install fairseq {FAIRSEQ_VERSION} into this environment with pip or uv, and check it.\n"
        "The build needs a C++ compiler and Python's headers. No other package is changed. Safe to repeat.",
        epilog="example:\n  mass setup\n  CXX=clang++ mass setup",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    version = _installed_version()
    if version is None:
        _check_build_tools()
        _install()
    elif version != FAIRSEQ_VERSION:
        raise UserError(f"fairseq {version} is installed, but mass needs {FAIRSEQ_VERSION}. {_how_to_start_over()}")
    _check_import()
    logger.info("fairseq %s is ready.", FAIRSEQ_VERSION)


def _installed_version() -> str | None:
    from importlib import metadata

    try:
        return metadata.version("fairseq")
    except metadata.PackageNotFoundError:
        return None


def _check_build_tools() -> None:
    # setuptools looks in the same two places. On Windows both are empty, and it finds Visual C++ by itself.
    compiler = shlex.split(os.environ.get("CXX") or sysconfig.get_config_var("CXX") or "")
    if compiler and shutil.which(compiler[0]) is None:
        raise UserError(
            f"fairseq is built from source, but the C++ compiler `{compiler[0]}` was not found. Install one "
            "(Debian, Ubuntu: `apt install g++`; Fedora: `dnf install gcc-c++`; macOS: `xcode-select --install`), "
            "or name yours in CXX."
        )
    header = Path(sysconfig.get_path("include")) / "Python.h"
    if not header.is_file():
        python = f"python{sysconfig.get_python_version()}"
        raise UserError(
            f"fairseq is built from source, but Python's header {header} is missing. Install the headers "
            f"(Debian, Ubuntu: `apt install {python}-dev`; Fedora: `dnf install {python}-devel`)."
        )


def _installer(action: str) -> list[str]:
    """The start of a command that installs into, or uninstalls from, this very environment."""
    if find_spec("pip") is not None:
        return [sys.executable, "-m", "pip", action]
    if shutil.which("uv") is not None:
        return ["uv", "pip", action, "--python", sys.executable]
    raise UserError(
        "This environment has no pip, and uv is not on PATH. "
        f"Add pip with `{shlex.join([sys.executable, '-m', 'ensurepip'])}`, then run `mass setup` again."
    )


def _install() -> None:
    # The build must stay isolated. It then needs only setuptools, Cython and numpy; when it can import torch, it
    # tries to compile sources that the release leaves out.
    command = [*_installer("install"), "--no-deps", f"fairseq=={FAIRSEQ_VERSION}"]
    logger.info("Installing fairseq, which can take a minute: %s", shlex.join(command))
    result = _run(command)
    if result.returncode != 0:
        raise UserError(f"fairseq could not be installed. The installer's output ends:\n{_ending(result)}")


def _check_import() -> None:
    """Import in a fresh process, which runs the start-up hook as any later command will."""
    # Away from the working directory, where a clone of fairseq would hide the installed one.
    result = _run([sys.executable, "-c", _PROBE], cwd=Path(sys.executable).parent)
    if result.returncode != 0:
        raise UserError(
            f"fairseq is installed, but it or its compiled batching code does not import:\n{_ending(result)}\n"
            f"If another package is missing, install that. Otherwise: {_how_to_start_over()}"
        )
    imported = result.stdout.strip().rpartition("\n")[2]
    if imported != FAIRSEQ_VERSION:
        raise UserError(
            f"fairseq {FAIRSEQ_VERSION} is installed, but Python imports fairseq {imported}. "
            "Take that copy off PYTHONPATH."
        )


def _how_to_start_over() -> str:
    return f"Remove it with `{shlex.join([*_installer('uninstall'), 'fairseq'])}`, then run `mass setup` again."


def _run(command: list[str], cwd: Path | None = None) -> "subprocess.CompletedProcess[str]":
    # Nobody would see a prompt, so none may wait for an answer.
    return subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")


def _ending(result: "subprocess.CompletedProcess[str]") -> str:
    lines = (result.stderr or result.stdout).rstrip().split("\n")
    return "\n".join(f"  {line}" for line in lines[-_OUTPUT_LINES_SHOWN:])
