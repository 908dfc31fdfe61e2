"""What each release offered is still there. Run this file with a release to record its surface."""

import inspect
import json
from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command

import vicinal

PACKAGES = "", ".baselines", ".context", ".evaluation", ".features", ".labeling", ".learners"
PACKAGES += ".metrics", ".tagging"
RECORDS = Path(__file__).parent / "fixtures" / "public"


def arguments(function):
    """Return the positional arguments' names in order, and the keyword-only ones' after a star."""
    found = inspect.signature(function).parameters.values()
    return ["*" * (each.kind is each.KEYWORD_ONLY) + each.name for each in found]


def flags(name, command):
    yield name, ["*" + flag for each in command.params for flag in each.opts if flag[0] == "-"]
    for word, each in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {word}", each)


def surface():
    found = dict(flags("vicinal", get_command(import_module("vicinal.cli").app)))
    for package in map(import_module, (f"vicinal{each}" for each in PACKAGES)):
        for name in package.__all__:
            thing, path = getattr(package, name), f"{package.__name__}.{name}"
            found[path] = arguments(thing)
            for attribute, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
                home = getattr(getattr(member, "fget", member), "__module__", None) or ""
                if attribute[0] != "_" and home.startswith("vicinal"):
                    found[f"{path}.{attribute}"] = arguments(member) if callable(member) else []
    return found


@pytest.mark.parametrize("record", sorted(RECORDS.glob("*.json")), ids=lambda path: path.stem)
def test_every_name_argument_and_flag_of_a_release_is_kept(record):
    now = surface()
    for name, then in json.loads(record.read_text(encoding="utf-8")).items():
        positional = [each for each in then if each[0] != "*"]
        assert now[name][: len(positional)] == positional, name
        assert {each.strip("*") for each in then} <= {each.strip("*") for each in now[name]}, name


if __name__ == "__main__":
    RECORDS.mkdir(exist_ok=True)
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in surface().items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    (RECORDS / f"{vicinal.__version__}.json").write_text(text, encoding="utf-8")
