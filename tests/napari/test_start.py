import re
import subprocess
import sys
from pathlib import Path

import pytest

# napari's own command, but with a look at its window in place of the event loop.
PROGRAM = """
import napari, napari.__main__
napari.run = lambda **_: print(*napari.current_viewer().window.dock_widgets)
napari.__main__.main()
"""


@pytest.mark.slow
@pytest.mark.xdist_group("napari")
@pytest.mark.usefixtures("window")
def test_the_manuals_command_opens_the_panel():
    page = (Path(__file__).parents[2] / "docs/how-to/napari.md").read_text("utf-8")
    (arguments,) = re.findall(r"^napari (.+)", page, re.MULTILINE)
    command = [sys.executable, "-c", PROGRAM, *arguments.split()]
    assert "Label pixels" in subprocess.run(command, capture_output=True, text=True).stdout
