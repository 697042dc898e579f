"""The form in which a library states a condition."""

from typing import Any, NotRequired, TypedDict


class Predicate(TypedDict):
    """A condition on a call or its GPU."""

    type: str
    index: NotRequired[int]
    value: NotRequired[Any]
