"""Delivers a sample's files. Each sample's module lists its `CONTENTS`, and can `write` them."""

from importlib import import_module
from os.path import lexists
from pathlib import Path

import numpy as np

from vicinal.atomic import replacing_all
from vicinal.errors import InputError
from vicinal.workflows.outputs import check_outputs


def write_sample(name: str, folder: Path) -> dict[Path, str]:
    """Write a sample without replacing anything, and return what each file or folder holds."""
    sample = import_module(f"{__package__}.{name}")
    outputs = sorted({folder / Path(entry).parts[0] for entry in sample.CONTENTS})
    if taken := [output for output in outputs if lexists(output)]:
        raise InputError(f"{taken[0]} already exists. Remove it, or name another folder with -o.")
    check_outputs(outputs, [])
    with replacing_all(outputs) as drafts:  # with no mark, so that no later run replaces them
        scratch = drafts[0].parent
        for entry in map(Path, sample.CONTENTS):
            if not entry.suffix:
                (scratch / entry).mkdir(parents=True)
        sample.write(scratch, np.random.default_rng(0))
    return {folder / entry: content for entry, content in sample.CONTENTS.items()}
