"""Asking hipblaslt-bench. It times all the solutions of a library, so it gets one that holds only the chosen few."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from tunemerge.formats.bench_output import fails_verification
from tunemerge.formats.cells import figure
from tunemerge.installed.indices import Located
from tunemerge.library import file_names, nodes
from tunemerge.library.nodes import Node, NodeType
from tunemerge.planning.bench_options import hipblaslt_bench_options
from tunemerge.planning.effort import ROTATING_MIB
from tunemerge.search.bench import BenchProgram, Ending, Reading, Start, cells_by_name
from tunemerge.search.timings import Step
from tunemerge.util.packing import pack

_ROW = re.compile(r"(?m)^\[\d+\]:(?P<names>.*)\n(?P<cells>.*)\n *--Solution index: *(?P<index>\d+)\n")


class HipblasltBench(BenchProgram):
    def own_choice(self, start: Start) -> int | None:
        rows, _ = self._rows(start, "heuristic", self.folder)
        return next((self.candidates.by_index.get(index) for index, _ in rows), None)

    def read(self, start: Start) -> tuple[list[Reading], Ending]:
        # The runtime takes one part after the other.
        kernels = sorted(start.kernels, key=lambda kernel: self.candidates.solutions[kernel].place.file_name)
        rows, ending = self._rows(start, "all", self._small_library([self.candidates.solutions[at] for at in kernels]))
        readings = []
        for index, fields in rows:
            if index < len(kernels) and (microseconds := figure(fields.get("us", "")) or 0) > 0:
                readings.append(Reading(kernels[index], microseconds, _check(fields, start)))
        return readings, ending

    def _rows(self, start: Start, method: str, library: str) -> tuple[list[tuple[int, dict[str, str]]], Ending]:
        arguments = hipblaslt_bench_options(start.logged, self.candidates.offer, self.candidates.call)
        arguments += ["--algo_method", method, "--print_kernel_info", "--use_gpu_timer"]
        arguments += ["--cold_iters", str(start.calls.warm_up), "--iters", str(start.calls.timed)]
        arguments += ["--verify"] if start.is_checked else ["--flush", "--rotating", str(ROTATING_MIB)]
        ending = self.run(arguments, start, {"HIPBLASLT_TENSILE_LIBPATH": library})
        rows = [
            (int(row["index"]), cells_by_name(row["names"], row["cells"]))
            for row in _ROW.finditer(ending.output.partition("Winner:")[0])
        ]
        return rows, ending

    def _small_library(self, solutions: Sequence[Located]) -> str:
        """A library that offers these solutions, each under its position, with links to the installed code."""
        folder = self.runner.scratch / "library"
        if not folder.exists():
            folder.mkdir()
            for name in os.listdir(self.folder):
                if not file_names.is_library_file(name) or file_names.is_foreign(name, is_alone=False):
                    (folder / name).symlink_to(os.path.join(self.folder, name))
        for name, content in self._small_files(solutions):
            data = pack(content)
            Path(folder, os.path.basename(name)).write_bytes(
                zlib.compress(data) if file_names.is_compressed(name) else data
            )
        return str(folder)

    def _small_files(self, solutions: Sequence[Located]) -> Iterator[tuple[str, object]]:
        records = defaultdict(list)
        for index, solution in enumerate(solutions):
            records[solution.place.file_name].append(solution.record | {"index": index})
        in_root = records.pop(self.root, [])
        below: list[Node] = [nodes.single_node(each["index"]) for each in in_root]
        for name, own in records.items():
            yield name, {"solutions": own, "library": _any_of([nodes.single_node(each["index"]) for each in own])}
            below.append(nodes.PlaceholderNode(type=NodeType.PLACEHOLDER, value=file_names.base_stem(name)))
        yield self.root, {"solutions": in_root, "library": _any_of([_any_of(below)], NodeType.HARDWARE)}
        for name in self.install.mappings:
            yield name, {own[0]["index"]: file_names.base_stem(part) for part, own in records.items()}


def _any_of(below: Sequence[Node], node_type: NodeType = NodeType.PROBLEM) -> Node:
    rows: list[nodes.BranchRow] = [{"predicate": {"type": "TruePred"}, "library": node} for node in below]
    return nodes.RowsNode(type=node_type, rows=rows)


def _check(fields: dict[str, str], start: Start) -> Step | None:
    if not start.is_checked or "normerror" not in fields:
        return None
    # The error is relative, so it is no number where the right result is all zeros. The tolerances then still hold.
    if figure(fields["normerror"]) is None and "nan" in fields["normerror"] and figure(fields.get("atol", "")):
        return Step.UNVERIFIABLE
    return Step.WRONG if fails_verification(fields, start.logged) else Step.VERIFIED
