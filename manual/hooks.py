"""What the site adds to the manual's Markdown: the references, and a page for each example."""

import ast
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files
from typer.main import get_command

from vicinal.cli import app

_EXAMPLES = Path(__file__).parents[1] / "examples"
_PACKAGES = "", ".context", ".features", ".learners", ".tagging", ".baselines", ".metrics"
_PACKAGES += (".evaluation",)


def on_files(files: Files, config: Any) -> Files:
    for script in _EXAMPLES.glob("*.py"):
        files.append(File.generated(config, f"examples/{script.stem}.md", content=_page(script)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    # In a checkout these links lead to the scripts, which lie one folder higher.
    markdown = re.sub(r"\.\./(examples/\w+)\.py\)", r"\1.md)", markdown)
    makers = {"commands": lambda: _commands("vicinal", get_command(app)), "python": _names}
    return re.sub(r"<!-- generated: (\w+) -->", lambda mark: makers[mark[1]](), markdown)


def _page(script: Path) -> str:
    source = script.read_text("utf-8")
    module = ast.parse(source)
    code = "\n".join(source.splitlines()[module.body[0].end_lineno :]).strip()
    picture = f"![What {script.name} draws](../pictures/{script.stem}.png)"
    return (
        f"# {script.name}\n\n{ast.get_docstring(module)}\n\n{picture}\n\n````python\n{code}\n````\n"
    )


def _commands(name: str, command: Any) -> str:
    if below := getattr(command, "commands", None):
        # Those that read labeled files come first, as they do in a user's work.
        order = sorted(below, key=lambda word: (word != "fit", word in ("compare", "demo")))
        return "\n".join(_commands(f"{name} {word}", below[word]) for word in order)
    context = command.make_context(name, [], resilient_parsing=True)
    usage = " ".join([name, *command.collect_usage_pieces(context)])
    records = filter(None, (each.get_help_record(context) for each in command.params))
    rows = (f"| <code>{_cell(words)}</code> | {_cell(text)} |\n" for words, text in records)
    return (
        f"### {name}\n\n{command.help}\n\n```text\n{usage}\n```\n\n"
        f"| Argument | Meaning |\n| --- | --- |\n{''.join(rows)}"
    )


def _cell(text: str) -> str:
    return re.sub(r"[<>|*_\[\]]", lambda sign: f"&#{ord(sign[0])};", text)


def _names() -> str:
    lines, seen = [], set()
    for package in (import_module(f"vicinal{each}") for each in _PACKAGES):
        lines += [f"## {package.__name__}", str(package.__doc__)]
        for name in package.__all__:
            if (thing := getattr(package, name)) not in seen:
                lines.append(f"::: {package.__name__}.{name}")
                seen.add(thing)
    return "\n\n".join(lines)
