"""The plugin's old calls, until it has moved to `measure_objects`."""

from typing import Any

from vicinal.measuring.objects import measure as measure


def on_lattice(image: Any, axes: Any) -> Any:
    return image
