import re
import subprocess
import sys

import pandas as pd
import pytest
from typer.main import get_command

from vicinal import SequenceLabeler, __version__
from vicinal.cli import KINDS, app
from vicinal.commands.printing import progress_bars
from vicinal.progress import report


def test_version(vicinal):
    assert vicinal.succeeds("--version") == f"vicinal {__version__}\n"


def test_help_imports_nothing_heavy():
    code = "from vicinal.cli import main; main(['--help'])"
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True, check=True
    )
    assert "predict" in run.stdout
    assert not re.search(r"\| +(numpy|pandas|sklearn|numba)$", run.stderr, re.MULTILINE)


@pytest.mark.parametrize("kind", KINDS)
def test_compare_takes_the_inputs_of_fit(kind):
    def parameters(command):
        found = get_command(app).commands[command].commands[kind].params
        return {each.name: (each.opts, each.default, each.metavar, each.help) for each in found}

    fit, compare = parameters("fit"), parameters("compare")
    assert {name for name in fit if fit[name] != compare.get(name)} <= {"output", "maps"}


def test_every_option_of_another_kind_is_named(vicinal, runs, tmp_path):
    SequenceLabeler(stages=1).fit(*runs(2, 30, run=5)).save(tmp_path / "m")
    options = "--axes", "YX", "--memory", "1GB", "--images", tmp_path, "--missing", "NA"
    message = vicinal.refuses(
        "predict", tmp_path / "m", "a.csv", "-o", tmp_path / "o.csv", *options
    )
    assert message.endswith("labels tables. Leave out --images, --axes.\n")


@pytest.mark.parametrize("content", [None, b"not a model"])
def test_a_missing_or_foreign_model_is_one_message(vicinal, tmp_path, content):
    path = tmp_path / "[red]m.vicinal"
    if content:
        path.write_bytes(content)
    message = vicinal.refuses("info", path)
    assert str(path) in message
    assert message.count("\n") == 1


def test_progress_goes_to_a_terminal_on_stderr_as_plain_text(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bars():
        report("Reading [/b]", 1, 2)
    captured = capsys.readouterr()
    assert "Reading [/b]" in captured.err
    assert captured.out == ""


def test_the_demo_counts_the_coins(vicinal, tmp_path):
    printed = vicinal.succeeds("demo", "-o", tmp_path)
    assert "$ vicinal fit objects" in printed
    coins = pd.read_csv(tmp_path / "coins.csv")
    assert len(coins) == 24
    assert coins.circularity.min() > 0.85
    assert "<img" in (tmp_path / "report.html").read_text()
