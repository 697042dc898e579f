"""What goes wrong, and how it is told: bad input, or a failure that has nothing to do with what the input says."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """One or more faults in the input. Each message names the file, the place and the remedy."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(self.faults)


class UnknownKindError(InputError):
    """A file that seems whole, but is of a kind that a later release brought. Work on a tree goes on without it."""

    @property
    def reason(self) -> str:
        """The message without the file's name."""
        return str(self).rpartition(": ")[2]


class RunError(Exception):
    """The run cannot go on, as when a file changes under it. Unlike bad input, this is never skipped."""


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


# All that ends a command or a job with a message rather than a traceback.
FAILURES = (InputError, RunError, OSError, UnicodeEncodeError, MemoryError)


def describe_failure(error: BaseException) -> list[str]:
    if isinstance(error, InputError):
        return list(error.faults)
    if isinstance(error, OSError):
        return [describe_os_error(error)]
    if isinstance(error, UnicodeEncodeError):  # what we read is checked, so only the name of a file gets this far
        name = error.object.encode(errors="surrogateescape").decode(errors="backslashreplace")
        return [f"{name}: has a name that is not UTF-8. Rename it."]
    if isinstance(error, MemoryError):
        return ["The memory ran out. Run again with more, or on fewer files."]
    return [str(error)]
