"""The languages and steps that the flags of `xmasked_seq2seq` ask for, checked against one another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mass.errors import UserError, flag_of
from mass.spec import Route

Kind = Literal["mt", "memt", "mass", "ae", "bt", "bmt"]
KINDS: tuple[Kind, ...] = ("mt", "memt", "mass", "ae", "bt", "bmt")  # the order within an update
STEP_FLAGS = tuple(f"{kind}_steps" for kind in KINDS)


class StepName(NamedTuple):
    kind: Kind
    route: Route  # the direction that is trained: de-en for the back-translation en-de-en

    def __str__(self) -> str:
        pair = "-".join(self.route)
        if self.kind == "bt":
            pair = f"{self.route.target}-{pair}"
        return pair if self.kind == "mt" else f"{self.kind}:{pair}"

    @property
    def translates(self) -> bool:
        return self.route.source != self.route.target

    @property
    def is_monolingual(self) -> bool:
        """It reads only the text of the route's target language."""
        return self.kind in ("mass", "ae", "bt")

    @property
    def routes(self) -> list[Route]:
        """All that the model must be able to run."""
        return [self.route, Route(*reversed(self.route))] if self.kind == "bt" else [self.route]


@dataclass(frozen=True)
class Plan:
    langs: list[str]
    sources: list[str]
    targets: list[str]
    training: list[StepName]
    validation: list[StepName]
    direction: Route

    @classmethod
    def from_flags(cls, flags: Mapping[str, str | None], default_direction: Route | None = None) -> "Plan":
        """The flags are named as argparse stores them. Language lists that are left out follow from the steps."""
        asked = [route] if (route := Route.asked(flags.get("source_lang"), flags.get("target_lang"))) else []
        steps = {kind: _parse_steps(kind, flags.get(f"{kind}_steps")) for kind in KINDS}
        routes = {f"--{kind}_steps": [route for step in steps[kind] for route in step.routes] for kind in KINDS}
        training = [step for kind in KINDS for step in steps[kind]]
        if not training:
            if not (only := asked[0] if asked else default_direction):
                raise UserError("Nothing to do: give --mass_steps, --memt_steps or --mt_steps, or -s and -t.")
            asked, training = [only], [StepName("mt", only)]
        routes |= {"--valid-lang-pairs": _routes(flags.get("valid_lang_pairs"), "--valid-lang-pairs"), "-s/-t": asked}

        used = [route for listed in routes.values() for route in listed]
        sources = _languages(flags, "source_langs") or sorted({route.source for route in used})
        targets = _languages(flags, "target_langs") or sorted({route.target for route in used})
        langs = _languages(flags, "langs") or sorted({*sources, *targets}.union(*used))
        for flag, listed in routes.items():
            for route in listed:
                where = f"{flag} {'-'.join(route)}"
                _require(route, langs, where, "--langs")
                _require([route.source], sources, where, "--source-langs")
                _require([route.target], targets, where, "--target-langs")
        _require(sources, langs, "--source-langs", "--langs")
        _require(targets, langs, "--target-langs", "--langs")

        scored = routes["--valid-lang-pairs"] or asked
        validation = [StepName("mass" if route.source == route.target else "mt", route) for route in scored]
        # Synthetic pairs are for training only.
        usual = dict.fromkeys(step._replace(kind="mt") if step.kind == "bmt" else step for step in training)
        direction = (asked or [step.route for step in training if step.translates] or [training[0].route])[0]
        return cls(langs, sources, targets, training, validation or list(usual), direction)

    @property
    def translations(self) -> list[Route]:
        """The directions that are trained, with the default one first."""
        routes = dict.fromkeys(step.route for step in self.training if step.translates)
        return sorted(routes, key=lambda route: route != self.direction)

    def settings(self, text: str | None, flag: str, zero_allowed: bool) -> dict[StepName, float]:
        """Read `mass=0.5,zh-en=2`: a name is a kind or one step, and the step beats its kind. The default is 1."""
        given = {}
        for entry in _items(text):
            name, _, number = entry.partition("=")
            name = name.strip().removeprefix("mt:")
            if not any(name in (step.kind, str(step)) for step in self.training):
                steps = ", ".join(map(str, self.training))
                raise UserError(f"{flag}: {name!r} is neither one of the steps ({steps}) nor the kind of one.")
            try:
                given[name] = value = float(number)
            except ValueError:
                raise UserError(f"{flag}: expected NAME=NUMBER, such as mass=0.5; found {entry!r}.") from None
            if not math.isfinite(value) or value < 0 or (value == 0 and not zero_allowed):
                raise UserError(f"{flag}: {entry} must be {'at least' if zero_allowed else 'above'} 0.")
        return {step: given.get(str(step), given.get(step.kind, 1.0)) for step in self.training}


def _items(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def _languages(flags: Mapping[str, str | None], name: str) -> list[str]:
    codes = _items(flags.get(name))
    for code in codes:
        if "-" in code or "." in code:
            raise UserError(
                f"{flag_of(name)}: the language code {code!r} must not contain '-' or '.'. Use '_' instead."
            )
    return sorted(set(codes))


def _routes(text: str | None, flag: str) -> list[Route]:
    return _distinct([_route(item, flag) for item in _items(text)], flag)


def _route(item: str, flag: str) -> Route:
    sides = item.split("-")
    if len(sides) != 2 or not all(sides) or "." in item:
        raise UserError(f"{flag}: expected pairs such as en-zh, with no other '-' and no '.'; found {item!r}.")
    return Route(*sides)


def _distinct(routes: list[Route], flag: str) -> list[Route]:
    for route in routes:
        if routes.count(route) > 1:
            raise UserError(f"{flag} lists {'-'.join(route)} twice. To give a step more weight, use --step-weights.")
    return routes


def _parse_steps(kind: Kind, text: str | None) -> list[StepName]:
    flag = f"--{kind}_steps"
    return [StepName(kind, route) for route in _distinct([_step_route(kind, item) for item in _items(text)], flag)]


def _step_route(kind: Kind, item: str) -> Route:
    flag, codes = f"--{kind}_steps", item.split("-")
    if kind == "bt":
        if len(codes) != 3 or codes[0] != codes[2] or codes[0] == codes[1]:
            raise UserError(
                f"{flag}: expected a trip through another language and back, such as en-de-en; found {item!r}."
            )
        return _route(item.partition("-")[2], flag)
    one_language = {"mass": "MASS", "ae": "denoising"}.get(kind)
    source, target = route = _route(f"{item}-{item}" if one_language and len(codes) == 1 else item, flag)
    if one_language and source != target:
        raise UserError(f"{flag} {item}: {one_language} stays in one language; write {source}-{source}.")
    if not one_language and source == target:
        raise UserError(f"{flag} {item}: translation needs two different languages.")
    return route


def _require(codes: Sequence[str], allowed: Sequence[str], where: str, flag: str) -> None:
    for code in codes:
        if code not in allowed:
            raise UserError(f"{where}: the language {code} is not in {flag} ({','.join(allowed)}).")
