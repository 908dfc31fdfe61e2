"""Lets commands share a set of options, which Typer would have each of them spell out."""

from collections.abc import Callable, Collection
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Any

Command = Callable[..., None]


def with_options(
    shared: Callable[..., Any], command: Command, without: Collection[str] = ()
) -> Command:
    """Give ``command`` the parameters of ``shared``, in place of its own first one.

    That one gets ``shared`` with the user's values filled in, to call when it is ready.
    """
    borrowed = [p for p in signature(shared).parameters.values() if p.name not in without]
    _, *own = signature(command).parameters.values()

    def joined(**values: Any) -> None:
        command(partial(shared, **{p.name: values.pop(p.name) for p in borrowed}), **values)

    required = [p for p in borrowed if p.default is Parameter.empty]
    in_order = [*required, *own, *borrowed[len(required) :]]
    parameters = [p.replace(kind=Parameter.KEYWORD_ONLY) for p in in_order]
    vars(joined)["__signature__"] = Signature(parameters)
    joined.__annotations__ = {p.name: p.annotation for p in parameters}
    joined.__doc__ = command.__doc__
    return joined
