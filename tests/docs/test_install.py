"""Installs a copy of the source as the manual says, and does the README's job with it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile

ROOT = Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)


def shell(script, folder):
    folder.mkdir(exist_ok=True)
    names = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    names["PATH"] = f"{Path(sys.base_prefix, 'bin')}{os.pathsep}{names['PATH']}"
    names["PIP_COMPILE"] = "no"  # It would compile thousands of modules that are never imported.
    run = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=names, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.mark.slow
def test_the_main_job_runs_from_a_git_url_and_from_a_wheel(tmp_path):
    copy = tmp_path / "repository"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, copy)
    shell("git init -q; git add .; git -c user.name=test -c user.email= commit -qm copy", copy)

    install, extra = blocks("docs/install.md")
    activate = f"source {tmp_path}/vicinal-env/bin/activate\n"
    job = blocks("README.md")[1] + "python -c 'import vicinal; print(vicinal.__file__)'"

    shell(install.replace("install .", f"install git+{copy.as_uri()}"), tmp_path)
    assert "vicinal-env" in shell(activate + job, tmp_path / "git")
    shell(f"{activate}pip wheel --no-deps {copy}; pip uninstall -y vicinal", tmp_path)
    shutil.rmtree(copy)
    (wheel,) = tmp_path.glob("vicinal-*.whl")
    shell(f"{activate}{extra.replace('.[', f'{wheel}[')}vicinal sample land", tmp_path)
    assert "vicinal-env" in shell(activate + job, tmp_path / "wheel")

    first, second = (pd.read_csv(tmp_path / way / "nuclei.csv") for way in ("git", "wheel"))
    truths = (tmp_path / "git/plate/truth").iterdir()
    n_true = sum(len(np.unique(tifffile.imread(path))) - 1 for path in truths)
    assert len(first) == pytest.approx(n_true, rel=0.08)
    pd.testing.assert_frame_equal(first, second)
