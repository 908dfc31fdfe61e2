import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt

SCRIPT = Path(__file__).parents[2] / "examples" / "text_lines.py"


def test_context_makes_fewer_errors_and_a_picture_is_saved(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    plt.close(runpy.run_path(str(SCRIPT))["figure"])
    alone, with_context = map(float, re.findall(r"([\d.]+)% of lines", capsys.readouterr().out))
    assert with_context < 0.8 * alone
    assert plt.imread(tmp_path / "text_lines.png").std() > 0.1
