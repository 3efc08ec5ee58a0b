"""fairseq-train's flags as a mapping, so that one list can be laid over another."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path

from mass.errors import UserError
from mass.items.settings import Settings
from mass.text.lines import read_lines

Flags = dict[str, str | None]  # "max-update" -> "100"; a switch has None

SMOOTHED_CRITERION = "label_smoothed_cross_entropy"

_OTHER_SPELLINGS = {
    "s": "source-lang",
    "t": "target-lang",
    "a": "arch",
    "max-sentences": "batch-size",
    "max-sentences-valid": "batch-size-valid",
    "nval": "max-valid-steps",
    "wd": "weight-decay",
    "fa": "force-anneal",
    "word-mass": "word-mask",
    "relu-dropout": "activation-dropout",
    **{
        alias.replace("_", "-"): option.name.replace("_", "-")
        for option in fields(Settings)
        for alias in option.metadata["aliases"]
    },
}
_WARMUP_FLAGS = ("warmup-updates", "warmup-share")
# The flags of a group decide the same setting, so any of them replaces the others. So do `--X` and `--no-X`.
_ALTERNATIVES = (
    _WARMUP_FLAGS,
    ("device", "cpu"),
    ("precision", "fp16", "bf16"),
    ("positions", "rotary-positions", "encoder-learned-pos", "no-token-positional-embeddings"),
    ("share-all-embeddings", "untie-embeddings"),
    ("share-all-embeddings", "no-share-tables"),
    ("share-all-embeddings", "no-tie-output"),
    ("share-decoder-input-output-embed", "no-tie-output"),
    ("encoder-normalize-before", "no-pre-norm"),
    ("gated-ffn", "no-gated"),
    ("layernorm-embedding", "no-embedding-norm"),
    ("no-scale-embedding", "scale-words"),
)
_NEED_VALIDATION = ("best-checkpoint-metric", "valid-lang-pairs", "eval-bleu", "eval-rouge", "patience")
_FLAG = re.compile(r"--?([a-zA-Z][\w-]*)(?:=(.*))?", flags=re.DOTALL)


def get_canonical_name(name: str) -> str:
    name = name.replace("_", "-")
    return _OTHER_SPELLINGS.get(name, name)


def parse(words: Iterable[str]) -> Flags:
    """Return the flags under their canonical names. None of fairseq-train's flags takes more than one value."""
    pairs: list[tuple[str, str | None]] = []
    for word in words:
        if match := _FLAG.fullmatch(word):
            pairs.append((get_canonical_name(match[1]), match[2]))
        elif pairs and pairs[-1][1] is None:
            pairs[-1] = pairs[-1][0], word
        else:
            raise UserError(f"{word!r} belongs to no flag. Put DATA first, and quote a value that has spaces.")
    flags: Flags = {}
    for name, value in pairs:
        if not is_same_value(flags.setdefault(name, value), value):
            raise UserError(f"--{name} is given twice, as {flags[name]!r} and {value!r}. Give one value.")
    for first, second in (_WARMUP_FLAGS, *((name, f"no-{name}") for name in flags)):
        if first in flags and second in flags:
            raise UserError(f"--{first} and --{second} decide the same setting. Give one of them.")
    return flags


def is_same_value(first: str | None, second: str | None) -> bool:
    """Compare numbers by value, so that `1e-3` equals `0.001`."""
    try:
        return first == second or float(first or "") == float(second or "")
    except ValueError:
        return False


def merge_flags(base: Flags, overrides: Flags) -> Flags:
    """Return `base` with `overrides` applied, and without the flags of `base` that would counteract an override.

    Every merge of the user's flags into defaults, a `--config` file or a stored run goes through this function.
    """
    replaced = {name for group in _ALTERNATIVES if overrides.keys() & group for name in group}
    replaced |= {name.removeprefix("no-") if name.startswith("no-") else f"no-{name}" for name in overrides}
    if overrides.keys() & _NEED_VALIDATION:
        replaced.add("disable-validation")
    if overrides.get("criterion", SMOOTHED_CRITERION) != SMOOTHED_CRITERION:
        replaced.add("label-smoothing")
    return {name: value for name, value in base.items() if name in overrides or name not in replaced} | overrides


def read_file(path: Path) -> Flags:
    """Flags as on a command line, over any number of lines, with `#` comments; or a UER-py configuration."""
    if path.suffix.lower() == ".json":
        from mass.interop.uer import flags_of_config

        return flags_of_config(path)
    try:
        return parse(shlex.split("\n".join(read_lines(path)).replace("\r", "\n").replace("\\\n", " "), comments=True))
    except ValueError as error:
        raise UserError(f"--config {path}: {error}") from None


def as_words(flags: Mapping[str, str | None]) -> list[str]:
    return [f"--{name}" if value is None else f"--{name}={value}" for name, value in flags.items()]


def number(flags: Mapping[str, str | None], name: str, default: float = 0) -> float:
    try:
        return float(flags[name] or "") if name in flags else default
    except ValueError:
        raise UserError(f"--{name} needs a number; found {flags[name]!r}.") from None


def parse_numbers(flags: Flags, name: str, default: float) -> list[float]:
    """Return the value of a flag that takes a number for each epoch, such as `1,4` or `[1, 4]`."""
    return [number({name: entry}, name) for entry in (flags.get(name) or str(default)).strip("[]() ,").split(",")]


def parse_update_frequencies(flags: Flags) -> list[float]:
    """Return `--update-freq` as a list: the batches per update in each epoch. The last holds for all later epochs."""
    frequencies = parse_numbers(flags, "update-freq", default=1)
    if min(frequencies) < 1:
        raise UserError(f"--update-freq must be at least 1; found {flags['update-freq']}.")
    return frequencies


def parse_duration(text: str) -> float:
    """Seconds, from `90s`, `10m`, `8h`, `2d` or `1h30m`."""
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    part = r"(\d+(?:\.\d+)?)([smhd])"
    seconds = sum(float(amount) * units[unit] for amount, unit in re.findall(part, text))
    if not re.fullmatch(f"(?:{part})+", text) or not seconds:
        raise UserError(f"--budget needs a time with its unit, such as 90s, 10m or 8h; found {text!r}.")
    return seconds


def format_duration(seconds: float) -> str:
    """Return `seconds`, rounded up, as a value for `--budget`: `45s`, `3m`, `8h` or `4d`."""
    for unit, size, limit in ("s", 1, 120), ("m", 60, 180), ("h", 3600, 72):
        if seconds <= size * limit:
            return f"{math.ceil(seconds / size)}{unit}"
    return f"{math.ceil(seconds / 86400)}d"
