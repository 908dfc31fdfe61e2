"""The page of ``predict --report``: the plate as heat maps, and each image with its outlines."""

from collections.abc import Iterator, Mapping, Sequence
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageColor
from skimage.segmentation import find_boundaries

from vicinal.evaluation.report import photo, write_page
from vicinal.io.images.image_file import ImageFile
from vicinal.io.outputs import drafting
from vicinal.io.wells import row_and_column, wells_of
from vicinal.lattice.axes import Axes
from vicinal.lattice.geometry import Box
from vicinal.measuring.label_files import TimePoint
from vicinal.measuring.objects import MeasuredObjects, image_axes_of

_WIDEST = 1200  # pixels. Of a larger image, only the middle is shown, or no outline would be clear.
_N_LARGE, _LARGE = 12, 760
# The sides of the other pictures, up to so many of them. This keeps a page under about 30 MB.
_SMALL = {400: 380, 1600: 220}
_LEVELED = 16  # images, from which the contrast is taken
_CHANNELS = {"gray": (1, 1, 1), "green": (0, 1, 0), "magenta": (1, 0, 1)}
_OUTLINES = ("#33bbee", "#ffdd00", "#ff5533", "#ffffff", "#77ff77", "#dd88ff", "#ff99bb")
_MOST_SHARES = 8  # kinds that get a heat map each
_PLATES = ((2, 3), (3, 4), (4, 6), (8, 12), (16, 24), (32, 48))


class _Picture(NamedTuple):
    name: str
    doubt: float
    caption: str
    is_large: bool
    uri: str = ""
    width: int = 0
    height: int = 0


class _Cell(NamedTuple):
    text: str
    share: float
    title: str
    image: int


class PlateReport:
    """Draws each file's most doubtful time point while it is measured, and then writes the page.

    ``doubts`` are those of each file's time points, by its name in the tables. Some ``images``,
    with their axes, give the contrast. ``classes`` are the names that the table may hold.
    """

    def __init__(
        self,
        doubts: Mapping[str, Sequence[float]],
        images: Sequence[tuple[ImageFile, Axes]],
        classes: Sequence[str],
    ) -> None:
        self._doubts = doubts
        ranked = sorted(doubts, key=lambda name: -max(doubts[name]))
        self._ranks = {name: rank for rank, name in enumerate(ranked)}
        self._side = next((side for n, side in _SMALL.items() if len(ranked) <= n), _SMALL[1600])
        self._colors = {name: _OUTLINES[i % len(_OUTLINES)] for i, name in enumerate(classes)}
        self._levels, self._channels = _levels(images), _channel_key(images[0][0])
        self._pictures: dict[str, _Picture] = {}

    @staticmethod
    def sample(files: Sequence[Path]) -> Sequence[Path]:
        """Return the files whose images the constructor needs."""
        return files[:: -(-len(files) // _LEVELED)]

    def add(self, name: str, time: int, frame: TimePoint, found: MeasuredObjects) -> None:
        """Draw a time point if it is the one to show. Any thread may call this."""
        doubts, rank = self._doubts[name], self._ranks[name]
        if time != np.argmax(doubts) or frame.image is None:
            return
        counts = found.table["class"].value_counts(sort=False)
        parts = [", ".join(f"{n:,} × {kind}" for kind, n in counts.items()) or "nothing found"]
        parts += [f"time {time}"] * (len(doubts) > 1)
        picture = _Picture(name, doubts[time], "", rank < _N_LARGE)
        if rank < max(_SMALL):
            box, shape = _shown_box(found.axes.lattice), found.axes.lattice
            parts += [f"slice {box[0].start}"] * (shape[0] > 1)
            parts += ["the middle of the image"] * (max(shape[1:]) > _WIDEST)
            values = image_axes_of(frame.image, frame.axes).read(frame.image.read(), box)[:, 0]
            side = _LARGE if picture.is_large else self._side
            pixels = self._outlined(self._colored(values, frame.image), found, box, side)
            height, width, _ = pixels.shape
            picture = picture._replace(uri=photo(pixels), width=width, height=height)
        self._pictures[name] = picture._replace(caption="; ".join(parts))

    def _colored(self, channels: NDArray, image: ImageFile) -> NDArray:
        if _is_photograph(image):
            return np.dstack(list(np.ma.filled(channels[:3], 0)))
        colors = np.eye(3) if image.bands.is_rgb else np.array(list(_CHANNELS.values()))
        mixed = np.zeros((*channels.shape[1:], 3), np.float32)
        for values, (low, high), color in zip(channels, self._levels, colors, strict=False):
            scaled = (np.ma.filled(values.astype(np.float32), np.nan) - low) / (high - low or 1)
            mixed += np.nan_to_num(scaled).clip(0, 1)[..., None] * color
        return np.rint(255 * mixed.clip(0, 1)).astype(np.uint8)

    def _outlined(self, pixels: NDArray, found: MeasuredObjects, box: Box, side: int) -> NDArray:
        factor = side / max(pixels.shape[:2])
        size = max(round(factor * pixels.shape[1]), 1), max(round(factor * pixels.shape[0]), 1)
        shown = np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))
        numbers = found.numbers(box)[0]
        rows = pd.Index(found.table["object"]).get_indexer(numbers.ravel()).reshape(numbers.shape)
        rows = np.array(Image.fromarray(rows.astype(np.int32)).resize(size, 0))
        names = found.table["class"].tolist()
        colors = [ImageColor.getrgb(self._colors.get(name, _OUTLINES[0])) for name in names]
        is_outline = find_boundaries(rows + 1, mode="inner")
        shown[is_outline] = np.reshape(colors, (-1, 3))[rows[is_outline]]
        return shown

    def write(self, path: Path, summary: pd.DataFrame, facts: Mapping[str, str]) -> None:
        pictures = sorted(self._pictures.values(), key=lambda each: self._ranks[each.name])
        is_timed = summary["time"].nunique() > 1
        last = summary[summary["time"] == summary.groupby("file")["time"].transform("max")]
        totals = last.groupby("class", sort=False)["count"].sum()
        counted = ", ".join(f"{n:,} × {name}" for name, n in totals.items())
        when = " at the last time point" if is_timed else ""
        content = {
            "title": f"Objects in {facts['Images']}",
            "facts": facts,
            "headline": f"Counted {counted} in {len(pictures):,} image(s){when}.",
            "heat_maps": list(_heat_maps(last, [each.name for each in pictures], when)),
            "pictures": pictures,
            "outlines": [(name, self._colors.get(name, _OUTLINES[0])) for name in totals.index],
            "channels": self._channels,
        }
        with drafting([path]) as (draft,):
            write_page(draft, "plate", content)


def _is_photograph(image: ImageFile) -> bool:
    return image.bands.is_rgb and image.dtype == np.uint8


def _shown_box(shape: Sequence[int]) -> Box:
    starts = [max((length - _WIDEST) // 2, 0) for length in shape[1:]]
    sides = [
        slice(start, min(start + _WIDEST, n)) for start, n in zip(starts, shape[1:], strict=True)
    ]
    return slice(shape[0] // 2, shape[0] // 2 + 1), *sides


def _levels(images: Sequence[tuple[ImageFile, Axes]]) -> list[tuple[float, float]]:
    """Return each shown channel's black and white, which suit the brighter of the images."""
    found = []
    for image, axes in images:
        values = axes.read(image.read(), _shown_box(axes.lattice))[: len(_CHANNELS)]
        planes = [np.ma.masked_invalid(each.astype(float)).compressed() for each in values]
        found.append([np.quantile(p, [0.01, 0.998]) if len(p) else (0, 1) for p in planes])
    return [
        (float(np.median(np.array(each)[:, 0])), float(np.quantile(np.array(each)[:, 1], 0.9)))
        for each in zip(*found, strict=False)
    ]


def _channel_key(image: ImageFile) -> str:
    if len(names := image.bands.names) < 2 or image.bands.is_rgb:
        return ""
    pairs = enumerate(zip(names, _CHANNELS, strict=False), 1)
    return ", ".join(f"{name or number} in {color}" for number, (name, color) in pairs)


def _heat_maps(summary: pd.DataFrame, files: Sequence[str], when: str) -> Iterator[dict[str, Any]]:
    """Yield each plate's counts, and each kind's share. ``files`` are in the order of the page."""
    if not (wells := wells_of(files)) or "well" not in summary:
        return
    first_image: dict[str, int] = {}
    for number, file in enumerate(files, 1):
        first_image.setdefault(wells[file].files, number)
        first_image.setdefault(file, number)
    plates = summary.groupby("plate", sort=False) if "plate" in summary else [("", summary)]
    for plate, rows in plates:
        end = f"{when} on {plate}" if plate else when
        counts = rows.groupby(["well", "file"], sort=False)["count"].sum()
        yield _heat_map(f"Objects in each well{end}", counts, "{:,.0f}", first_image)
        if 1 < rows["class"].nunique() <= _MOST_SHARES:
            for kind, own in rows.groupby("class", sort=False):
                shares = 100 * own.set_index(["well", "file"])["count_share"]
                yield _heat_map(f"Share of {kind}, in %{end}", shares, "{:.0f}", first_image)


def _heat_map(
    title: str, values: pd.Series, form: str, images: Mapping[str, int]
) -> dict[str, Any]:
    cells, highest = {}, values.max()
    for (well, file), value in values.items():
        row, column = row_and_column(well)
        text, share = ("–", 0) if isnan(value) else (form.format(value), value / (highest or 1))
        cells[26 * (len(row) - 1) + ord(row[-1]) - ord("A"), column] = _Cell(
            text, share, f"{well}: {text}", images.get(file, 1)
        )
    height, width = max(row for row, _ in cells) + 1, max(column for _, column in cells)
    height, width = next((p for p in _PLATES if p[0] >= height and p[1] >= width), (height, width))
    columns = range(min(1, *(column for _, column in cells)), width + 1)
    rows = {
        "A" * (row // 26) + chr(ord("A") + row % 26): [cells.get((row, c)) for c in columns]
        for row in range(height)
    }
    return {"title": title, "columns": columns, "rows": rows}
