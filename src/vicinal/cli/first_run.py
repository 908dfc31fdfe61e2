"""What the command does when its kernels aren't compiled yet."""

import atexit
import os
import subprocess
import sys


def start_compiling() -> None:
    print(
        "Preparing Vicinal's code for this computer. That takes some seconds, and only once.",
        file=sys.stderr,
    )
    if (os.cpu_count() or 1) > 1:
        command = sys.executable, "-P", "-m", "vicinal.labeling.warming"
        quiet = subprocess.DEVNULL
        helper = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
        atexit.register(helper.wait)
        atexit.register(helper.terminate)
