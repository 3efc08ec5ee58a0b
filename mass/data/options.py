"""The settings for reading users' files."""

from dataclasses import dataclass

from mass.errors import UserError
from mass.utf8 import DEFAULT_ENCODING, check_encoding

QUOTING_MODES = ("auto", "csv", "none")


@dataclass(frozen=True)
class ReadOptions:
    """Each field has a flag of the same name. None and "auto" mean that the file's content decides."""

    encoding: str = DEFAULT_ENCODING
    sheet: str | None = None
    delimiter: str | None = None
    quoting: str = "auto"
    decimal_separator: str | None = None

    def __post_init__(self) -> None:
        check_encoding(self.encoding)
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise UserError(f"--delimiter must be `tab` or one character other than a quote, not {self.delimiter!r}.")
        if self.quoting not in QUOTING_MODES:
            raise UserError(f"--quoting must be one of {', '.join(QUOTING_MODES)}, not {self.quoting!r}.")
        if self.decimal_separator not in (None, ".", ","):
            raise UserError(f"--decimal-separator must be '.' or ',', not {self.decimal_separator!r}.")


DEFAULT_READ_OPTIONS = ReadOptions()
