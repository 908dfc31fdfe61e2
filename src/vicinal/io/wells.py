"""Reads a file's well, site and time point from its name, as plate readers write them."""

import re
from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from vicinal.errors import listed, note
from vicinal.io.stains import GUID

_ROW, _COLUMN = "(?P<row>[A-P])", r"(?P<column>0?[1-9]|1\d|2[0-4])"
_WELLS = [
    re.compile(each)
    for each in (
        r"(?<![A-Za-z])r(?P<row>0[1-9]|[12]\d|3[0-2])c(?P<column>\d\d)(?!\d)",  # Opera, Operetta
        rf"(?:(?<![A-Za-z\d])|(?<=[Ww]ell)){_ROW}(?: - )?{_COLUMN}(?:(?![A-Za-z\d])|(?=f\d))",
        # The images of an OME-Zarr plate, and the labels that are named after them.
        r"[_/](?P<row>[A-Z]{1,2})[_/](?P<column>\d{1,2})[_/](?P<site>\d+)(?=\.|$)",
    )
]
_SITE = re.compile(r"(?:(?<![A-Za-z])(?:s|site|f|fld|field|fov|pos)[-_ ]?|(?<=--)P)(\d+)", re.I)
_TIME = re.compile(r"(?<![A-Za-z])(?:t|time|timepoint|tp|frame|sk|mask|man_track)[-_ ]?(\d+)", re.I)


class Well(NamedTuple):
    """A well's ``name``, such as B03.

    ``files`` is a file's name with * for its site, and ``plate`` has * for its well too.
    """

    name: str
    files: str
    plate: str


def wells_of(names: Sequence[str]) -> dict[str, Well]:
    """Return each file's well, or nothing unless all of them have one.

    Only files that differ in nothing but their site have equal wells, so two plates or two days
    are never pooled.

    >>> wells_of(["day1_B3_s2.tif"])
    {'day1_B3_s2.tif': Well(name='B03', files='day1_B3_s*.tif', plate='day1_*_s*.tif')}
    """
    plain = [re.sub(GUID, "", name) for name in names]
    choices: list[tuple[re.Match[str], ...]] = []
    for pattern in _WELLS:
        found = [list(pattern.finditer(name)) for name in plain]
        choices += zip(*found, strict=False)
    matches = max(choices, key=_likelihood, default=())
    lacking = [name for name in plain if not any(each.search(name) for each in _WELLS)]
    if 0 < len(lacking) < len(names) / 2:
        note(f"No sites were pooled, since these names have no well: {listed(lacking)}.")
    return {name: _well(match) for name, match in zip(names, matches, strict=False)}


def _likelihood(matches: Sequence[re.Match[str]]) -> tuple[int, ...]:
    """Rank a part of the names as the well's, since a plate may be called P1, and a day D3."""
    first = matches[0]
    return (
        first.end() > first.string.rfind("/"),
        any(each["row"] != "P" for each in matches),
        all(len(each["column"]) == 2 for each in matches),
        len(set(map(_name, matches))),
        first.start(),
    )


def _name(match: re.Match[str]) -> str:
    row = match["row"]
    if row.isdigit():
        first, last = divmod(int(row) - 1, 26)
        row = "A" * first + chr(ord("A") + last)
    return f"{row}{int(match['column']):02}"


def _well(match: re.Match[str]) -> Well:
    text, start, stop = match.string, match.start("row"), match.end("column")
    before, after = text[:start], text[stop:]
    if "site" in match.groupdict():
        after = f"{text[stop : match.start('site')]}*{text[match.end('site') :]}"
    elif site := _SITE.search(after):
        after = f"{after[: site.start(1)]}*{after[site.end(1) :]}"
    return Well(_name(match), before + text[start:stop] + after, f"{before}*{after}")


def row_and_column(well: str) -> tuple[str, int]:
    row = well.rstrip("0123456789")
    return row, int(well.removeprefix(row))


def films_of(names: Sequence[str]) -> dict[str, tuple[str, int]]:
    """Return the film and the time point, from 0, of each file that is one frame among several.

    >>> films_of(["a_t10.tif", "a_t5.tif", "b.tif"])
    {'a_t5.tif': ('a_t*.tif', 0), 'a_t10.tif': ('a_t*.tif', 1)}
    """
    frames: dict[str, list[tuple[int, str]]] = {}
    for name in names:
        plain = re.sub(GUID, "", name)
        if found := list(_TIME.finditer(plain)):
            start, stop = found[-1].span(1)
            film = f"{plain[:start]}*{plain[stop:]}"
            frames.setdefault(film, []).append((int(found[-1][1]), name))
    films: dict[str, tuple[str, int]] = {}
    for film, own in frames.items():
        first = min(own)[0]
        if step := gcd(*(number - first for number, _ in own)):  # A missing frame leaves a gap.
            films |= {name: (film, (number - first) // step) for number, name in sorted(own)}
    return films
