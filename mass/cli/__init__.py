"""The `mass` command.

Each command is a module here with `add_parser(commands)`, which calls `set_defaults(run=run)`, and `run(args)`.
Every module is imported for `--help`, so each imports what is slow inside `run`.
"""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NoReturn

from mass import __version__
from mass.errors import UserError

COMMANDS = (
    "setup",
    "prepare",
    "wordpiece",
    "corrupt",
    "concepts",
    "zoo",
    "show",
    "train",
    "generate",
    "predict",
    "evaluate",
    "score",
    "convert",
)

_EXAMPLE = """example:
  mass prepare parallel --langs en,de --train corpus/train --valid corpus/valid --out data/en-de
  mass score bleu --ref corpus/valid.de < translations.de

`mass COMMAND --help` describes a command."""


class _StoreOnce(argparse.Action):
    """argparse's `store`, which by itself keeps only the last value of a repeated option."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        if flag and (first := parser.given_values.setdefault(self.dest, values)) != values:
            parser.error(f"{flag} is given twice, as {_format_value(first)} and {_format_value(values)}. Give it once")
        setattr(namespace, self.dest, values)


def _format_value(value: object) -> str:
    return repr(" ".join(map(str, value)) if isinstance(value, list | tuple) else str(value))


class _Parser(argparse.ArgumentParser):
    """Keeps the layout of examples and reports a mistake in one line. The commands' parsers inherit this class."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False, **options})
        self.given_values: dict[str, Any] = {}  # by `dest`; a parser serves one command line
        for action_name in (None, "store"):
            self.register("action", action_name, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}. See `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command. Returns on success, and raises SystemExit with a non-zero status otherwise."""
    # A path that the locale cannot decode is printed as the bytes that it was given in.
    for stream, errors in (sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace"):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)
    try:
        args = _parse(argv)
        with _logs_on_stderr():
            args.run(args)
        sys.stdout.flush()  # so that a closed pipe is met here, not at exit
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        sys.exit(128 + signal.SIGPIPE)
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """A command that passes flags on to another program says so with a default for `other_flags`."""
    parser = _build_parser()
    args, unknown = parser.parse_known_args(argv)
    if hasattr(args, "other_flags"):
        args.other_flags = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="mass", description="Pre-train, fine-tune and run text models.", epilog=_EXAMPLE)
    parser.add_argument("--version", action="version", version=f"mass {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        import_module(f"{__name__}.{name}").add_parser(commands)
    return parser


class _LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno == logging.WARNING else "") + super().format(record)


@contextmanager
def _logs_on_stderr() -> Iterator[None]:
    """Show this package's log, and leave the root logger to fairseq."""
    logger, handler = logging.getLogger("mass"), logging.StreamHandler(sys.stderr)
    level, propagate = logger.level, logger.propagate
    handler.setFormatter(_LogFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def _fail(message: str) -> NoReturn:
    print(f"mass: error: {message}", file=sys.stderr)
    sys.exit(1)
