"""Shows the library's progress reports on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from vicinal.progress import listening


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw a bar for each running task. Off a terminal, such as in a log, draw nothing."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    running = {}

    def update(task: str, done: int, total: int) -> None:
        if task not in running:
            running[task] = bars.add_task(task)
        bars.update(running[task], completed=done, total=total)
        if done >= total:
            bars.remove_task(running.pop(task))

    with bars, listening(update):
        # Keeps a clock running between tasks, as while the kernels compile.
        bars.add_task("Working", total=None)
        yield
