"""The manual keeps up with the code, and its links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import typer.main
from markdown_it import MarkdownIt

from linkwell.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda p: str(p.relative_to(ROOT)))


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them of headings."""
    tokens = tokens_of(page)
    headings = (tokens[at + 1] for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.content.lower()).replace(" ", "-") for title in headings}


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "docs/reference/generate.py"))["pages"]()
    assert len(pages) == 3
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text, "run make docs"


@each_page
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for token in (child for parent in tokens_of(page) for child in parent.children or ()):
        link = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        target = page.parent / link.path if link.path else page
        if link.scheme:
            continue
        if not target.exists() or (link.fragment and link.fragment not in anchors_of(target)):
            broken.append(link.geturl())
    assert not broken


@each_page
def test_every_example_names_a_real_command_and_its_options(page):
    commands = typer.main.get_command(app).commands
    shell = "".join(t.content for t in tokens_of(page) if t.info in ("sh", "console"))
    for line in re.findall(r"^(?:\$ )?linkwell (.*)", shell.replace("\\\n", ""), re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        known = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= known, line
