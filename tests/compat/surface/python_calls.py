"""Prints the ways in which each public function of the emberwire package can be called."""

import inspect
from collections.abc import Iterator
from inspect import Parameter

import emberwire


def calls(signature: inspect.Signature) -> Iterator[list[str]]:
    """Each call's arguments: a name alone is given by position, and ``name=`` by keyword."""
    parameters = list(signature.parameters.values())
    required = [it for it in parameters if it.default is it.empty]
    by_position = [it for it in parameters if it.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    by_keyword = [it for it in parameters if it.kind != Parameter.POSITIONAL_ONLY]
    for count in range(len(by_position) + 1):
        given = by_position[:count]
        rest = [it for it in required if it not in given]
        if all(it in by_keyword for it in rest):
            yield [it.name for it in given] + [f"{it.name}=" for it in rest]
    for optional in by_keyword:
        if optional not in required:
            yield [f"{it.name}=" for it in required] + [f"{optional.name}={optional.default!r}"]


for name in emberwire.__all__:
    value = getattr(emberwire, name)
    print(name)
    if inspect.isfunction(value):
        for arguments in calls(inspect.signature(value)):
            print(f"{name}({', '.join(arguments)})")
