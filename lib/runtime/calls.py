"""The call that a logic file was tuned for."""

from tunemerge.gemm.call import Call
from tunemerge.gemm.hardware import FALLBACK_CHIP, is_selected_by_chip
from tunemerge.logic.model import Header
from tunemerge.targets.base import Target


def call_for(header: Header, target: Target, cu_count: int | None = None, is_apu: bool | None = None) -> Call:
    """The call that a header was tuned for. `cu_count` and `is_apu` describe the GPU where it is not the header's."""
    problem = target.problem(header)
    fields = target.problem_fields(problem)
    # Logic with placeholder devices still runs on a real chip.
    usual_chips = (f"{FALLBACK_CHIP:x}",) if is_selected_by_chip(header.architecture) else ()
    return Call(
        architecture=header.architecture,
        cu_count=cu_count or header.cu_count,
        is_apu=bool(header.is_apu if is_apu is None else is_apu),
        chip_ids=header.real_chips or usual_chips,
        metric=header.metric,
        fp16_alt=header.fp16_alt or bool(header.problem.get("Fp16AltImpl")),
        fp16_alt_round=header.fp16_alt_round or bool(header.problem.get("Fp16AltImplRound")),
        problem=fields,
        types=tuple(fields[key] for key in target.type_fields),
        element_bytes=(problem.bytes("A"), problem.bytes("B"), problem.bytes("dest")),
        tlu=(problem.tlu_a, problem.tlu_b),
        dialect=header.dialect,
    )


def ordinary_call(header: Header, target: Target) -> Call:
    """The call by which rows are judged: on the header's own GPU, with a bias as long as its source needs."""
    return call_for(header, target)._replace(bias_has_m_elements=False)
