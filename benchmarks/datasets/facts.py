"""What a set's layout can't tell."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Facts:
    """How to read one set; the defaults serve any set that isn't listed."""

    ignore_label: int | None = None
    group_file: str | None = None
    standardize_for_peers: bool = False
    order_column: str | None = None
    group_column: str | None = None
    scripted: bool = False  # everybody does the same things in the same order


FACTS = {
    "chest": Facts(scripted=True),
    "facades": Facts(ignore_label=0),
    "gaze": Facts(order_column="time"),
    "hippocampus": Facts(standardize_for_peers=True),
    "people": Facts(group_file="groups.csv"),
    "phone": Facts(group_column="person", scripted=True),
    "sleep": Facts(order_column="time"),
    "wells": Facts(order_column="depth"),
}
