"""Precision-recall curves, as the points of SVG lines in a square of side 100."""

from vicinal.evaluation.tag_assessment import Curve


def steps_of(curve: Curve) -> str:
    """Hold each precision back to the recall before it, as average precision does."""
    corners, start = [], 0.0
    for end, height in zip(100 * curve.recall, 100 * (1 - curve.precision), strict=True):
        corners.append(f"{start:.1f},{height:.1f} {end:.1f},{height:.1f}")
        start = end
    return " ".join(corners)
