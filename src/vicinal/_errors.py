"""The errors that are a user's to fix, as opposed to bugs."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message gives the cause and the remedy."""


class MissingDependencyError(ImportError):
    """Something has to be installed first. The message gives the command."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingDependencyError(
            f'{purpose} needs {module}. In Vicinal\'s source folder, run: pip install ".[{extra}]"'
        ) from error
