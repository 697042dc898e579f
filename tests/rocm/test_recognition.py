"""Recognition without logic, against the pairs that table rows give."""

from collections import Counter, defaultdict

import pytest
from real_rocm import HIPBLASLT, HIPBLASLT_7_2, ROCBLAS, ROCBLAS_7_2, installed, whole_logic

from tunemerge.compiler.installed_target import installed_target
from tunemerge.installed.install import Install
from tunemerge.installed.match import NotBuiltFromError, match
from tunemerge.installed.parts import PartFinder
from tunemerge.installed.recognise import Recogniser, SameSolution, Waiting
from tunemerge.library import reader
from tunemerge.logic import tree
from tunemerge.logic.kernels import kernels_of
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.util.errors import Faults

pytestmark = pytest.mark.rocm


def content(library, index):
    place_keys = ("index", "libraryLogicIndex", "linearModel", "ideals")
    return {key: value for key, value in library.solution(index).items() if key not in place_keys}


@pytest.mark.parametrize("build", [ROCBLAS, HIPBLASLT, ROCBLAS_7_2, HIPBLASLT_7_2])
def test_nearly_every_solution_is_found_and_none_is_mistaken(build):
    install, target = Install(str(installed(build))), installed_target(installed(build))
    homes, by_part = PartFinder(install, target), defaultdict(list)
    for file in homes.built(tree.scan(whole_logic(build), Faults())):
        for name in homes.installed(file.header):
            by_part[name].append(file)
    counts, misses = Counter(), Counter()
    for name, files in by_part.items():
        library = reader.read_library(install.files[name])
        try:
            pairs = match(library, files, target)
        except NotBuiltFromError:
            counts["parts from other logic"] += 1
            continue
        counts["parts"] += 1
        recogniser = Recogniser(library, target, CustomKernels())
        for file in files:
            for kernel, index in zip(kernels_of(file.load()), pairs.get(file.path, ()), strict=False):
                found = recogniser.recognise(kernel)
                if isinstance(found, Waiting):
                    counts["not found"] += 1
                    misses[found.reason, name] += 1
                elif isinstance(found, SameSolution):
                    is_right = content(library, found.solution_index) == content(library, index)
                    counts["right" if is_right else "wrong"] += 1
                else:
                    is_right = found.record["kernelName"] == library.kernel_names[index]
                    counts["right, with a new record" if is_right else "wrong"] += 1
    print(build, dict(counts))  # for benchmarks/README.md
    assert counts["wrong"] == 0
    assert counts["right"] > 5_000
    assert counts["not found"] <= counts["right"] / 1000, misses
