"""What is done about unfamiliar input: a refusal, or one warning for a whole run."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

import numpy as np

from vicinal.errors import InputError
from vicinal.settings import switch

NOTABLE = 0.05  # the least unfamiliar share that gets a warning
MOSTLY = 0.5


@dataclass(frozen=True)
class Finding:
    """The unfamiliar ``share`` of an input, and its ``cause``, which names the channel.

    One that rests on too little is not ``certain``, and never leads to a refusal.
    """

    share: float
    cause: str = ""
    name: str = ""
    certain: bool = True

    @property
    def is_refused(self) -> bool:
        return self.certain and self.share > MOSTLY

    def named(self, name: object) -> "Finding":
        return replace(self, name=str(name))

    def __str__(self) -> str:
        return f"{self.name} is {self.share:.0%} unlike the training data: {self.cause}."


_gathered: ContextVar[list[Finding] | None] = ContextVar("gathered", default=None)
_is_scoring: ContextVar[bool] = ContextVar("is_scoring", default=False)


def refuses(allow_unfamiliar: object) -> bool:
    """Tell whether a model with this setting refuses input that is mostly unfamiliar."""
    return not switch("allow_unfamiliar", allow_unfamiliar) and not _is_scoring.get()


def refuse_if_mostly(finding: Finding | None) -> None:
    if finding is not None and finding.is_refused:
        raise InputError(
            f"{finding} Correct that, or add such data to the training set. To label it anyway, "
            "use --allow-unfamiliar, or allow_unfamiliar=True in Python."
        )


def pooled(name: object, parts: Sequence[Finding | None]) -> Finding | None:
    """Join the findings of equally large parts, such as a file's time points."""
    if not (found := [each for each in parts if each is not None]):
        return None
    worst = max(found, key=lambda each: each.share)
    return replace(worst, share=float(np.mean([each.share for each in found])), name=str(name))


def warn_of(findings: Iterable[Finding | None]) -> None:
    """Give one warning for all that are notable, or leave that to the end of the run."""
    notable = [each for each in findings if each is not None and each.share >= NOTABLE]
    if (gathered := _gathered.get()) is not None:
        gathered += notable
    elif notable:
        worst, others = max(notable, key=lambda each: each.share), len(notable) - 1
        more = f" {others:,} more {'is' if others == 1 else 'are'} unfamiliar too." * bool(others)
        warnings.warn(f"{worst}{more} Check the labels there.", UserWarning, stacklevel=2)


def judge(findings: Sequence[Finding | None], refusing: bool) -> None:
    """Refuse the first input that is mostly unfamiliar, or else warn of them all."""
    for each in findings if refusing else ():
        refuse_if_mostly(each)
    warn_of(findings)


@contextmanager
def one_warning(
    *, scoring: bool = False, silent: bool = False, renamed: Mapping[str, object] | None = None
) -> Iterator[None]:
    """Hold the warnings back until the end of a run. Inputs may be ``renamed``, such as to files.

    While ``scoring``, nothing is refused, since the score shows what the input does to the labels.
    """
    gathered: list[Finding] = []
    tokens = _gathered.set(gathered), _is_scoring.set(scoring or _is_scoring.get())
    try:
        yield
    finally:
        _gathered.reset(tokens[0])
        _is_scoring.reset(tokens[1])
    if not silent:
        warn_of(each.named((renamed or {}).get(each.name, each.name)) for each in gathered)
