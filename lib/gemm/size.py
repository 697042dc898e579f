"""The size of a GEMM."""

from tunemerge.gemm.kind import Kind

Size = tuple[int, ...]  # M, N, batch and K, and then perhaps leading dimensions; or the two ends of each, for a range
GEMM_SIZE_LENGTH = 4  # M, N, batch and K
MAX_NUMBER = 2**63 - 1  # the runtime's keys are signed 64-bit numbers
NO_BOUND = -1  # as the upper end of a range


def is_valid_size(size: Size, kind: Kind) -> bool:
    if size and min(size) >= 0:
        return max(size) <= MAX_NUMBER
    upper_ends = range(1, 8, 2) if kind == Kind.RANGE else ()
    return all(0 <= number <= MAX_NUMBER or (number == NO_BOUND and at in upper_ends) for at, number in enumerate(size))


def spell_size(size: Size) -> str:
    """A size as users type it, such as 128x128x1x64."""
    return "x".join(map(str, size))
