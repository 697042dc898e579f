"""Finding a twin for a new solution: an installed solution that launches the same code."""

from collections.abc import Hashable, Mapping

from tunemerge.gemm.problem import problem_key
from tunemerge.logic.kernels import Kernel, kernels_of
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import Target

# The logic that an installed file was built from: for each path, the file and the index of each of its solutions.
BuiltFrom = Mapping[str, tuple[LogicFile, list[int]]]
_DERIVED_FROM_LAUNCH_SETTINGS = frozenset({"_staggerStrideShift", "WorkspaceCheck"})


def code_key(kernel: Kernel, target: Target) -> Hashable:
    """Equal for solutions that launch the same code."""
    header = kernel.header
    not_code = {column.key for column in target.name_columns if not column.in_kernel_name}
    if not_code:
        not_code |= _DERIVED_FROM_LAUNCH_SETTINGS
    code = frozenset(item for item in kernel.identity if item[0] not in not_code)
    cannot_split = kernel.solution.params.get("GlobalSplitU") == 0
    return header.architecture, problem_key(header.problem, header.dialect), header.fp16_alt, code, cannot_split


class Twins:
    """The solutions of one installed file. Its logic files are read only as far as a search needs them."""

    def __init__(self, built_from: BuiltFrom, target: Target) -> None:
        self._unread, self._target = dict(built_from), target
        self._known: dict[Hashable, tuple[Kernel, int]] = {}

    def find(self, kernel: Kernel) -> tuple[Kernel, int] | None:
        """The twin, and its installed index."""
        key = code_key(kernel, self._target)
        for path, (file, indices) in list(self._unread.items()):
            if key in self._known:
                break
            could_have_it = code_key(Kernel(kernel.solution, file.header), self._target) == key
            if could_have_it:
                del self._unread[path]
                for twin, index in zip(kernels_of(file.load()), indices, strict=True):
                    self._known.setdefault(code_key(twin, self._target), (twin, index))
        return self._known.get(key)
