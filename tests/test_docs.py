"""What can be checked in the manual without running a model."""

import re
import shlex

import pytest
from harness import ROOT

from mass.cli import _parse

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "data/README.md"]
CODE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return CODE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_resolve(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{name}#{anchor}")
    assert not broken


@each_page
def test_named_scripts_exist(page):
    if page.name != "CHANGELOG.md":
        names = re.findall(r"\b(?:scripts|benchmarks)/[\w/-]+\.(?:sh|py)\b", page.read_text(encoding="utf-8"))
        assert not [name for name in names if not (ROOT / name).is_file()]


@each_page
def test_mass_commands_parse(page):
    for language, code in CODE.findall(page.read_text(encoding="utf-8")):
        if language in ("bash", "sh"):
            for arguments in re.findall(r"(?:^ *|\| )mass ([^<>|\n]*)", code.replace("\\\n", ""), flags=re.MULTILINE):
                assert _parse(shlex.split(arguments, comments=True)).run
