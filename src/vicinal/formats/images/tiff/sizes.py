"""The pixel size that OME, ImageJ or MetaMorph states in a TIFF."""

import re
from typing import Any

import tifffile

from vicinal.formats.images.tiff.bands import ome_pixels
from vicinal.formats.images.units import Length

# It isn't parsed as XML, since the users' own text in it is not always escaped.
_PROPERTY = re.compile(r'<prop id="([^"]*)"[^>]*? value="([^"]*)"')


def stated_lengths(file: tifffile.TiffFile, series: Any) -> dict[str, Length]:
    """Return them by axis. A plain TIFF's resolution is for print, so it has none."""
    if file.is_ome:
        return _of_ome(file, series)
    return _of_imagej(file) if file.is_imagej else _of_metaseries(series) or _of_stk(file)


def _of_ome(file: tifffile.TiffFile, series: Any) -> dict[str, Length]:
    stated = ome_pixels(file, series).attrib
    return {
        axis: (float(stated[f"PhysicalSize{axis}"]), stated.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
        if f"PhysicalSize{axis}" in stated
    }


def _of_imagej(file: tifffile.TiffFile) -> dict[str, Length]:
    stated = file.imagej_metadata or {}
    per_x, per_y = file.pages.first.resolution
    if not (stated.keys() & {"unit", "spacing"} and per_x and per_y):
        return {}
    return {
        axis: (abs(float(size)), stated.get(f"{axis.lower()}unit", stated.get("unit")))
        for axis, size in {"Z": stated.get("spacing", 1), "Y": 1 / per_y, "X": 1 / per_x}.items()
    }


def _of_metaseries(series: Any) -> dict[str, Length]:
    """MetaMorph and ImageXpress describe each plane. Only the stage's places tell a stack."""
    stated = dict(_PROPERTY.findall(series.keyframe.description))
    *sizes, unit, state = (
        stated.get(f"spatial-calibration-{key}", "") for key in ("y", "x", "units", "state")
    )
    if not all(sizes) or state == "off":
        return {}
    lengths: dict[str, Length] = {
        axis: (_number(size), unit) for axis, size in zip("YX", sizes, strict=True)
    }
    if len(series) > 1:
        planes = (dict(_PROPERTY.findall(page.aspage().description)) for page in series)
        depths = [_number(plane.get("z-position", "0")) for plane in planes]
        step = (depths[-1] - depths[0]) / (len(depths) - 1)
        if all(abs(z - depths[0] - n * step) < abs(step) / 10 for n, z in enumerate(depths)):
            lengths["Z"] = (float(f"{abs(step):.6g}"), "µm")
    return lengths


def _number(text: str) -> float:
    return float(text.replace(",", "."))  # as the computer's language has it


def _of_stk(file: tifffile.TiffFile) -> dict[str, Length]:
    """Older versions of both programs use tags."""
    stated = file.stk_metadata or {}
    if not stated.get("SpatialCalibration"):
        return {}
    sizes = {axis: stated.get(f"{axis}Calibration", 0) for axis in "YX"}
    sizes["Z"] = abs(stated.get("ZDistance", [0])[0])
    return {axis: (float(size), stated.get("CalibrationUnits")) for axis, size in sizes.items()}
