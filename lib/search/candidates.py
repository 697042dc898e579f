"""The installed solutions that one kind of call can have."""

from collections.abc import Sequence

import numpy as np

from tunemerge.gemm.call import Call
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.installed.indices import Indices, Located, Place
from tunemerge.library.reader import well_formed
from tunemerge.runtime.conditions import Conditions
from tunemerge.runtime.coverage import Match, match_of
from tunemerge.runtime.logged_calls import LibraryOnGpu, choices_for, class_of, with_strides
from tunemerge.runtime.requests import Request
from tunemerge.runtime.select import Choice
from tunemerge.runtime.time_model import split_of
from tunemerge.runtime.workspace import with_usual_workspace
from tunemerge.search.method import Service
from tunemerge.search.ranking import Kernel
from tunemerge.util import files
from tunemerge.util.packing import pack

_ID_LENGTH = 10


class Candidates:
    """They are known by their positions in `kernels` and `solutions`."""

    def __init__(self, indices: Indices, gpu: Request, logged: WorkloadCall) -> None:
        root = indices.install.root_for(gpu.architecture)
        self._installed = LibraryOnGpu(indices.install.selector(root), gpu)
        self.offer, call = self._installed.resolve(logged)
        self.call = with_usual_workspace(call)
        self.kernels: list[Kernel] = []
        self.solutions: list[Located] = []
        self.by_index: dict[int | None, int] = {}
        self._conditions: list[tuple[list[int], Conditions]] = []  # of each part, with its positions
        self._positions: dict[str, int] = {}
        for place in indices.places_for(self.call, logged.size):
            with well_formed(indices.install.files[place.file_name]):
                self._add(indices, place)

    def _add(self, indices: Indices, place: Place) -> None:
        library, first, own = indices.library(place.file_name), len(self.kernels), []
        for index in sorted(indices.at(place)):
            record = library.record(index)
            # A part may hold a solution twice, and a tuned folder may give an added one another index.
            content = [place.file_name, record.name, record.size_mapping, record.problem_predicate]
            kernel_id = files.digest(pack(content))[:_ID_LENGTH]
            self.by_index[index] = self._positions.setdefault(kernel_id, len(self.kernels))
            if self.by_index[index] == len(self.kernels):
                mapping = record.mapping()
                tile = mapping.macro_tile[0], mapping.macro_tile[1]
                symbol = library.kernel_names[index]
                self.kernels.append(Kernel(kernel_id, record.name, symbol, tile, mapping.depth_u, split_of(mapping)))
                self.solutions.append(Located.at(place, library, index))
                own.append(index)
        self._conditions.append((list(range(first, len(self.kernels))), Conditions(library, own)))

    def usable(self, logged: WorkloadCall) -> list[int]:
        """Those that accept the call. What is not modelled is left to the bench, which passes over the others."""
        alpha, beta = logged.operands.alpha, logged.operands.beta
        call = self.call._replace(alpha=class_of(alpha), beta=class_of(beta), is_in_place=logged.operands.is_in_place)
        sizes = np.array([with_strides(logged, call)], np.int64)
        return [
            position
            for positions, conditions in self._conditions
            for position, accepts in zip(positions, conditions.may_accept(call, sizes)[0], strict=True)
            if accepts
        ]

    def services(self, calls: Sequence[WorkloadCall]) -> list[Service]:
        choices = self._choices(calls, self.call)
        if any(choice.unknown for choice in choices):  # a split that the runtime works out needs an unknown workspace
            unlimited = self._choices(calls, self.call._replace(workspace=None))
            choices = [other if choice.unknown else choice for choice, other in zip(choices, unlimited, strict=True)]
        return [
            Service(self.by_index.get(choice.index), match_of(logged.size, choice) == Match.EXACT)
            for logged, choice in zip(calls, choices, strict=True)
        ]

    def _choices(self, calls: Sequence[WorkloadCall], call: Call) -> list[Choice]:
        return choices_for(self._installed.selector, [(logged, call) for logged in calls], self._installed.defaults)
