"""A plan's anchors as a file of untuned calls, which PyTorch's TunableOp tunes with no bench program.

The rows are those that `_process_single_offline_gemm` in torch/cuda/tunable.py makes a call of.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tunemerge.formats.tunableop import read_row
from tunemerge.gemm.datatypes import REDUCED_FLOAT, Dialect, without_fnuz
from tunemerge.gemm.shape import SIDES
from tunemerge.gemm.workload import ATOMICS_MODES, Epilogue
from tunemerge.planning.bench_options import CannotSearch
from tunemerge.planning.record import UNTUNED
from tunemerge.planning.tasks import Task

RESULTS_OF_DEVICE_0 = "tunableop_results0.csv"
_TYPE_NAMES = {
    "Half": "Half",
    "BFloat16": "BFloat16",
    "Float": "float",
    REDUCED_FLOAT: "tf32",
    "Double": "double",
    "ComplexFloat": "c10::complex<float>",
    "ComplexDouble": "c10::complex<double>",
}
_OTHER_LIBRARY: dict[Dialect, str] = {"tensile": "HIPBLASLT", "tensilelite": "ROCBLAS"}
_FP8_MULTIPLE = 16  # of M and K. `torch._scaled_mm` raises an error for any other, which would end the whole run
_NO_OPERATOR = "no operator of TunableOp makes this call"


class UntunedFile(NamedTuple):
    tasks: dict[str, Task]  # by row, with the most time first
    left_out: dict[str, list[Task]]  # by the reason

    @classmethod
    def of(cls, tasks: Iterable[Task]) -> "UntunedFile":
        file = cls({}, defaultdict(list))
        for task in sorted(tasks, key=lambda task: -task.seconds):
            try:
                file.tasks.setdefault(_row(task), task)
            except CannotSearch as error:
                file.left_out[str(error)].append(task)
        return file

    @property
    def text(self) -> str:
        return "".join(f"{row}\n" for row in self.tasks)

    @property
    def spread_options(self) -> list[str]:
        """What lets `apply` fill the ranges between the anchors."""
        sides = {task.free_side for task in self.tasks.values() if task.span and task.free_side is not None}
        return [word for side in sorted(sides) for word in ("--spread", SIDES[side])]


def tuning_command(folder: str, dialect: Dialect) -> str:
    """The other library's kernels are kept out of the search, since this one could not take such a winner."""
    settings = ("ENABLED=1", "TUNING=1", f"{_OTHER_LIBRARY[dialect]}_ENABLED=0", "FILENAME=tunableop_results%d.csv")
    variables = " ".join(f"PYTORCH_TUNABLEOP_{each}" for each in settings)
    code = f"import torch.cuda.tunable as t; t.tune_gemm_in_file('{UNTUNED}')"
    return f'(cd {shlex.quote(folder)} && {variables} python -c "{code}")'


def _row(task: Task) -> str:
    """The matrices are packed, since PyTorch cannot make every other layout again, and a row serves them all."""
    (m, n, batch, k), transposes, types = task.line.call.size, task.offer.transposes, task.offer.types
    epilogue = task.line.call.epilogue or Epilogue()
    type_name, more = _TYPE_NAMES.get(types.a), ""
    if without_fnuz(types.a) == "Float8":
        if transposes != "TN" or m % _FP8_MULTIPLE or k % _FP8_MULTIPLE or types.output not in _TYPE_NAMES:
            raise CannotSearch(_NO_OPERATOR)
        fp8 = "Float8_e4m3fnuz" if task.call.architecture.startswith("gfx94") else "Float8_e4m3fn"
        operator, type_name = "ScaledGemm", f"{fp8}_{fp8}_{_TYPE_NAMES[types.output]}"
        more = f"_rw_{int(epilogue.scale_ab == 'Vector')}_bias_{epilogue.bias}"
    elif epilogue.bias and transposes in ("TN", "NT"):
        operator = "GemmAndBias"
    else:
        operator = "GemmStridedBatched" if batch > 1 else "Gemm"
    if type_name is None or "C" in transposes:
        raise CannotSearch(_NO_OPERATOR)
    sizes = f"{m}_{n}_{k}_B_{batch}" if operator == "GemmStridedBatched" else f"{m}_{n}_{k}"
    leading = "_".join(str(rows) for rows, _ in task.call.shapes(m, n, k)[:3])
    row = f"{operator}TunableOp_{type_name}_{transposes},{transposes.lower()}_{sizes}_ld_{leading}{more}"
    if not _is_the_call_of(task, row):
        raise CannotSearch(_NO_OPERATOR)
    takes_a_vector = operator == "Gemm" and (transposes == "NN" or (transposes[1] == "T" and m == 1))
    if 1 in (m, n, k) and operator in ("Gemm", "GemmStridedBatched") and not takes_a_vector:
        raise CannotSearch("TunableOp's offline tuning skips a side of 1")
    return row


def _is_the_call_of(task: Task, row: str) -> bool:
    """Whether a result for the row would be read as one for the task's call."""
    logged, found = task.line.call, read_row(row)
    assert found and found.call.types
    return (
        found.call.size == logged.size
        and task.offer.types.fits(found.call.types)
        and found.call.epilogue == (logged.epilogue or Epilogue())
        and task.offer.has_usual_compute_inputs
        and logged.is_strided is not False
        and not (logged.swizzled or set(logged.flags) - set(ATOMICS_MODES))
    )
