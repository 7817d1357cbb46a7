"""Call a user's function with just the arguments that it takes."""

import inspect
from inspect import Parameter
from typing import Any

from .calls import adapt
from .symbols import is_tracing

POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD


class Caller:
    """It takes the `required` arguments, then any of the `optional` ones in order.

    One that has a default, or one of those that go `by_name`, is passed if its name matches.
    """

    def __init__(
        self,
        name: str,
        function: Any,
        required: tuple[str, ...],
        optional: tuple[str, ...] = (),
        by_name: tuple[str, ...] = (),
    ) -> None:
        usage = ", ".join(required + tuple(f"[{x}]" for x in optional + by_name))
        if not callable(function):
            raise TypeError(f"{name} must be a function of ({usage}), got {function!r}.")
        self.function, self._names = function, required + optional + by_name
        signature = _signature(function)
        own = [x for x in signature.parameters.values() if x.name not in by_name]
        needed = sum(x.kind in POSITIONAL and x.default is x.empty for x in own)
        if any(x.kind is x.VAR_POSITIONAL for x in own):
            needed = len(required + optional)
        self._count = max(len(required), min(needed, len(required + optional)))
        self._keywords = [x for x in self._names[self._count :] if x in signature.parameters]
        try:
            signature.bind(*range(self._count), **dict.fromkeys(self._keywords))
        except TypeError:
            raise TypeError(f"{name} must take ({usage}), but takes {signature}.") from None

    def takes(self, name: str) -> bool:
        return name in self._keywords or name in self._names[: self._count]

    def __call__(self, *arguments: Any) -> Any:
        """Give it all of them."""
        function = adapt(self.function) if is_tracing() else self.function
        named = dict(zip(self._names, arguments, strict=True))
        return function(*arguments[: self._count], **{x: named[x] for x in self._keywords})


def _signature(function: Any) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # of a function in C
        return inspect.Signature([Parameter("arguments", Parameter.VAR_POSITIONAL)])
