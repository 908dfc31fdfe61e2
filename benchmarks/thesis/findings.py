"""What an experiment reports."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Claim:
    """A statement, and what the figures say of it."""

    statement: str
    verdict: str
    evidence: str


@dataclass(frozen=True)
class Findings:
    """A table, as figures by row and column, and the claims that rest on it."""

    title: str
    rows: dict[str, dict[str, float]]
    claims: list[Claim]
    notes: list[str] = field(default_factory=list)
