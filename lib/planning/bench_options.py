"""What upstream's bench programs must be told to make one call.

No text of a log gets through here: each value is a number, or a word from one of these tables.
"""

import json

from tunemerge.formats.call_fields import FLAG_BITS
from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import REDUCED_FLOAT
from tunemerge.gemm.workload import Epilogue, WorkloadCall
from tunemerge.runtime.logged_calls import class_of, with_strides
from tunemerge.runtime.requests import ServedProblem

_ROCBLAS_TYPES = {
    "Half": "f16_r",
    "BFloat16": "bf16_r",
    "Float": "f32_r",
    "Double": "f64_r",
    "ComplexFloat": "f32_c",
    "ComplexDouble": "f64_c",
    "Int8": "i8_r",
    "Int32": "i32_r",
}
# A library and its bench program came to call the older fp8 types FNUZ together, so the library's name decides.
_HIPBLASLT_TYPES = _ROCBLAS_TYPES | {
    "Float8": "f8_r",
    "BFloat8": "bf8_r",
    "Float8_fnuz": "f8_fnuz_r",
    "BFloat8_fnuz": "bf8_fnuz_r",
}
_CONVERTING_COMPUTE_TYPES = {("Half", "Half"): "f32_f16_r", ("BFloat16", "BFloat16"): "f32_bf16_r"}
_ACTIVATIONS = {"Relu": "relu", "Drelu": "relu", "Gelu": "gelu", "Dgelu": "gelu", "Silu": "swish", "Clamp": "clamp"}
_SCALES = {"Scalar": 1, "Vector": 2}

_Options = dict[str, str | float | None]  # True is a switch, and False and None are left out


class CannotSearch(Exception):
    """A call that the bench program cannot make. The message says what it lacks."""


def search_arguments(logged: WorkloadCall, offer: ServedProblem, call: Call) -> list[str]:
    """The options of hipblaslt-bench, or the record of rocblas-bench."""
    if logged.is_grouped:
        raise CannotSearch("one kernel serves a whole grouped call")
    if logged.unusual:
        raise CannotSearch(f"the call has {logged.unusual}")
    if 0 in logged.size or logged.operands.alpha == 0:
        raise CannotSearch("the call has no product")
    if offer.dialect == "tensile":
        return [json.dumps(rocblas_bench_record(logged, offer, call))]
    return hipblaslt_bench_options(logged, offer, call)


def _word(words: dict[str, str], name: str | None) -> str:
    if name not in words:
        raise CannotSearch(f"the bench program has no word for {name}")
    return words[name]


def _operands(logged: WorkloadCall, call: Call) -> _Options:
    """The batch, the scalars and the strides, under the names that both programs have for them."""
    m, n, batch, k, *layout = with_strides(logged, call)
    # Only the class of a scalar affects a kernel. Files that state no beta come from PyTorch, whose beta is 0.
    alpha, beta = int(class_of(logged.operands.alpha)), int(class_of(logged.operands.beta or 0))
    operands: _Options = {"batch_count": batch, "alpha": alpha, "beta": beta}
    operands |= dict(zip(("lda", "ldb", "ldc", "ldd"), layout[:4], strict=True))
    if batch > 1 and call.problem["stridedBatched"]:
        # The bench of ROCm 6.4 allocates one stride for each matrix, so interleaved ones would overrun its buffers.
        matrices = zip(layout[:4], call.shapes(m, n, k), layout[4:], strict=True)
        strides = [stride and max(stride, leading * columns) for leading, (_, columns), stride in matrices]
        operands |= dict(zip(("stride_a", "stride_b", "stride_c", "stride_d"), strides, strict=True))
    return operands


def _matrix_types(words: dict[str, str], offer: ServedProblem) -> _Options:
    a, b, output, _ = ("Float" if name == REDUCED_FLOAT else name for name in offer.types)
    return {f"{matrix}_type": _word(words, name) for matrix, name in zip("abcd", (a, b, output, output), strict=True)}


def rocblas_bench_record(logged: WorkloadCall, offer: ServedProblem, call: Call) -> _Options:
    """The record for `rocblas-bench --yaml`, whose keys are the `Arguments` of rocBLAS's rocblas_common.yaml."""
    m, n, batch, k = logged.size
    form = "_batched" if not call.problem["stridedBatched"] else "_strided_batched" if batch > 1 else ""
    is_reduced = offer.types.a == REDUCED_FLOAT
    return {
        "function": f"gemm{form}_ex",
        "transA": offer.transposes[0],
        "transB": offer.transposes[1],
        "M": m,
        "N": n,
        "K": k,
        **_operands(logged, call),
        **_matrix_types(_ROCBLAS_TYPES, offer),
        "compute_type": "f32_r" if is_reduced else _word(_ROCBLAS_TYPES, offer.types.compute),
        "math_mode": int(is_reduced),
        "flags": sum(FLAG_BITS.get(flag, 0) for flag in logged.flags),
        "atomics_mode": "atomics_allowed" if call.allows_atomics else "atomics_not_allowed",
        "outofplace": not logged.operands.is_in_place,
        "user_allocated_workspace": call.workspace or 0,
    }


def hipblaslt_bench_options(logged: WorkloadCall, offer: ServedProblem, call: Call) -> list[str]:
    """The options for hipblaslt-bench, which are those of `main` in hipBLASLt's client.cpp."""
    m, n, _, k = logged.size
    operands = _operands(logged, call)
    options: _Options = {
        "m": m,
        "n": n,
        "k": k,
        "transA": offer.transposes[0],
        "transB": offer.transposes[1],
        **operands,
        "any_stride": "stride_a" in operands,  # or a matrix that the batch shares would be copied for each
        **_matrix_types(_HIPBLASLT_TYPES, offer),
        **_compute_options(offer),
        **_epilogue_options(logged.epilogue or Epilogue()),
        **{f"swizzle{matrix}": True for matrix in logged.swizzled},
        "c_equal_d": logged.operands.is_in_place,
        "workspace": call.workspace,
    }
    words = []
    for name, value in options.items():
        if value is not None and value is not False:
            words.append(f"-{name}" if len(name) == 1 else f"--{name}")
            words += [] if value is True else [str(value)]
    return words


def _compute_options(offer: ServedProblem) -> _Options:
    if offer.types.a == REDUCED_FLOAT:
        return {"compute_type": "xf32_r"}
    options: _Options = {"compute_type": _word(_HIPBLASLT_TYPES, offer.types.compute)}
    if offer.has_usual_compute_inputs:
        return options
    if offer.compute_inputs in _CONVERTING_COMPUTE_TYPES:
        return {"compute_type": _CONVERTING_COMPUTE_TYPES[offer.compute_inputs]}
    suffix = "_fnuz" if any("_fnuz" in name for name in offer.conditions["TypesEqual"]) else ""
    for matrix, name in zip("AB", offer.compute_inputs, strict=True):
        options[f"compute_input_type{matrix}"] = _word(_HIPBLASLT_TYPES, name + suffix)
    return options


def _epilogue_options(epilogue: Epilogue) -> _Options:
    return {
        "bias_vector": epilogue.bias is not None,
        "bias_type": epilogue.bias and _word(_HIPBLASLT_TYPES, epilogue.bias),
        "bias_source": epilogue.bias_gradient and _word({"A": "a", "B": "b", "D": "d"}, epilogue.bias_gradient),
        "activation_type": epilogue.activation and _word(_ACTIVATIONS, epilogue.activation),
        "gradient": epilogue.has_gradient,
        "use_e": epilogue.has_aux,
        **dict.fromkeys(("scaleA", "scaleB"), _SCALES.get(epilogue.scale_ab)),
        **dict.fromkeys(("scaleC", "scaleD"), 1 if epilogue.scale_cd else None),
        "scaleAlpha_vector": epilogue.scale_alpha_vector,
        "amaxD": epilogue.amax,
    }
