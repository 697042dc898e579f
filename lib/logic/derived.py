"""The keys that tuning stores in a solution, and that upstream's build works out anew from the others.

`parseLibraryLogicData` in Tensile/LibraryIO.py takes ISA from the header, and has the rest derived again by
`Solution.assignProblemIndependentDerivedParameters` and `Solution.assignDerivedParameters` in
Tensile/SolutionStructs.py. A key belongs here only if its stored value can never reach the kernel or its record.
"""

from tunemerge.gemm.datatypes import Dialect

_OF_A_TENSOR = (
    "GuaranteeNoPartial LSC LSP LVC LVP LdsNumElementsAligned LdsOffset LocalWriteUseSgpr MIWaveTile MacroTile "
    "NumLoads NumLoadsPerpendicular SubGroup ThreadTile _DepthU fractionalPerpOverhang ldsNumBytes tailLoopOpt"
).split()
_TENSORS = ("A", "B", "Metadata", "MXSA", "MXSB")
_OF_THE_KERNEL = (
    "ISA EnableMatrixInstruction GlobalWriteVectorWidth LdsBytesNoAmax LdsInitCVgprs LdsNumBytes LdsNumElements "
    "LdsOffsetBias LdsOffsetBiasGSU LdsOffsetBiasNonGSU LocalSplitU LocalSplitUReuseLDS LoopIters LoopUnroll "
    "MIOutputVectorWidth MIRegPerOut MatrixInstB MatrixInstBM MatrixInstBN MatrixInstK MatrixInstM MatrixInstN "
    "NoLdsWriteCode NumElementsPerThread NumGlobalWriteVectorsPerThread NumThreads PackedC0IdxChars "
    "PackedC0IndicesX PackedC1IdxChars PackedC1IndicesX SubGroup0 SubGroup1 ThreadTile0 ThreadTile1 _DepthU "
    "_DepthULds _UseSgprForGRO _VectorStore"
).split()
_COMMON = frozenset(_OF_THE_KERNEL).union(
    (key + tensor for key in _OF_A_TENSOR for tensor in _TENSORS), (f"LdsOffset{tensor}_Blk" for tensor in _TENSORS)
)

DERIVED_KEYS: dict[Dialect, frozenset[str]] = {
    "tensile": _COMMON | {"AssertMinApproxSize", "MIInputPerThread", "_staggerStrideShift"},
    "tensilelite": _COMMON | {"NoTailLoop", "ULSGRODoubleG2L", "WorkspaceCheck"},
}
