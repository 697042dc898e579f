"""The traces of the two libraries, as the fields that their bench lines have."""

import re
from functools import lru_cache

from tunemerge.formats.cells import CUT_OFF, Unreadable, without_imaginary_parts

_HIPBLASLT_START = "[Trace][rocblaslt_matmul]"
_ROCBLAS_START = re.compile(r"rocblas_[hsdcz]?gemm(?:_strided)?(?:_batched)?(?:_ex)?(?:_64)?,[NTC],")
_ADDRESS = re.compile(r"0(?:x[0-9a-f]+|000[0-9A-F]{12})")  # the second as Windows prints one
_DESCRIPTOR = re.compile(r"\b(A|B|C|D|compute)(?:[Dd]esc)?=\[([^\]]*)\]")
_PAIR = re.compile(r"(\w+)=(\S+)")
_HIP_TYPE = re.compile(r"([RC])_(\d+)(BF|F|I)(_E\dM\d)?(_FNUZ)?")
_USE_BENCH_LOG = "Record the calls with HIPBLASLT_LOG_MASK=32."


def traced_part(line: str) -> str:
    """The call in a line of a trace, without the addresses that set equal calls apart. Empty if it has none."""
    at = line.find(_HIPBLASLT_START)
    if at < 0 and (found := _ROCBLAS_START.search(line)):
        at = found.start()
    return _ADDRESS.sub("0", line[at:]) if at >= 0 else ""


def rocblas_fields(part: str) -> dict[str, str]:
    """A line of `ROCBLAS_LAYER=1`, which has the function's arguments in their order and then the atomics mode."""
    function, *values = without_imaginary_parts(part).split()[0].rstrip('"').split(",")
    names = _argument_names(function)
    if len(values) < len(names) or not values[-1].endswith("allowed"):
        raise Unreadable(CUT_OFF)
    if len(values) > len(names):
        raise Unreadable(f"has more values than {function} has arguments. Record the calls with ROCBLAS_LAYER=2.")
    return dict(zip(names, values, strict=True), function=function)


@lru_cache
def _argument_names(function: str) -> list[str]:
    is_extended, is_strided = "_ex" in function, "_strided" in function

    def matrix(letter: str) -> list[str]:
        return ["address", *[f"{letter}type"] * is_extended, f"ld{letter}", *[f"stride{letter}"] * is_strided]

    names = ["transa", "transb", "m", "n", "k", "alpha", *matrix("a"), *matrix("b"), "beta", *matrix("c")]
    if is_extended:
        names += matrix("d")
    if "_batched" in function:
        names.append("batchcount")
    if is_extended:
        names += ["computetype", "algo", "solutionindex", "flags"]
    return [*names, "atomicsmode"]


def hipblaslt_fields(part: str) -> dict[str, str]:
    """A line of `HIPBLASLT_LOG_LEVEL=2` or more. Follows the `_to_string` functions in hipBLASLt's utility.cpp."""
    described = {name.lower(): dict(_PAIR.findall(text)) for name, text in _DESCRIPTOR.findall(part)}
    try:
        product, result = described["compute"], described["d"]
        fields = {
            "transa": product["transA"].removeprefix("OP_"),
            "transb": product["transB"].removeprefix("OP_"),
            "m": result["rows"],
            "n": result["cols"],
            "k": described["a"]["cols" if product["transA"] == "OP_N" else "rows"],
            "batchcount": result.get("batch_count", "1"),
            "batchmode": result.get("batch_mode", ""),
            "computetype": _compute_type(product["computeType"]),
            **_epilogue_fields(product),
        }
        for letter in "abcd":
            matrix = described[letter]
            is_unnamed_integer = matrix["type"] == "Invalid" and fields["computetype"] == "i32_r"
            fields[f"{letter}type"] = "i32_r" if is_unnamed_integer else _bench_type(matrix["type"])
            fields[f"ld{letter}"] = matrix["ld"]
            fields[f"stride{letter}"] = matrix.get("batch_stride", "")
    except KeyError:
        raise Unreadable(CUT_OFF) from None
    if "f32" in fields["computetype"]:  # the trace prints alpha and beta as floats, whatever they are
        fields |= {name: value for name, value in _PAIR.findall(part) if name in ("alpha", "beta")}
    return fields


def _bench_type(word: str) -> str:
    found = _HIP_TYPE.fullmatch(word)
    if not found:
        raise Unreadable(f"has {word[:40]!r} for a type. {_USE_BENCH_LOG}")
    domain, bits, kind, layout, fnuz = found.groups("")
    return f"{'bf' if layout in ('_E5M2', '_E3M2') else kind}{bits}{fnuz}_{domain}".lower()


def _compute_type(word: str) -> str:
    """COMPUTE_32F is f32_r, and COMPUTE_32F_16BF is f32_bf16_r."""
    if not word.startswith("COMPUTE_"):
        raise Unreadable(f"has {word[:40]!r} for the compute type. {_USE_BENCH_LOG}")
    bits_first = word.removeprefix("COMPUTE_").removesuffix("_PEDANTIC").lower()
    return re.sub(r"(\d+)([a-z]+)", r"\2\1", bits_first) + "_r"


def _epilogue_fields(product: dict[str, str]) -> dict[str, str]:
    name = product["epilogue"].partition("EPILOGUE_")[2]
    if not name:
        raise Unreadable(f"has an epilogue that the trace does not name. {_USE_BENCH_LOG}")
    words = name.split("_")
    source = next((word[-1] for word in words if word in ("BGRADA", "BGRADB")), "")
    # Some releases print DGELU before those two, which have no activation.
    activation = "" if source or words[0] in ("DEFAULT", "BIAS") else words[0]
    is_backwards = activation in ("DGELU", "DRELU")
    return {
        "activationtype": activation[1:] if is_backwards else activation,
        "gradient": str(is_backwards or bool(source)),
        "usee": str(is_backwards or "AUX" in words),
        "biasvector": str("BIAS" in name or "BGRAD" in name),
        "biassource": source,
        "biastype": _bench_type(product["biasType"]) if _HIP_TYPE.fullmatch(product.get("biasType", "")) else "",
    }
