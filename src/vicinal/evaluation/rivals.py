"""The stacks that ours is compared with, for either labeler."""

from typing import Any

from sklearn.base import clone

from vicinal.context import Window
from vicinal.settings import as_list

BASE = "base classifier"
# These describe the data or the run. Every other setting is a choice of method.
_DATA_SETTINGS = (
    *("ignore_label", "nodata_label", "axes", "spacing"),
    *("sequence", "order", "max_gap", "text", "words"),
    *("memory", "n_jobs", "random_state"),
)


def for_data_of(model: Any, rival: Any) -> Any:
    """Give the rival those of the model's data settings that it takes."""
    ours, its = model.get_params(deep=False), rival.get_params(deep=False)
    return rival.set_params(
        **{key: ours[key] for key in _DATA_SETTINGS if key in its and key in ours}
    )


def first_classifier(model: Any) -> Any:
    return as_list(model.classifier)[0]


def base_classifier(model: Any) -> Any:
    return clone(model).set_params(
        classifier=clone(first_classifier(model), safe=False),
        stages=1,
        compression=None,
        graph_cut=None,
        shifts=None,
    )


def published_stacks(model: Any) -> dict[str, Any]:
    plain = base_classifier(model).set_params(stages=2, context=Window())
    if getattr(model, "lookahead", None) is not None:
        plain.set_params(lookahead=None)  # as all the other rivals, it sees ahead
    return {
        "plain SSL": plain,
        "paper": for_data_of(model, type(model)(preset="paper")),
    }
