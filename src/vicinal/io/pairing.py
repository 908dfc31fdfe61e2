"""Tells by their names which masks belong to which images."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from vicinal.io.catalog import folder_of, stem_of
from vicinal.io.stains import first_file

Words = tuple[str, ...]
Keys = dict[Path, Hashable]

_MASK = "masks?|labels?|lbl|seg|segmentations?|gt|groundtruth|truth|annotations?|ann|parts?"
_MASK += "|strokes|scribbles"  # A stroke may be what the image shows.
_ENDING = re.compile(rf"[-_. ]({_MASK})$", re.IGNORECASE)
# These words say what a file is, not what it shows.
_MASK_WORD = re.compile(_MASK)
_ABOUT_MASKS = re.compile(f"{_MASK}|cp|simple|ground|manual|binary|semantic|instance")
_ABOUT_EITHER = re.compile(f"{_ABOUT_MASKS.pattern}|images?|imgs?|im|raw|orig|original|input|vol")
_WORD_BREAK = re.compile(r"[-_. ]+|(?<=[a-z])(?=[A-Z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)")


def candidates(images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, list[Path]]:
    """Return the masks whose names are closest to each image's, for the images that have any.

    A mask belongs only to the images that it is closest to.
    """
    found: dict[Path, list[Path]] = {}
    for image_keys, mask_keys in _keys(images, masks):
        by_key = defaultdict(list)
        for mask in masks:
            by_key[mask_keys[mask]].append(mask)
        for image, key in image_keys.items():
            if key in by_key:
                found.setdefault(image, by_key[key])
        taken = set(image_keys.values())
        masks = [mask for mask in masks if mask_keys[mask] not in taken]
    return found or _by_pattern(images, masks)


def named_as_masks(files: Sequence[Path]) -> set[Path]:
    """Find the masks in a folder that holds images too, whose names may have such words as well."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[folder_of(file)].append(file)
    return {mask for neighbors in by_folder.values() for mask in _masks_among(neighbors)}


def _masks_among(files: Sequence[Path]) -> set[Path]:
    counts = {f: sum(map(bool, map(_MASK_WORD.fullmatch, _words(f)))) for f in files}
    subjects = {file: subject(file) for file in files}
    alike = defaultdict(set)
    for file, count in counts.items():
        alike[subjects[file]].add(count)
    everywhere = set(counts.values())
    least = {key: min(each if len(each) > 1 else everywhere) for key, each in alike.items()}
    return {file for file in files if counts[file] > least[subjects[file]]}


def subject(file: Path) -> Words:
    """Return the words of a name that say what the file shows.

    >>> subject(Path("B03_Simple Segmentation.tif")), subject(Path("imgB03.png"))
    (('b', '03'), ('b', '03'))
    """
    return _without(_ABOUT_EITHER, file)


def _keys(images: Sequence[Path], masks: Sequence[Path]) -> Iterator[tuple[Keys, Keys]]:
    """Yield ever looser keys, of which an image and its mask have the same."""
    rules: list[tuple[Callable[[Path], Hashable], ...]] = [
        (stem_of, stem_of),
        (stem_of, lambda mask: _ENDING.sub("", stem_of(mask))),
        (lambda member: member.name, lambda mask: _ENDING.sub("", stem_of(mask))),
        (lambda joined: stem_of(first_file(joined)), lambda mask: _ENDING.sub("", stem_of(mask))),
        (lambda file: _without(_ABOUT_MASKS, file),) * 2,
        (subject, subject),
    ]
    for of_image, of_mask in rules:
        yield {each: of_image(each) for each in images}, {each: of_mask(each) for each in masks}


def _by_pattern(images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, list[Path]]:
    """Pair by what varies, if the names on one side all have the same further words.

    So ``a_dapi`` and ``b_dapi`` get ``a_mask`` and ``b_mask``, but ``train_1`` never ``test_1``.
    """
    if not images or not masks:
        return {}
    (ours, image_keys), (theirs, mask_keys) = _fixed_and_varying(images), _fixed_and_varying(masks)
    if len(masks) == 1 < len(images):  # One name doesn't show which of its words vary.
        words = subject(masks[0])
        theirs = ours & Counter(words)
        mask_keys = {masks[0]: tuple(word for word in words[::-1] if word not in ours)}
    further = ours - theirs or theirs - ours
    is_other_item = len(images) == 1 and any(word.isdigit() for word in further)
    if (ours - theirs and theirs - ours) or is_other_item:
        return {}
    by_key = defaultdict(list)
    for mask, key in mask_keys.items():
        by_key[key].append(mask)
    return {image: by_key[key] for image, key in image_keys.items() if key in by_key}


def _fixed_and_varying(files: Sequence[Path]) -> tuple[Counter[str], Keys]:
    """Return the words that all names start or end with, and what each has between those."""
    names = [subject(file) for file in files]
    start = _shared_start(names)
    rests = [name[len(start) :][::-1] for name in names]
    end = _shared_start(rests)
    return Counter(start + end), {f: r[len(end) :] for f, r in zip(files, rests, strict=True)}


def _shared_start(names: Sequence[Words]) -> Words:
    columns = takewhile(lambda words: len(set(words)) == 1, zip(*names, strict=False))
    return tuple(words[0] for words in columns)


def _words(file: Path) -> Words:
    return tuple(word.lower() for word in _WORD_BREAK.split(stem_of(file)) if word)


def _without(words: re.Pattern[str], file: Path) -> Words:
    return tuple(word for word in _words(file) if not words.fullmatch(word))
