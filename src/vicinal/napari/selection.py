"""Which layers are the image, and which strokes belong to which image."""

from collections.abc import Iterable, Iterator
from itertools import count

from napari.layers import Image, Labels, Layer

from vicinal.napari.channels import shape_of
from vicinal.napari.notes import notes

_CLOCK = count(1)


class Selection:
    """The ``images`` and ``labels`` on offer, the ticked ones, and their ``strokes`` if any."""

    def __init__(self) -> None:
        # In the order of arrival, so that moving a layer doesn't change the channels' order.
        self.images: list[Image] = []
        self.labels: list[Labels] = []
        self.strokes: Labels | None = None
        self._ticked: set[Image] = set()

    @property
    def ticked(self) -> list[Image]:
        return [layer for layer in self.images if layer in self._ticked]

    def add(self, layer: Image | Labels) -> None:
        """Follow an image that was opened, but not one that was derived from another."""
        is_derived = layer.source.parent is not None or bool(notes(layer).role)
        if isinstance(layer, Labels):
            self.labels.append(layer)
            if self.strokes is None and not is_derived and not notes(layer).images:
                self.pick(layer)
            return
        is_channel = self._is_next_channel(layer)
        self.images.append(layer)
        if is_derived:
            return
        if is_channel:
            self.tick([*self._ticked, layer])
        elif layer.source.path or layer.source.sample or not self._ticked:
            self.tick([layer])

    def remove(self, layer: Layer) -> None:
        self.images = [each for each in self.images if each is not layer]
        self.labels = [each for each in self.labels if each is not layer]
        self.strokes = None if layer is self.strokes else self.strokes
        self.tick(self._ticked - {layer})

    def tick(self, layers: Iterable[Image]) -> None:
        """Make these the image, and turn to the strokes that were last used on it."""
        self._ticked = set(layers)
        ids = {layer.unique_id for layer in self._ticked}
        if self.strokes is not None and not notes(self.strokes).images:
            self.pick(self.strokes)  # they came before any image
        else:
            own = (each for each in self._by_recency() if ids.intersection(notes(each).images))
            self.strokes = next(own, None)

    def pick(self, strokes: Labels) -> None:
        """Make a layer the strokes of the ticked image."""
        self.strokes, known = strokes, notes(strokes)
        known.images, known.picked = tuple(each.unique_id for each in self.ticked), next(_CLOCK)

    def resume(self) -> None:
        """Return to the image that was painted last, before the widget was closed."""
        if last := next(self._painted_images(), None):
            self.tick(last[0])

    def painted(self) -> list[tuple[list[Image], Labels]]:
        """Return each open image that has strokes, with the latest, in the order of arrival."""
        taken, found = set(self._ticked), []
        if self.ticked and self.strokes is not None:
            found.append((self.ticked, self.strokes))
        for layers, strokes in self._painted_images():
            if taken.isdisjoint(layers):
                taken.update(layers)
                found.append((layers, strokes))
        return sorted(found, key=lambda pair: self.images.index(pair[0][0]))

    def _by_recency(self) -> list[Labels]:
        return sorted(self.labels, key=lambda layer: -notes(layer).picked)

    def _painted_images(self) -> Iterator[tuple[list[Image], Labels]]:
        by_id = {layer.unique_id: layer for layer in self.images}
        for strokes in self._by_recency():
            if (ids := notes(strokes).images) and by_id.keys() >= set(ids):
                yield [by_id[each] for each in ids], strokes

    def _is_next_channel(self, layer: Image) -> bool:
        """The further channels of an image are blended additively."""
        if layer.blending != "additive" or not self.images:
            return False
        return self.images[-1] in self._ticked and shape_of(self.images[-1]) == shape_of(layer)
