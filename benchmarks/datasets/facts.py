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


FACTS = {
    "facades": Facts(ignore_label=0),
    "hippocampus": Facts(standardize_for_peers=True),
    "people": Facts(group_file="groups.csv"),
    "phone": Facts(group_column="person"),
    "wells": Facts(order_column="depth"),
}
