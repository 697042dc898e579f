"""A GEMM call as a program makes it, and as a log or a list tells of it."""

from math import prod
from typing import NamedTuple

from tunemerge.gemm.call import Call
from tunemerge.gemm.datatypes import (
    REDUCED_FLOAT,
    Dialect,
    Types,
    half_names,
    letters_of,
    usual_compute_inputs,
    without_fnuz,
)
from tunemerge.gemm.size import Size

LIBRARY_NAMES: dict[Dialect, str] = {"tensile": "rocBLAS", "tensilelite": "hipBLASLt"}
ATOMICS_MODES = ("atomics_allowed", "atomics_not_allowed")
_GRADIENT_ACTIVATIONS = ("Dgelu", "Drelu")


class Epilogue(NamedTuple):
    """What hipBLASLt does besides the product."""

    bias: str | None = None  # its type
    bias_gradient: str | None = None  # the matrix that the bias is the gradient of: A, B or D
    activation: str | None = None  # as a library names it, such as Gelu
    aux: bool = False  # the matrix E
    scale_ab: str = ""  # Scalar or Vector
    scale_cd: bool = False
    scale_alpha_vector: bool = False
    amax: bool = False

    @property
    def is_backwards(self) -> bool:
        return self.activation in _GRADIENT_ACTIVATIONS

    @property
    def has_gradient(self) -> bool:
        return self.is_backwards or self.bias_gradient is not None

    @property
    def has_aux(self) -> bool:
        return self.aux or self.is_backwards


class Operands(NamedTuple):
    """How the matrices lie in memory, and what they are multiplied by. None is what a log does not say."""

    leading: tuple[int | None, ...] = (None,) * 4  # lda, ldb, ldc and ldd
    strides: tuple[int | None, ...] = (None,) * 4  # from one matrix of a batch to the next, for A to D
    alpha: float | None = None
    beta: float | None = None
    is_in_place: bool = False  # C and D are known to be one matrix


class WorkloadCall(NamedTuple):
    """What a log or a list does not say is None."""

    size: Size  # m, n, batch, k
    transposes: str | None = None  # such as NT
    types: Types | None = None
    compute_inputs: tuple[str, str] | None = None  # what A and B are turned into, where the call asks for that
    epilogue: Epilogue | None = None
    library: Dialect | None = None  # that was called
    is_strided: bool | None = None  # or the batch is an array of pointers
    is_grouped: bool = False  # it is one member of a grouped call
    swizzled: str = ""  # A, B or AB
    flags: tuple[str, ...] = ()  # rocBLAS's, such as fp16_alt_impl, and the atomics mode where a log states it
    unusual: str = ""  # a feature that selection does not model, in words
    operands: Operands = Operands()

    @property
    def is_typed(self) -> bool:
        return self.transposes is not None or self.types is not None

    @property
    def kind(self) -> "WorkloadCall":
        """The call without its size and its operands, which is equal for many calls."""
        return WorkloadCall((), *self[1:-1])

    @property
    def features(self) -> str:
        """What it asks for besides the product, in words."""
        asked = self.epilogue or Epilogue()
        words = [
            (asked.bias, f"{letters_of(asked.bias or '')} bias"),
            (asked.bias_gradient, f"gradient of {asked.bias_gradient}"),
            (asked.activation, (asked.activation or "").lower()),
            (asked.aux, "aux"),
            (asked.scale_ab, f"{asked.scale_ab.lower()} scales"),
            (asked.scale_cd, "scaled C and D"),
            (asked.scale_alpha_vector, "alpha vector"),
            (asked.amax, "amax"),
            (self.compute_inputs, f"as {letters_of(*dict.fromkeys(self.compute_inputs or ()))}"),
            (self.is_strided is False, "pointer batch"),
            (self.is_grouped, "grouped"),
            (self.swizzled, f"swizzled {self.swizzled}"),
        ]
        flags = (flag for flag in self.flags if flag != "atomics_allowed")  # which rules out no kernel
        return " + ".join([*(word for is_asked, word in words if is_asked), *flags])

    @property
    def problem(self) -> str:
        """The call's problem, in words."""
        return " ".join(filter(None, (str(self.types or ""), self.transposes, self.features)))

    @property
    def flops(self) -> int:
        """The operations of one call. A complex product takes four times those of a real one."""
        return prod(self.size) * (8 if self.types and self.types.a.startswith("Complex") else 2)

    def is_for(self, call: Call) -> bool:
        """Whether logic with this problem may serve it. What the workload does not say fits any problem.

        The library does not count, since rocBLAS can hand a call to hipBLASLt.
        """
        problem = call.problem
        return (
            self._has_transposes_of(call)
            and self._has_types_of(call)
            and self._has_epilogue_of(call)
            and self.is_strided in (None, bool(problem["stridedBatched"]))
            and (self.library is None or self._has_switches_of(call))
        )

    def _has_transposes_of(self, call: Call) -> bool:
        if self.transposes is None:
            return True
        _, _, a, b, *_ = call.problem["operationIdentifier"].split("_")
        is_complex = call.problem["aType"].startswith("Complex")  # a real matrix is its own conjugate
        return all(
            (letter != "N") == is_transposed and (is_complex and letter == "C") == operand.endswith("C")
            for letter, is_transposed, operand in zip(self.transposes, call.transposes, (a, b), strict=True)
        )

    def _has_types_of(self, call: Call) -> bool:
        if self.types is None:
            return True
        problem = call.problem
        own = Types.of_problem(problem, problem["highPrecisionAccumulate"], problem.get("f32XdlMathOp"))
        if not own.fits(self.types):
            return False
        if "computeInputType" not in problem or own.a == REDUCED_FLOAT:
            return True
        wanted = [self.compute_inputs] if self.compute_inputs else usual_compute_inputs(own.a, own.b)
        return half_names(without_fnuz(problem["computeInputType"])) in wanted

    def _has_epilogue_of(self, call: Call) -> bool:
        """Whether a kernel's epilogue serves this call.

        A kernel that offers a bias, an activation or scales also serves a call that asks for none.
        """
        if self.epilogue is None:
            return True
        asked, has = self.epilogue, call.problem.get
        offered = [
            (asked.bias, has("useBias")),
            (asked.activation, has("activationType", "None") != "None"),
            (asked.scale_ab, has("useScaleAB") == asked.scale_ab),
            (asked.scale_cd, has("useScaleCD")),
            (asked.scale_alpha_vector, has("useScaleAlphaVec")),
        ]
        equal = [(asked.has_aux, has("useE")), (asked.has_gradient, has("useGradient"))]
        return all(is_there or not is_asked for is_asked, is_there in offered) and all(
            is_asked == bool(is_there) for is_asked, is_there in equal
        )

    def _has_switches_of(self, call: Call) -> bool:
        has = call.problem.get
        swizzled = "".join(side for side in "AB" if has(f"swizzleTensor{side}"))
        return (
            (self.is_grouped, self.swizzled) == (bool(has("groupedGemm")), swizzled)
            and not has("sparse")
            and ("fp16_alt_impl" in self.flags or not call.fp16_alt)
        )
