"""A logic file as lines that say what it means, for git to compare. No line holds a solution's position."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import asdict

from tunemerge.edits.git import markers
from tunemerge.gemm.kind import TABLE_KINDS
from tunemerge.gemm.size import spell_size
from tunemerge.logic.edit import renumber
from tunemerge.logic.kernels import Kernel, canonical, kernels_of
from tunemerge.logic.model import Logic
from tunemerge.logic.text.fields import is_unknown
from tunemerge.logic.text.read import loads
from tunemerge.logic.text.sections import comments, header_sections
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.frozen import thaw

_DIGEST_LENGTH = 8


def readable(data: bytes) -> bytes:
    """The readable form of a file. What is not whole logic stays as it is."""
    with suppress(InputError):
        if both := markers.sides(data):
            return markers.marked(_text(both[0]), _text(both[1]))
        return _text(data)
    return data


def _text(data: bytes) -> bytes:
    logic = loads(data, allow_retired=True)
    kernels = kernels_of(logic)
    lines = [*sorted(comments(logic)), *_header(logic), *_rows(logic, kernels), *_other_parts(logic, kernels)]
    lines.append("kernels:")
    listing = list(map(_kernel, kernels))
    lines += sorted(listing) if logic.header.kind in TABLE_KINDS else listing  # elsewhere their order counts
    return "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")


def _header(logic: Logic) -> Iterator[str]:
    fields = asdict(logic.header)
    problem = fields.pop("problem")
    fields |= {place: section.value for place, section in header_sections(logic).items() if is_unknown(place)}
    yield from (f"{name}: {thaw(value)}" for name, value in fields.items() if value is not None)
    yield from sorted(f"problem {key}: {thaw(value)}" for key, value in problem.items())


def _rows(logic: Logic, kernels: list[Kernel]) -> Iterator[str]:
    names = [f"{kernel.id} {kernel.tile}".strip() for kernel in kernels]
    for row in sorted(logic.rows, key=lambda row: row.size):
        yield f"size {spell_size(row.size)}: {names[row.position]} at {row.efficiency}"


def _other_parts(logic: Logic, kernels: list[Kernel]) -> Iterator[str]:
    if logic.tile_selection or logic.range_rules:
        with_ids = renumber(logic, [kernel.id for kernel in kernels])  # type: ignore[misc]  # any label can stand in
        yield from (f"tile selection: {kernel}" for kernel in with_ids.tile_selection)
        yield from (f"range rule: {thaw(rule)}" for rule in with_ids.range_rules or ())
    if logic.model is not None:
        yield f"model: {_digest(logic.model)}"


def _kernel(kernel: Kernel) -> str:
    """A kernel's line. A digest stands for the defaults, derived keys and types, so that no change is hidden."""
    settings = " ".join(sorted(f"{key}={canonical(value)}".replace(" ", "") for key, value in kernel.identity))
    everything = [item for item in sorted(kernel.solution.params.items()) if item[0] != "SolutionIndex"]
    return f"kernel {kernel.id} (spelling {_digest(everything)}): {kernel.solution.name} {settings}"


def _digest(value: object) -> str:
    return files.digest(repr(value).encode())[:_DIGEST_LENGTH]
