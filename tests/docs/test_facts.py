"""What the prose names must exist, and what it quotes must have been measured."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from benchmarks.published import pages
from benchmarks.published.record import Record
from vicinal.cli import app

ROOT = Path(__file__).parents[2]


def options(command):
    own = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return own.union(*map(options, getattr(command, "commands", {}).values()))


def test_every_option_in_the_prose_exists():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/**/*.md"))
    spans = re.findall(r"`([^`\n]+)`", text)
    named = {
        option
        for span in spans
        if not span.startswith(("make ", "ARGS="))
        for option in re.findall(r"(?<!\S)--[a-z-]+", span)
    }
    assert len(named) > 30
    assert named - options(get_command(app)) == {"--help", "--no-nanny"}  # The last is Dask's.


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)
def test_the_tables_are_those_of_the_recorded_run(page):
    text = page.read_text("utf-8")
    assert "<!-- figures: " in text
    assert text == pages.filled(text, Record.read())
