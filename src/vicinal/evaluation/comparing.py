"""The name by which the commands score a labeler."""

from typing import Any

from vicinal.labeling import ObjectLabeler, PixelLabeler
from vicinal.labeling.objects.scoring import ObjectScorer
from vicinal.labeling.pixels.scoring import PixelScorer
from vicinal.labeling.sequences.scoring import SequenceScorer


def assess(
    model: Any, X: Any, y: Any, names: Any = None, *, with_influences: bool = False, **options: Any
) -> Any:
    if isinstance(model, ObjectLabeler):
        return ObjectScorer.evaluate(model, X, y, names)[0]
    scorer = PixelScorer if isinstance(model, PixelLabeler) else SequenceScorer
    return scorer.evaluate(model, X, y, names, explain=with_influences, **options)[0]
