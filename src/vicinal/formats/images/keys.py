"""What a label image says of its own values: class names, no data, or that they number objects."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import tifffile
from PIL import Image

from vicinal.errors import import_extra
from vicinal.formats.byte_names import utf8_path
from vicinal.formats.images.legend import Legend

NAME = "vicinal-legend"
TIFF_TAG = 269  # DocumentName, which GDAL writes too, and no reader complains of
_CLASS_TAG = re.compile(r"CLASS_(-?\d+)")


class Key(NamedTuple):
    """``are_objects`` is None where the file doesn't say."""

    are_objects: bool | None
    classes: list[int]
    names: dict[int, str]
    nodata: int | None = None


SILENT = Key(None, [], {})


def stated(legend: Legend) -> str:
    """Return the ASCII text that a writer stores, wherever its format has room."""
    classes = legend.classes.astype(int).tolist()
    facts: dict[str, Any] = {"objects": True}
    if not legend.are_objects:
        names = {str(value): name for value, name in legend.names.items()}
        nodata = None if legend.nodata in classes else int(legend.nodata)
        facts = {"objects": False, "classes": classes, "names": names, "nodata": nodata}
    return json.dumps({NAME: facts})


def _parsed(text: Any) -> Key:
    with suppress(ValueError, TypeError, KeyError, AttributeError):  # another program's text
        facts = json.loads(text)[NAME]
        names = {int(value): str(name) for value, name in facts.get("names", {}).items()}
        classes, nodata = list(map(int, facts.get("classes", []))), facts.get("nodata")
        return Key(bool(facts["objects"]), classes, names, None if nodata is None else int(nodata))
    return SILENT


def of_png(path: Path) -> Key:
    with Image.open(path) as picture:
        return _parsed(picture.info.get(NAME))


def of_tiff(path: Path) -> Key:
    with tifffile.TiffFile(path) as file:
        tags = file.pages.first.tags
        key, has_gdal_tags = _parsed(tags.valueof(TIFF_TAG)), "GDAL_METADATA" in tags
        if key is not SILENT or not (has_gdal_tags and file.is_geotiff):
            return key
    rasterio = import_extra("rasterio", "geo", f"The GeoTIFF {path}")
    with utf8_path(path) as alias, rasterio.open(alias) as file:
        found = [(_CLASS_TAG.fullmatch(tag), name) for tag, name in file.tags(1).items()]
    names = {int(match[1]): name for match, name in found if match}
    return Key(False, sorted(names), names) if names else SILENT


def of_nifti(path: Path) -> Key:
    header = import_extra("nibabel", "nifti", f"The NIfTI file {path}").load(path).header
    keys = [_parsed(each.get_content()) for each in header.extensions if each.get_code() == 6]
    return keys[-1] if keys else SILENT


def of_zarr(path: Path) -> Key:
    zarr = import_extra("zarr", "zarr", f"The Zarr store {path}")
    attributes = zarr.open(path.absolute(), mode="r").attrs
    if NAME in attributes:
        return _parsed(attributes[NAME])
    entries = attributes.get("ome", attributes).get("image-label", {}).get("properties", [])
    names = {each["label-value"]: str(each["name"]) for each in entries if "name" in each}
    return SILENT._replace(names=names)
