"""The one exception that bad input raises."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """One or more faults in the input. Each message names the file, the place and the remedy."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(self.faults)


class Faults:
    """Gathers faults, so that one run can report all of them."""

    def __init__(self, messages: Iterable[str] = ()) -> None:
        self.messages = list(messages)

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.messages += error.faults

    def raise_any(self) -> None:
        if self.messages:
            raise InputError(*dict.fromkeys(self.messages))


def describe_os_error(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. Check the path, its permissions and the free space, then run again."
