"""A file's solutions as kernels that can be compared. Each fact is worked out when it is first asked for."""

from functools import cached_property

from tunemerge.logic.edit import edit_solution
from tunemerge.logic.identity import Identity, Needs, former_id, identity, kernel_id, needs
from tunemerge.logic.model import Header, Logic, Solution


class Kernel:
    def __init__(self, solution: Solution, header: Header) -> None:
        self.solution = solution
        self.header = header

    @cached_property
    def identity(self) -> Identity:
        return identity(self.solution, self.header.dialect)

    @cached_property
    def id(self) -> str:
        return kernel_id(self.identity)

    @cached_property
    def former_id(self) -> str:
        return former_id(self.solution, self.header.dialect)

    @property
    def ids(self) -> tuple[str, str]:
        """Each id that a user may give for this kernel. Look ids up here, and write only `id`."""
        return self.id, self.former_id

    @cached_property
    def needs(self) -> Needs:
        return needs(self.solution, self.header)

    @cached_property
    def spelling(self) -> tuple[str, str]:
        """What tells two copies of one kernel apart, wherever they stand in their files."""
        solution = edit_solution(self.solution, {"SolutionIndex": 0})
        return solution.name, solution.text or repr(sorted(solution.params.items()))

    def is_same(self, other: "Kernel") -> bool:
        return self is other or self.identity == other.identity

    @property
    def tile(self) -> str:
        sizes = [self.solution.params.get(key) for key in ("MacroTile0", "MacroTile1", "DepthU")]
        return "x".join(map(str, sizes)) if all(sizes) else ""


def kernels_of(logic: Logic) -> list[Kernel]:
    return [Kernel(solution, logic.header) for solution in logic.solutions]


def first_positions(kernels: list[Kernel]) -> dict[Identity, int]:
    return {kernels[position].identity: position for position in reversed(range(len(kernels)))}
