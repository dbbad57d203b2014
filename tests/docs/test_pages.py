"""What the pages name exists: links, commands, flags and the keys of specs."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

import tfr_ops
from tfr_ops.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings], anchor


def test_the_first_page_leads_to_every_guide_and_concept():
    index = (ROOT / "docs/index.md").read_text()
    pages = [f"{page.parent.name}/{page.name}" for page in PAGES if page.parent.name in ("guides", "concepts")]

    assert [page for page in pages if f"({page})" not in index] == []


@each_page
def test_commands_have_the_flags_that_are_shown(page):
    for line in re.findall(r"(?:`|^|^\$ )tfr-ops ([a-z][^`\n]*)(?:`|$)", "\n".join(code_of(page)), re.MULTILINE):
        name, *words = shlex.split(line.replace("[", "").replace("]", ""), comments=True)
        flags = {flag for option in main.get_command(None, name).params for flag in option.opts}
        assert {word for word in words if word.startswith("-")} <= flags, line


def code_of(page):
    return [*blocks(page, "(?:sh|console)"), *re.findall(r"`tfr-ops [^`\n]*`", page.read_text())]


@each_page
def test_specs_and_their_fragments_load(page):
    frame = {"name": "data", "source": "data.csv", "destination": "datasets", "features": {"x": "int64"}}
    for block in blocks(page, "yaml"):
        if not block.startswith("distributed:"):  # Those are the settings of Dask.
            assert tfr_ops.load_spec(frame | yaml.safe_load(block)).name
