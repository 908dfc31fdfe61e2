"""How a live model spends the rows that it may see ahead."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

from vicinal.errors import InputError
from vicinal.labeling.sequences.timing import Timing
from vicinal.labeling.settings import StackSettings
from vicinal.settings import is_auto, whole_number

_STAGES = 2  # each further one would shorten the others' view
_MOST_FOR_FEATURES = 3


@dataclass(frozen=True)
class Lookahead:
    """An epoch's ``windows`` look so many rows ahead.

    The ``features`` and the ``context`` of each of the later ``stages`` count in epochs, if there
    are any. The views of all of them add up.
    """

    windows: int
    features: int
    context: int
    stages: int

    @classmethod
    def of(
        cls, setting: Any, timing: Timing, epoch: int, stack: StackSettings
    ) -> "Lookahead | None":
        if setting is None:
            return None
        check_live(stack)
        if not is_auto(stack.context):
            raise InputError("With a lookahead, leave `context` at 'auto': the others see ahead.")
        if isinstance(setting, Number):
            rows = whole_number("lookahead, in rows,", setting, 0)
        else:
            rows = int(timing.duration("lookahead", setting) / timing.mean + 1e-6)
        several = isinstance(stack.classifier, list | tuple)
        stages = len(stack.classifier) if several else _STAGES
        stages = stages if is_auto(stack.stages) else whole_number("stages", stack.stages, 1)
        windows = min(rows, 2 * epoch) if epoch > 1 else 0
        left = (rows - windows) // epoch
        context = (left - min(-(-left // 2), _MOST_FOR_FEATURES)) // max(stages - 1, 1)
        return cls(windows, left - context * (stages - 1), context, stages)


def check_live(stack: StackSettings) -> None:
    if stack.cut_weight() or stack.shifts is not None:
        raise InputError("graph_cut and shifts see ahead, so they don't go with a lookahead.")
