"""This project through Python."""

from collections.abc import Sequence
from dataclasses import asdict

import mass
from sides.search import Search
from sides.stopwatch import Timed, best_pass


def generate(name: str, lines: Sequence[str], search: Search, passes: int) -> Timed:
    model = mass.load(name)
    return best_pass(lambda inputs: model.generate(inputs, **asdict(search)), lines, passes)


def predict(name: str, lines: Sequence[str], passes: int) -> Timed:
    model = mass.load(name)
    return best_pass(lambda inputs: [found.label for found in model.predict(inputs)], lines, passes)
