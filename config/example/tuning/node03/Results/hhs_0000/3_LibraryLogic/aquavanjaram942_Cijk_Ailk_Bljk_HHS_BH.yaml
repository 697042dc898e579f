- {MinimumRequiredVersion: 4.33.0}
- aquavanjaram942
- gfx942
- [Device 0049]
- Batched: true
  ComplexConjugateA: false
  ComplexConjugateB: false
  ComputeDataType: 0
  DataType: 4
  DestDataType: 4
  HighPrecisionAccumulate: true
  IndexAssignmentsA: [0, 3, 2]
  IndexAssignmentsB: [3, 1, 2]
  IndicesBatch: [2]
  IndicesFree: [0, 1]
  IndicesSummation: [3]
  NumIndicesC: 3
  OperationType: GEMM
  StridedBatched: true
  TotalIndices: 4
  TransposeA: false
  TransposeB: false
  UseBeta: true
- - 1LDSBuffer: 0
    AggressivePerfMode: 1
    AssertAIGreaterThanEqual: -1
    AssertAILessThanEqual: -1
    AssertAlphaValue: false
    AssertBetaValue: false
    AssertCEqualsD: false
    AssertFree0ElementMultiple: 1
    AssertFree1ElementMultiple: 1
    AssertMinApproxSize: -1
    AssertSizeEqual: {}
    AssertSizeGreaterThan: {}
    AssertSizeLessThan: {}
    AssertSizeMultiple: {}
    AssertStrideAEqual: {}
    AssertStrideBEqual: {}
    AssertStrideCEqual: {}
    AssertStrideDEqual: {}
    AssertSummationElementMultiple: 1
    AtomicAddC: false
    BufferLoad: true
    BufferStore: true
    CheckDimOverflow: 0
    CheckTensorDimAsserts: false
    ClusterLocalRead: false
    CustomKernelName: ''
    DebugStreamK: 0
    DepthU: 64
    DepthULdsDivisor: 1
    DirectToLdsA: false
    DirectToLdsB: false
    DirectToVgprA: false
    DirectToVgprB: false
    DisableAtomicFail: 0
    DisableKernelPieces: 0
    DisableVgprOverlapping: false
    EdgeType: ShiftPtr
    EnableMatrixInstruction: true
    ExpandPointerSwap: true
    ExtraLatencyForLR: 0
    ExtraMiLatencyLeft: 0
    ForceStoreSC1: Auto
    Fp16AltImpl: false
    Fp16AltImplRound: false
    FractionalLoad: 0
    GlobalLoadVectorWidthA: -1
    GlobalLoadVectorWidthB: -1
    GlobalRead2A: true
    GlobalRead2B: true
    GlobalReadCoalesceGroupA: true
    GlobalReadCoalesceGroupB: true
    GlobalReadCoalesceVectorA: true
    GlobalReadCoalesceVectorB: true
    GlobalReadPerMfma: 1
    GlobalReadVectorWidth: 4
    GlobalSplitU: 1
    GlobalSplitUAlgorithm: SingleBuffer
    GlobalSplitUAtomicAdd: false
    GlobalSplitUSummationAssignmentRoundRobin: true
    GlobalSplitUWorkGroupMappingRoundRobin: false
    GroupLoadStore: false
    InnerUnroll: 1
    InterleaveAlpha: 0
    KernelLanguage: Assembly
    LdcEqualsLdd: false
    LdsBlockSizePerPadA: 0
    LdsBlockSizePerPadB: 128
    LdsPadA: 0
    LdsPadB: 8
    LocalDotLayout: 1
    LocalRead2A: true
    LocalRead2B: true
    LocalReadVectorWidth: 4
    LocalWrite2A: true
    LocalWrite2B: true
    LocalWritePerMfma: -1
    LoopDoWhile: false
    LoopTail: true
    MACInstruction: FMA
    MFMA_BF16_1K: false
    MIArchVgpr: false
    MIBlock: [16, 16, 16, 1, 1, 1]
    MIInputPerThread: 4
    MIWaveGroup: [2, 2]
    MIWaveTile: [2, 2]
    MacroTile0: 64
    MacroTile1: 64
    MacroTileShapeMax: 64
    MacroTileShapeMin: 1
    MagicDivAlg: 2
    MatrixInstruction: [16, 16, 16, 1]
    MaxOccupancy: 40
    MaxVgprNumber: 256
    MemoryModifierFormat: ''
    MinKForGSU: 256
    MinVgprNumber: 0
    NoReject: false
    NonTemporalA: 0
    NonTemporalB: 0
    NonTemporalC: 0
    NonTemporalD: 0
    NumElementsPerBatchStore: 0
    NumLoadsCoalescedA: 1
    NumLoadsCoalescedB: 1
    NumThreads: 256
    OptNoLoadLoop: 1
    OptPreLoopVmcnt: true
    PackBatchDims: 0
    PackFreeDims: 1
    PackGranularity: 2
    PackSummationDims: 0
    PerformanceSyncLocation: -1
    PerformanceWaitCount: -1
    PerformanceWaitLocation: -1
    PersistentKernel: 0
    PersistentKernelAlongBatch: false
    PrefetchAcrossPersistent: 0
    PrefetchAcrossPersistentMode: 0
    PrefetchGlobalRead: 1
    PrefetchLocalRead: 1
    PreloadKernelArguments: 0
    ProblemType:
      Batched: true
      ComplexConjugateA: false
      ComplexConjugateB: false
      ComputeDataType: 0
      DataType: 4
      DestDataType: 4
      HighPrecisionAccumulate: true
      IndexAssignmentsA: [0, 3, 2]
      IndexAssignmentsB: [3, 1, 2]
      IndicesBatch: [2]
      IndicesFree: [0, 1]
      IndicesSummation: [3]
      NumIndicesC: 3
      OperationType: GEMM
      StridedBatched: true
      TotalIndices: 4
      TransposeA: false
      TransposeB: false
      UseBeta: true
    ReplacementKernel: false
    ScheduleGlobalRead: 1
    ScheduleIterAlg: 3
    ScheduleLocalWrite: 1
    SolutionIndex: 0
    SolutionNameMin: Cijk_Ailk_Bljk_HHS_BH_MT64x64x64_SN_GSU1_WGM8
    SourceSwap: true
    StaggerU: 32
    StaggerUMapping: 0
    StaggerUStride: 256
    StoreCInUnroll: false
    StoreCInUnrollExact: false
    StoreCInUnrollInterval: 1
    StoreCInUnrollPostLoop: false
    StorePriorityOpt: false
    StoreRemapVectorWidth: 0
    StoreSyncOpt: 0
    StoreVectorWidth: 1
    StreamK: 0
    StreamKAtomic: 0
    StreamKXCCMapping: 0
    SuppressNoLoadLoop: false
    ThreadSeparateGlobalReadA: 0
    ThreadSeparateGlobalReadB: 0
    ThreadTile: [2, 32]
    TransposeLDS: 1
    UnrollIncIsDepthU: 0
    UnrollMajorLDSA: false
    UnrollMajorLDSB: false
    UnrollMemFence: false
    Use64bShadowLimit: 1
    UseInstOffsetForGRO: 0
    UseSgprForGRO: -1
    VectorAtomicWidth: -1
    VectorStore: -1
    VectorWidth: 1
    VectorWidthB: -1
    VgprForLocalReadPacking: false
    WaveSeparateGlobalReadA: 0
    WaveSeparateGlobalReadB: 0
    WavefrontSize: 64
    WorkGroup: [32, 8, 1]
    WorkGroupMapping: 8
    WorkGroupMappingType: B
  - 1LDSBuffer: 0
    AggressivePerfMode: 1
    AssertAIGreaterThanEqual: -1
    AssertAILessThanEqual: -1
    AssertAlphaValue: false
    AssertBetaValue: false
    AssertCEqualsD: false
    AssertFree0ElementMultiple: 1
    AssertFree1ElementMultiple: 1
    AssertMinApproxSize: -1
    AssertSizeEqual: {}
    AssertSizeGreaterThan: {}
    AssertSizeLessThan: {}
    AssertSizeMultiple: {}
    AssertStrideAEqual: {}
    AssertStrideBEqual: {}
    AssertStrideCEqual: {}
    AssertStrideDEqual: {}
    AssertSummationElementMultiple: 1
    AtomicAddC: false
    BufferLoad: true
    BufferStore: true
    CheckDimOverflow: 0
    CheckTensorDimAsserts: false
    ClusterLocalRead: false
    CustomKernelName: ''
    DebugStreamK: 0
    DepthU: 64
    DepthULdsDivisor: 1
    DirectToLdsA: false
    DirectToLdsB: false
    DirectToVgprA: false
    DirectToVgprB: false
    DisableAtomicFail: 0
    DisableKernelPieces: 0
    DisableVgprOverlapping: false
    EdgeType: ShiftPtr
    EnableMatrixInstruction: true
    ExpandPointerSwap: true
    ExtraLatencyForLR: 0
    ExtraMiLatencyLeft: 0
    ForceStoreSC1: Auto
    Fp16AltImpl: false
    Fp16AltImplRound: false
    FractionalLoad: 0
    GlobalLoadVectorWidthA: -1
    GlobalLoadVectorWidthB: -1
    GlobalRead2A: true
    GlobalRead2B: true
    GlobalReadCoalesceGroupA: true
    GlobalReadCoalesceGroupB: true
    GlobalReadCoalesceVectorA: true
    GlobalReadCoalesceVectorB: true
    GlobalReadPerMfma: 1
    GlobalReadVectorWidth: 4
    GlobalSplitU: 1
    GlobalSplitUAlgorithm: SingleBuffer
    GlobalSplitUAtomicAdd: false
    GlobalSplitUSummationAssignmentRoundRobin: true
    GlobalSplitUWorkGroupMappingRoundRobin: false
    GroupLoadStore: false
    InnerUnroll: 1
    InterleaveAlpha: 0
    KernelLanguage: Assembly
    LdcEqualsLdd: false
    LdsBlockSizePerPadA: 0
    LdsBlockSizePerPadB: 128
    LdsPadA: 0
    LdsPadB: 8
    LocalDotLayout: 1
    LocalRead2A: true
    LocalRead2B: true
    LocalReadVectorWidth: 4
    LocalWrite2A: true
    LocalWrite2B: true
    LocalWritePerMfma: -1
    LoopDoWhile: false
    LoopTail: true
    MACInstruction: FMA
    MFMA_BF16_1K: false
    MIArchVgpr: false
    MIBlock: [16, 16, 16, 1, 1, 1]
    MIInputPerThread: 4
    MIWaveGroup: [2, 2]
    MIWaveTile: [4, 4]
    MacroTile0: 128
    MacroTile1: 128
    MacroTileShapeMax: 64
    MacroTileShapeMin: 1
    MagicDivAlg: 2
    MatrixInstruction: [16, 16, 16, 1]
    MaxOccupancy: 40
    MaxVgprNumber: 256
    MemoryModifierFormat: ''
    MinKForGSU: 256
    MinVgprNumber: 0
    NoReject: false
    NonTemporalA: 0
    NonTemporalB: 0
    NonTemporalC: 0
    NonTemporalD: 0
    NumElementsPerBatchStore: 0
    NumLoadsCoalescedA: 1
    NumLoadsCoalescedB: 1
    NumThreads: 256
    OptNoLoadLoop: 1
    OptPreLoopVmcnt: true
    PackBatchDims: 0
    PackFreeDims: 1
    PackGranularity: 2
    PackSummationDims: 0
    PerformanceSyncLocation: -1
    PerformanceWaitCount: -1
    PerformanceWaitLocation: -1
    PersistentKernel: 0
    PersistentKernelAlongBatch: false
    PrefetchAcrossPersistent: 0
    PrefetchAcrossPersistentMode: 0
    PrefetchGlobalRead: 2
    PrefetchLocalRead: 1
    PreloadKernelArguments: 0
    ProblemType:
      Batched: true
      ComplexConjugateA: false
      ComplexConjugateB: false
      ComputeDataType: 0
      DataType: 4
      DestDataType: 4
      HighPrecisionAccumulate: true
      IndexAssignmentsA: [0, 3, 2]
      IndexAssignmentsB: [3, 1, 2]
      IndicesBatch: [2]
      IndicesFree: [0, 1]
      IndicesSummation: [3]
      NumIndicesC: 3
      OperationType: GEMM
      StridedBatched: true
      TotalIndices: 4
      TransposeA: false
      TransposeB: false
      UseBeta: true
    ReplacementKernel: false
    ScheduleGlobalRead: 1
    ScheduleIterAlg: 3
    ScheduleLocalWrite: 1
    SolutionIndex: 1
    SolutionNameMin: Cijk_Ailk_Bljk_HHS_BH_MT128x128x64_SN_GSU1_WGM8
    SourceSwap: true
    StaggerU: 32
    StaggerUMapping: 0
    StaggerUStride: 256
    StoreCInUnroll: false
    StoreCInUnrollExact: false
    StoreCInUnrollInterval: 1
    StoreCInUnrollPostLoop: false
    StorePriorityOpt: false
    StoreRemapVectorWidth: 0
    StoreSyncOpt: 0
    StoreVectorWidth: 1
    StreamK: 0
    StreamKAtomic: 0
    StreamKXCCMapping: 0
    SuppressNoLoadLoop: false
    ThreadSeparateGlobalReadA: 0
    ThreadSeparateGlobalReadB: 0
    ThreadTile: [4, 64]
    TransposeLDS: 1
    UnrollIncIsDepthU: 0
    UnrollMajorLDSA: false
    UnrollMajorLDSB: false
    UnrollMemFence: false
    Use64bShadowLimit: 1
    UseInstOffsetForGRO: 0
    UseSgprForGRO: -1
    VectorAtomicWidth: -1
    VectorStore: -1
    VectorWidth: 1
    VectorWidthB: -1
    VgprForLocalReadPacking: false
    WaveSeparateGlobalReadA: 0
    WaveSeparateGlobalReadB: 0
    WavefrontSize: 64
    WorkGroup: [32, 8, 1]
    WorkGroupMapping: 8
    WorkGroupMappingType: B
  - 1LDSBuffer: 0
    AggressivePerfMode: 1
    AssertAIGreaterThanEqual: -1
    AssertAILessThanEqual: -1
    AssertAlphaValue: false
    AssertBetaValue: false
    AssertCEqualsD: false
    AssertFree0ElementMultiple: 1
    AssertFree1ElementMultiple: 1
    AssertMinApproxSize: -1
    AssertSizeEqual: {}
    AssertSizeGreaterThan: {}
    AssertSizeLessThan: {}
    AssertSizeMultiple: {}
    AssertStrideAEqual: {}
    AssertStrideBEqual: {}
    AssertStrideCEqual: {}
    AssertStrideDEqual: {}
    AssertSummationElementMultiple: 1
    AtomicAddC: false
    BufferLoad: true
    BufferStore: true
    CheckDimOverflow: 0
    CheckTensorDimAsserts: false
    ClusterLocalRead: false
    CustomKernelName: ''
    DebugStreamK: 0
    DepthU: 64
    DepthULdsDivisor: 1
    DirectToLdsA: false
    DirectToLdsB: false
    DirectToVgprA: false
    DirectToVgprB: false
    DisableAtomicFail: 0
    DisableKernelPieces: 0
    DisableVgprOverlapping: false
    EdgeType: ShiftPtr
    EnableMatrixInstruction: true
    ExpandPointerSwap: true
    ExtraLatencyForLR: 0
    ExtraMiLatencyLeft: 0
    ForceStoreSC1: Auto
    Fp16AltImpl: false
    Fp16AltImplRound: false
    FractionalLoad: 0
    GlobalLoadVectorWidthA: -1
    GlobalLoadVectorWidthB: -1
    GlobalRead2A: true
    GlobalRead2B: true
    GlobalReadCoalesceGroupA: true
    GlobalReadCoalesceGroupB: true
    GlobalReadCoalesceVectorA: true
    GlobalReadCoalesceVectorB: true
    GlobalReadPerMfma: 1
    GlobalReadVectorWidth: 4
    GlobalSplitU: 1
    GlobalSplitUAlgorithm: SingleBuffer
    GlobalSplitUAtomicAdd: false
    GlobalSplitUSummationAssignmentRoundRobin: true
    GlobalSplitUWorkGroupMappingRoundRobin: false
    GroupLoadStore: false
    InnerUnroll: 1
    InterleaveAlpha: 0
    KernelLanguage: Assembly
    LdcEqualsLdd: false
    LdsBlockSizePerPadA: 0
    LdsBlockSizePerPadB: 128
    LdsPadA: 0
    LdsPadB: 8
    LocalDotLayout: 1
    LocalRead2A: true
    LocalRead2B: true
    LocalReadVectorWidth: 4
    LocalWrite2A: true
    LocalWrite2B: true
    LocalWritePerMfma: -1
    LoopDoWhile: false
    LoopTail: true
    MACInstruction: FMA
    MFMA_BF16_1K: false
    MIArchVgpr: false
    MIBlock: [16, 16, 16, 1, 1, 1]
    MIInputPerThread: 4
    MIWaveGroup: [2, 2]
    MIWaveTile: [1, 1]
    MacroTile0: 32
    MacroTile1: 32
    MacroTileShapeMax: 64
    MacroTileShapeMin: 1
    MagicDivAlg: 2
    MatrixInstruction: [16, 16, 16, 1]
    MaxOccupancy: 40
    MaxVgprNumber: 256
    MemoryModifierFormat: ''
    MinKForGSU: 256
    MinVgprNumber: 0
    NoReject: false
    NonTemporalA: 0
    NonTemporalB: 0
    NonTemporalC: 0
    NonTemporalD: 0
    NumElementsPerBatchStore: 0
    NumLoadsCoalescedA: 1
    NumLoadsCoalescedB: 1
    NumThreads: 256
    OptNoLoadLoop: 1
    OptPreLoopVmcnt: true
    PackBatchDims: 0
    PackFreeDims: 1
    PackGranularity: 2
    PackSummationDims: 0
    PerformanceSyncLocation: -1
    PerformanceWaitCount: -1
    PerformanceWaitLocation: -1
    PersistentKernel: 0
    PersistentKernelAlongBatch: false
    PrefetchAcrossPersistent: 0
    PrefetchAcrossPersistentMode: 0
    PrefetchGlobalRead: 2
    PrefetchLocalRead: 1
    PreloadKernelArguments: 0
    ProblemType:
      Batched: true
      ComplexConjugateA: false
      ComplexConjugateB: false
      ComputeDataType: 0
      DataType: 4
      DestDataType: 4
      HighPrecisionAccumulate: true
      IndexAssignmentsA: [0, 3, 2]
      IndexAssignmentsB: [3, 1, 2]
      IndicesBatch: [2]
      IndicesFree: [0, 1]
      IndicesSummation: [3]
      NumIndicesC: 3
      OperationType: GEMM
      StridedBatched: true
      TotalIndices: 4
      TransposeA: false
      TransposeB: false
      UseBeta: true
    ReplacementKernel: false
    ScheduleGlobalRead: 1
    ScheduleIterAlg: 3
    ScheduleLocalWrite: 1
    SolutionIndex: 2
    SolutionNameMin: Cijk_Ailk_Bljk_HHS_BH_MT32x32x64_SN_GSU1_WGM8
    SourceSwap: true
    StaggerU: 32
    StaggerUMapping: 0
    StaggerUStride: 256
    StoreCInUnroll: false
    StoreCInUnrollExact: false
    StoreCInUnrollInterval: 1
    StoreCInUnrollPostLoop: false
    StorePriorityOpt: false
    StoreRemapVectorWidth: 0
    StoreSyncOpt: 0
    StoreVectorWidth: 1
    StreamK: 0
    StreamKAtomic: 0
    StreamKXCCMapping: 0
    SuppressNoLoadLoop: false
    ThreadSeparateGlobalReadA: 0
    ThreadSeparateGlobalReadB: 0
    ThreadTile: [1, 16]
    TransposeLDS: 1
    UnrollIncIsDepthU: 0
    UnrollMajorLDSA: false
    UnrollMajorLDSB: false
    UnrollMemFence: false
    Use64bShadowLimit: 1
    UseInstOffsetForGRO: 0
    UseSgprForGRO: -1
    VectorAtomicWidth: -1
    VectorStore: -1
    VectorWidth: 1
    VectorWidthB: -1
    VgprForLocalReadPacking: false
    WaveSeparateGlobalReadA: 0
    WaveSeparateGlobalReadB: 0
    WavefrontSize: 64
    WorkGroup: [32, 8, 1]
    WorkGroupMapping: 8
    WorkGroupMappingType: B
  - 1LDSBuffer: 0
    AggressivePerfMode: 1
    AssertAIGreaterThanEqual: -1
    AssertAILessThanEqual: -1
    AssertAlphaValue: false
    AssertBetaValue: false
    AssertCEqualsD: false
    AssertFree0ElementMultiple: 1
    AssertFree1ElementMultiple: 1
    AssertMinApproxSize: -1
    AssertSizeEqual: {}
    AssertSizeGreaterThan: {}
    AssertSizeLessThan: {}
    AssertSizeMultiple: {}
    AssertStrideAEqual: {}
    AssertStrideBEqual: {}
    AssertStrideCEqual: {}
    AssertStrideDEqual: {}
    AssertSummationElementMultiple: 1
    AtomicAddC: false
    BufferLoad: true
    BufferStore: true
    CheckDimOverflow: 0
    CheckTensorDimAsserts: false
    ClusterLocalRead: false
    CustomKernelName: ''
    DebugStreamK: 0
    DepthU: 64
    DepthULdsDivisor: 1
    DirectToLdsA: false
    DirectToLdsB: false
    DirectToVgprA: false
    DirectToVgprB: false
    DisableAtomicFail: 0
    DisableKernelPieces: 0
    DisableVgprOverlapping: false
    EdgeType: ShiftPtr
    EnableMatrixInstruction: true
    ExpandPointerSwap: true
    ExtraLatencyForLR: 0
    ExtraMiLatencyLeft: 0
    ForceStoreSC1: Auto
    Fp16AltImpl: false
    Fp16AltImplRound: false
    FractionalLoad: 0
    GlobalLoadVectorWidthA: -1
    GlobalLoadVectorWidthB: -1
    GlobalRead2A: true
    GlobalRead2B: true
    GlobalReadCoalesceGroupA: true
    GlobalReadCoalesceGroupB: true
    GlobalReadCoalesceVectorA: true
    GlobalReadCoalesceVectorB: true
    GlobalReadPerMfma: 1
    GlobalReadVectorWidth: 4
    GlobalSplitU: 1
    GlobalSplitUAlgorithm: SingleBuffer
    GlobalSplitUAtomicAdd: false
    GlobalSplitUSummationAssignmentRoundRobin: true
    GlobalSplitUWorkGroupMappingRoundRobin: false
    GroupLoadStore: false
    InnerUnroll: 1
    InterleaveAlpha: 0
    KernelLanguage: Assembly
    LdcEqualsLdd: false
    LdsBlockSizePerPadA: 0
    LdsBlockSizePerPadB: 128
    LdsPadA: 0
    LdsPadB: 8
    LocalDotLayout: 1
    LocalRead2A: true
    LocalRead2B: true
    LocalReadVectorWidth: 4
    LocalWrite2A: true
    LocalWrite2B: true
    LocalWritePerMfma: -1
    LoopDoWhile: false
    LoopTail: true
    MACInstruction: FMA
    MFMA_BF16_1K: false
    MIArchVgpr: false
    MIBlock: [16, 16, 16, 1, 1, 1]
    MIInputPerThread: 4
    MIWaveGroup: [2, 2]
    MIWaveTile: [4, 2]
    MacroTile0: 128
    MacroTile1: 64
    MacroTileShapeMax: 64
    MacroTileShapeMin: 1
    MagicDivAlg: 2
    MatrixInstruction: [16, 16, 16, 1]
    MaxOccupancy: 40
    MaxVgprNumber: 256
    MemoryModifierFormat: ''
    MinKForGSU: 256
    MinVgprNumber: 0
    NoReject: false
    NonTemporalA: 0
    NonTemporalB: 0
    NonTemporalC: 0
    NonTemporalD: 0
    NumElementsPerBatchStore: 0
    NumLoadsCoalescedA: 1
    NumLoadsCoalescedB: 1
    NumThreads: 256
    OptNoLoadLoop: 1
    OptPreLoopVmcnt: true
    PackBatchDims: 0
    PackFreeDims: 1
    PackGranularity: 2
    PackSummationDims: 0
    PerformanceSyncLocation: -1
    PerformanceWaitCount: -1
    PerformanceWaitLocation: -1
    PersistentKernel: 0
    PersistentKernelAlongBatch: false
    PrefetchAcrossPersistent: 0
    PrefetchAcrossPersistentMode: 0
    PrefetchGlobalRead: 2
    PrefetchLocalRead: 1
    PreloadKernelArguments: 0
    ProblemType:
      Batched: true
      ComplexConjugateA: false
      ComplexConjugateB: false
      ComputeDataType: 0
      DataType: 4
      DestDataType: 4
      HighPrecisionAccumulate: true
      IndexAssignmentsA: [0, 3, 2]
      IndexAssignmentsB: [3, 1, 2]
      IndicesBatch: [2]
      IndicesFree: [0, 1]
      IndicesSummation: [3]
      NumIndicesC: 3
      OperationType: GEMM
      StridedBatched: true
      TotalIndices: 4
      TransposeA: false
      TransposeB: false
      UseBeta: true
    ReplacementKernel: false
    ScheduleGlobalRead: 1
    ScheduleIterAlg: 3
    ScheduleLocalWrite: 1
    SolutionIndex: 3
    SolutionNameMin: Cijk_Ailk_Bljk_HHS_BH_MT128x64x64_SN_GSU1_WGM8
    SourceSwap: true
    StaggerU: 32
    StaggerUMapping: 0
    StaggerUStride: 256
    StoreCInUnroll: false
    StoreCInUnrollExact: false
    StoreCInUnrollInterval: 1
    StoreCInUnrollPostLoop: false
    StorePriorityOpt: false
    StoreRemapVectorWidth: 0
    StoreSyncOpt: 0
    StoreVectorWidth: 1
    StreamK: 0
    StreamKAtomic: 0
    StreamKXCCMapping: 0
    SuppressNoLoadLoop: false
    ThreadSeparateGlobalReadA: 0
    ThreadSeparateGlobalReadB: 0
    ThreadTile: [4, 32]
    TransposeLDS: 1
    UnrollIncIsDepthU: 0
    UnrollMajorLDSA: false
    UnrollMajorLDSB: false
    UnrollMemFence: false
    Use64bShadowLimit: 1
    UseInstOffsetForGRO: 0
    UseSgprForGRO: -1
    VectorAtomicWidth: -1
    VectorStore: -1
    VectorWidth: 1
    VectorWidthB: -1
    VgprForLocalReadPacking: false
    WaveSeparateGlobalReadA: 0
    WaveSeparateGlobalReadB: 0
    WavefrontSize: 64
    WorkGroup: [32, 8, 1]
    WorkGroupMapping: 8
    WorkGroupMappingType: B
- [2, 3, 0, 1]
- - - [256, 256, 1, 512]
    - [2, 23.144]
  - - [256, 256, 1, 4096]
    - [2, 28.223]
  - - [256, 1024, 1, 512]
    - [2, 30.911]
  - - [256, 1024, 1, 4096]
    - [2, 37.374]
  - - [256, 4096, 1, 512]
    - [2, 41.241]
  - - [256, 4096, 1, 4096]
    - [2, 50.17]
  - - [256, 8192, 1, 512]
    - [0, 46.725]
  - - [256, 8192, 1, 4096]
    - [0, 56.384]
  - - [1024, 256, 1, 512]
    - [2, 31.001]
  - - [1024, 256, 1, 4096]
    - [2, 37.633]
  - - [1024, 1024, 1, 512]
    - [2, 41.268]
  - - [1024, 1024, 1, 4096]
    - [2, 49.778]
  - - [1024, 4096, 1, 512]
    - [3, 52.393]
  - - [1024, 4096, 1, 4096]
    - [3, 63.698]
  - - [1024, 8192, 1, 512]
    - [3, 58.336]
  - - [1024, 8192, 1, 4096]
    - [3, 70.658]
  - - [2048, 256, 1, 512]
    - [2, 36.97]
  - - [2048, 256, 1, 4096]
    - [2, 45.194]
  - - [2048, 1024, 1, 512]
    - [0, 46.447]
  - - [2048, 1024, 1, 4096]
    - [0, 56.247]
  - - [2048, 4096, 1, 512]
    - [3, 58.029]
  - - [2048, 4096, 1, 4096]
    - [3, 70.385]
  - - [2048, 8192, 1, 512]
    - [1, 63.591]
  - - [2048, 8192, 1, 4096]
    - [1, 76.763]
- null
- null
- DeviceEfficiency
- null
- Equality
