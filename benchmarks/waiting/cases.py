"""Every case of waiting, by name."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.thesis.findings import Findings
from benchmarks.waiting import growth, labeling, plate, release, starting

_PIXEL_SETS = ("horses", "facades", "membranes", "people", "hippocampus", "neurites")


class Case(NamedTuple):
    """``run`` takes the number of threads, and then these ``sets``."""

    run: Callable[..., Findings]
    sets: tuple[str, ...] = ("membranes",)


WAITING_CASES = {
    "large-image": Case(labeling.large_image),
    "small-images": Case(labeling.small_images),
    "threads": Case(labeling.threads),
    "kernel": Case(labeling.kernel),
    "start": Case(starting.start),
    "first-run": Case(starting.first_run),
    "fit": Case(release.fits, _PIXEL_SETS),
    "deep": Case(release.deep),
    "growth": Case(growth.run, ()),
    "plate": Case(plate.run, ("nuclei",)),
}
