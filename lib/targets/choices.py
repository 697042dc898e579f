"""Which keys of a stored solution are the choice of whoever tuned it."""

from tunemerge.gemm.datatypes import Dialect
from tunemerge.logic.defaults import solution_defaults

# The build works these out from other parameters.
FOLLOWING_FROM_OTHERS = frozenset(
    "ExtraMiLatencyLeft LocalReadVectorWidthA LocalReadVectorWidthB MIWaveTile MaxLDS TransposeLDSMetadata".split()
)
# Tuning of some release stores these, and they are derived or no longer read. So are keys that start with no capital.
_NO_CHOICE = frozenset(
    "CUOccupancy DirectToLds DirectToLdsA DirectToLdsB EnableF32XdlMathOp EnableMatrixInstructionStore "
    "ForceUnrollSubIter Ideals InstSplit LdsBlockSizePerPad LinearModel MFMA_BF16_1K MIBlock MIInputPerThread "
    "MIInputPerThreadA MIInputPerThreadB MIInputPerThreadMetadata MIUseAccVgpr MIWG0 MIWG1 MIWaveGroup MacroTile0 "
    "MacroTile1 MathClocksUnrolledLoop MinGlobalWriteVectorWidth NoTailLoop NonDTLTailLoopA NonDTLTailLoopB NumLdsBlk "
    "NumTotalPackedLoadsA NumTotalPackedLoadsB NumWaveSplitK NumWaves PVA PVB PackedC0Indices PackedC1Indices "
    "SplitGlobalRead StoreSwapAddr SuppresssNoLoadLoop SynchronizerSizeCheck TotalVgprNumber TunningSkip "
    "UnrollMajorLDSMetadata UseDot2F32XEmulation UseDotInstruction UseF32XEmulation VectorWidthA".split()
)


def may_be_a_choice(key: str, dialect: Dialect) -> bool:
    """For a key that a target does not know: false if it is retired or derived, and true if it may be new."""
    is_retired = key in solution_defaults("tensile") and key not in solution_defaults(dialect)
    is_derived = key in FOLLOWING_FROM_OTHERS or key in _NO_CHOICE or not key[:1].isupper()
    return not (is_retired or is_derived)
