"""What hipblaslt-bench leaves out of its rows, and the winning solution still shows."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from tunemerge.formats.index_results import IndexResult, Tool
from tunemerge.gemm.datatypes import half_names, without_fnuz
from tunemerge.gemm.type_spellings import REDUCED_FLOAT, usual_compute_inputs
from tunemerge.gemm.workload import Epilogue

_BIAS_SOURCES = {0: "A", 1: "B", 3: "D"}
_BACKWARDS = {"Gelu": "Dgelu", "Relu": "Drelu"}


def with_unprinted(result: IndexResult, record: Mapping[str, Any]) -> IndexResult:
    """No column tells of --gradient, --bias_source, --use_e or --compute_input_type, which a kernel must match."""
    if result.tool not in (Tool.HIPBLASLT_BENCH, Tool.TUNING_FILE):
        return result
    call, problem = result.call, record["problemType"]
    epilogue = (call.epilogue or Epilogue())._replace(aux=bool(problem.get("useE")))
    if problem.get("useGradient"):
        epilogue = epilogue._replace(
            bias_gradient=epilogue.bias and _BIAS_SOURCES[problem["biasSrcWhiteList"][0]],
            activation=_BACKWARDS.get(epilogue.activation or "", epilogue.activation),
        )
    inputs = call.compute_inputs
    if not inputs and problem.get("computeInputType", REDUCED_FLOAT) != REDUCED_FLOAT:
        own = half_names(without_fnuz(problem["computeInputType"]))
        inputs = None if own in usual_compute_inputs(problem["aType"], problem["bType"]) else own
    return replace(result, call=call._replace(epilogue=epilogue, compute_inputs=inputs))
