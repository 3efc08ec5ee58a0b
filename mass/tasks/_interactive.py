"""The input of fairseq-interactive, which by itself keeps a byte order mark and cuts a file's lines at a stray CR."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import batched, chain
from pathlib import Path

from mass.errors import UserError
from mass.text.lines import arriving_lines


def read_lines_as_elsewhere() -> None:
    for name in ("fairseq_cli.interactive", "__main__"):  # the second under `python -m`
        names = vars(sys.modules[name]) if name in sys.modules else {}
        if getattr(names.get("__spec__"), "name", None) == "fairseq_cli.interactive":
            names["buffered_read"] = _buffered_read


def _buffered_read(source: str, size: int) -> Iterator[list[str]]:
    is_file = source != "-"
    try:
        opened = Path(source).open("rb") if is_file else nullcontext(sys.stdin.buffer)  # noqa: SIM115
    except OSError as error:
        raise UserError(f"--input {source}: {error.strerror}.") from None
    with opened as stream:
        lines = chain.from_iterable(arriving_lines(stream.fileno(), source if is_file else "Standard input"))
        yield from map(list, batched(map(str.strip, lines), size))
