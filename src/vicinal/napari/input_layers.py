"""Which layers make up each image, which image is ticked, and which strokes belong to it."""

from collections.abc import Iterable
from itertools import count

from napari.layers import Image, Labels, Layer

from vicinal.napari.layers import info, shape_of

_CLOCK = count(1)


class InputLayers:
    """The viewer's ``images`` and ``labels`` layers, without the plugin's results.

    An image is a list of layers, which are its channels. At most one image is ticked.
    """

    def __init__(self) -> None:
        # In the order of arrival, so that moving a layer doesn't change the channels' order.
        self.images: list[Image] = []
        self.labels: list[Labels] = []
        self._current: Image | None = None

    @property
    def ticked(self) -> list[Image]:
        return [] if self._current is None else self.channels_of(self._current)

    @property
    def strokes(self) -> Labels | None:
        return self.strokes_of(self.ticked)

    def channels_of(self, layer: Image) -> list[Image]:
        return [each for each in self.images if info(each).group is info(layer).group]

    def separate_images(self) -> list[list[Image]]:
        return [layers for each in self.images if (layers := self.channels_of(each))[0] is each]

    def owner_of(self, strokes: Labels) -> list[Image]:
        """Return the layers of the image that the strokes are on, if it is open."""
        layer = next((each for each in self.images if each.unique_id == info(strokes).owner), None)
        return [] if layer is None else self.channels_of(layer)

    def strokes_of(self, layers: list[Image]) -> Labels | None:
        """Return the strokes that were last picked for an image."""
        ids = {layer.unique_id for layer in layers}
        own = (each for each in self.labels if info(each).owner in ids)
        return max(own, key=lambda each: info(each).picked, default=None)

    def painted(self) -> list[tuple[list[Image], Labels]]:
        """Return each open image that has strokes, with those, in the order of arrival."""
        pairs = ((layers, self.strokes_of(layers)) for layers in self.separate_images())
        return [(layers, strokes) for layers, strokes in pairs if strokes is not None]

    def joinable(self) -> list[Image]:
        """Return the layers that have the size to be further channels of the ticked image."""
        if not (ticked := self.ticked):
            return []
        return [e for e in self.images if e not in ticked and shape_of(e) == shape_of(ticked[0])]

    def add(self, layer: Image | Labels) -> None:
        """Add a layer. An image that was opened is ticked, but not one derived from another."""
        known, is_derived = info(layer), _is_derived(layer)
        is_new, known.arrived = not known.arrived, known.arrived or next(_CLOCK)
        if isinstance(layer, Labels):
            self.labels.append(layer)
            if self.strokes is None and not is_derived and known.owner is None:
                self.pick(layer)
            return
        if is_new and self.images and _is_next_channel(layer, self.images[-1]):
            known.group = info(self.images[-1]).group
        is_first = not self.images
        self.images.append(layer)
        if not is_derived and (layer.source.path or layer.source.sample or self._current is None):
            self._current = layer
            if is_new:
                self.tick(layer)
        unowned = [each for each in self.labels if info(each).owner is None]
        if is_first and unowned and self.strokes is None:  # they came before any image
            self.pick(unowned[0])

    def remove(self, layer: Layer) -> None:
        if layer in self.images:
            # Another channel, if there is one, takes over the strokes and the tick.
            heir = next((each for each in self.channels_of(layer) if each is not layer), None)
            for strokes in self.labels:
                if heir is not None and info(strokes).owner == layer.unique_id:
                    info(strokes).owner = heir.unique_id
            self._current = heir if layer is self._current else self._current
        self.images = [each for each in self.images if each is not layer]
        self.labels = [each for each in self.labels if each is not layer]

    def tick(self, layer: Image | None) -> None:
        """Tick a layer's image, or none. All strokes stay with their images."""
        self._current = layer
        if layer is not None:
            info(layer).ticked = next(_CLOCK)

    def pick(self, strokes: Labels) -> None:
        """Make a layer the strokes of the ticked image, and of no other."""
        if self._current is None:
            return
        if self.owner_of(strokes) != self.ticked:
            info(strokes).owner = self.ticked[0].unique_id
        info(strokes).picked = next(_CLOCK)

    def join(self, layers: Iterable[Image]) -> None:
        """Make layers further channels of the ticked image."""
        for layer in layers:
            info(layer).group = info(self.ticked[0]).group

    def split(self) -> None:
        """Make each ticked layer an image. Strokes stay with the layer that they were begun on."""
        for layer in self.ticked:
            info(layer).group = object()

    def resume(self) -> None:
        """Return to the image that was ticked last, before the widget was closed."""
        if self._current is not None:
            self.tick(max(self.images, key=lambda each: info(each).ticked))

    def others_in_sight(self) -> list[Image]:
        """Return the visible layers that could be mistaken for the ticked image."""
        ticked = self.ticked
        return [e for e in self.images if e.visible and e not in ticked and not _is_derived(e)]


def _is_derived(layer: Layer) -> bool:
    return layer.source.parent is not None or bool(info(layer).role)


def _is_next_channel(layer: Image, last: Image) -> bool:
    """Tell whether a reader, or ``channel_axis``, made both layers of one file or array."""
    if layer.blending != "additive" or shape_of(layer) != shape_of(last):
        return False
    if layer.source.path or layer.source.sample:
        return (layer.source.path, layer.source.sample) == (last.source.path, last.source.sample)
    whole = getattr(layer.data, "base", None)
    return whole is not None and whole is getattr(last.data, "base", None)
