"""fairseq hands some settings to `eval`, and takes them from checkpoints. Here they can only be values."""

import ast
import sys
from typing import Any

from mass.errors import UserError

# Enough for `[(512, 3)] * 20`. With no names, attributes or calls, there is nothing to run.
_VALUES = (ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.BinOp, ast.UnaryOp)


def evaluate_only_values() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("fairseq."):
            vars(module).setdefault("eval", _value_of)


def _value_of(text: str) -> Any:
    if not isinstance(text, str):
        raise TypeError(f"expected text; found {text!r}")  # as from `eval`, which fairseq relies on
    tree = ast.parse(text.strip(), mode="eval")
    if not all(isinstance(node, _VALUES) for node in ast.walk(tree) if isinstance(node, ast.expr)):
        raise UserError(f"The setting {text!r} is code, which is unsafe to run. Only plain values are read.")
    return eval(compile(tree, "<setting>", "eval"))
