"""Follows the guides, from their own pages.

Blocks marked `sh` and `python` run in order, in one folder. One that starts with `# NAME.py` is saved instead.
A block marked `text` is what the one before must have printed, with `...` for whatever may vary.
"""

import doctest
import importlib.util
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import PROGRAM, ROOT

GUIDES = ROOT / "docs/guides"
# Sections that stand alone, and need a library that the rest of their page does not.
APART = {"recordings": "From EDF", "reconstruction": "Fit a cloud"}


def parts():
    for page in sorted(GUIDES.glob("*.md")):
        text = page.read_text()
        if page.stem in APART:
            section = re.search(rf"^## {APART[page.stem]}\n.*?(?=^## )", text, re.M | re.S)[0]
            text = text.replace(section, "")
            yield pytest.param(section, id=f"{page.stem}: {APART[page.stem]}")
        yield pytest.param(text, id=page.stem)


@pytest.mark.parametrize("text", [*parts()])
def test_a_guide_gives_what_it_shows(rankfold, text):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", text, re.M | re.S)
    assert "text" in dict(blocks), "the guide shows no result"
    code = "".join(block for language, block in blocks if language == "python")
    for module in re.findall(r"^(?:import|from) (\w+)", code, re.M):
        if not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")
    path = os.pathsep.join([str(PROGRAM.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    shells = {"sh": ["bash", "-e", "-o", "pipefail", "-c"], "python": [sys.executable, "-B", "-c"]}

    printed = ""
    for language, block in blocks:
        if script := re.match(r"# (\w+\.py)\n", block):
            (rankfold.folder / script[1]).write_text(block)
        elif language in shells:
            result = rankfold.finish(rankfold.start([*shells[language], block], {"PATH": path}))
            assert "Notice" not in result.stderr, result.stderr
            printed = result.stdout
        elif language == "text":
            assert doctest.OutputChecker().check_output(block, printed, doctest.ELLIPSIS), printed

    for picture in re.findall(r"\]\(\.\./images/(.*?)\)", text):
        assert words_in(GUIDES.parent / "images" / picture) == words_in(rankfold.folder / picture)


def words_in(picture):
    """Its title, legend and the numbers on its axes."""
    return "".join(ElementTree.parse(picture).getroot().itertext()).split()
