import io
import json
from contextlib import redirect_stderr, redirect_stdout

import pytest

from vicinal.cli import main


class CommandLine:
    """Runs `vicinal` in this process, where the kernels are compiled only once."""

    def succeeds(self, *arguments):
        status, stdout, stderr = self._run(arguments)
        assert status == 0, stderr
        return stdout

    def reports(self, *arguments):
        """Return the JSON that a command prints, which must be valid: no NaN."""
        return json.loads(self.succeeds(*arguments, "--json"), parse_constant=pytest.fail)

    def refuses(self, *arguments):
        status, stdout, stderr = self._run(arguments)
        assert (status, stdout) == (2, "")
        return stderr

    def _run(self, arguments):
        stdout, stderr = io.StringIO(), io.StringIO()
        with redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, stdout.getvalue(), stderr.getvalue()


@pytest.fixture(scope="session")
def vicinal():
    return CommandLine()
