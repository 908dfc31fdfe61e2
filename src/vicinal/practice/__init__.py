"""The simulated data of ``vicinal sample``. Its files follow from the order of random draws."""

from os.path import lexists
from pathlib import Path

import numpy as np

from vicinal.atomic import replacing_all
from vicinal.errors import InputError
from vicinal.io.outputs import check_outputs
from vicinal.practice import images, recordings

_SAMPLES = {
    "cells": (images.CELLS_CONTENTS, images.write_cells),
    "figures": (images.FIGURES_CONTENTS, images.write_figures),
    "land": (images.LAND_CONTENTS, images.write_land),
    "mosaics": (images.MOSAICS_CONTENTS, images.write_mosaics),
    "motion": (recordings.MOTION_CONTENTS, recordings.write_motion),
    "plate": (images.PLATE_CONTENTS, images.write_plate),
    "stains": (images.STAINS_CONTENTS, images.write_stains),
    "sensors": (recordings.SENSORS_CONTENTS, recordings.write_sensors),
}


def write_sample(name: str, folder: Path) -> dict[Path, str]:
    """Write a sample without replacing anything, and return what each file or folder holds."""
    contents, write = _SAMPLES[name]
    outputs = sorted({folder / Path(entry).parts[0] for entry in contents})
    if taken := [output for output in outputs if lexists(output)]:
        raise InputError(f"{taken[0]} already exists. Remove it, or name another folder with -o.")
    check_outputs(outputs, [])
    with replacing_all(
        outputs
    ) as drafts:  # not listed in the manifest, so that no later run replaces them
        scratch = drafts[0].parent
        for entry in map(Path, contents):
            if not entry.suffix:
                (scratch / entry).mkdir(parents=True)
        write(scratch, np.random.default_rng(0))
    return {folder / entry: content for entry, content in contents.items()}
