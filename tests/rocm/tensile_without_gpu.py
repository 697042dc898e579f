"""tensile_without_gpu.py SOURCE CAPS CONFIG OUTPUT: runs upstream's own Tensile 4.43, or TensileLite 6.4, on a config.

Upstream parses the config, derives each solution and writes the logic. Only the toolchain, kernel generation and the
timing client are replaced. SOURCE holds the package, and CAPS says what an assembler answers to TensileLite's probes.
"""

import importlib
import json
import math
import os
import sys
import zlib
from pathlib import Path

import yaml

source, caps, config, output = sys.argv[1:]
sys.dont_write_bytecode = True
sys.path.insert(0, source)
program, common, problems = (
    importlib.import_module(f"Tensile.{name}") for name in ("Tensile", "Common", "BenchmarkProblems")
)
settings = common.globalParameters
hardware = yaml.safe_load(Path(config).read_text())["LibraryLogic"]["ArchitectureName"]
architecture = hardware if isinstance(hardware, str) else hardware["Architecture"]
step = {}


def detect_gpu():
    settings.update(CurrentISA=common.gfxArch(architecture), PrintSolutionRejectionReason=True)
    settings.update(HipClangVersion="6.4.43484-0" if is_lite else "6.3.0", AMDClangVersion="19.0.0")
    return 0


def generate_kernels(folder, solutions, sizes, *_):
    step.update(folder=Path(folder), solutions=solutions, sizes=sizes)
    return []


def time_kernels(*_):
    """Each kernel gets a speed of its own on each size, of about 1,000 GFLOPS."""
    folder, names = step["folder"], [each.getNameFull(each).replace(",", "") for each in step["solutions"]]
    table = [["GFlops", "SizeI", "SizeJ", "SizeK", "SizeL", "LDD", "LDC", "LDA", "LDB", "TotalFlops", *names]]
    for number, problem in enumerate(step["sizes"].problems):
        speeds = [1000 + zlib.crc32(f"{name}{problem.sizes}".encode()) % 50000 / 100 for name in names]
        table.append([number, *problem.sizes, 2 * math.prod(problem.sizes[:4]), *speeds])
    (folder.parent / "Data" / f"{folder.name}.csv").write_text(
        "".join(f"{', '.join(map(str, row))}\n" for row in table)
    )
    return 0


is_lite = os.path.isdir(f"{source}/Tensile/TensileInstructions")
if is_lite:
    answers = json.loads(Path(caps).read_text())
    instructions = importlib.import_module("Tensile.TensileInstructions.Base")
    instructions._initAsmCaps = lambda isa, *_: answers[",".join(map(str, isa))]
    program.validateToolchain = lambda *tools: ("clang",) * len(tools)
else:
    program.validateToolchain = lambda *_: ("amdclang++", "amdclang", None, None, "hipconfig", None)
    common.getVersion = lambda *_, **__: "6.3.0"
importlib.import_module("Tensile.ClientExecutable").getClientExecutable = lambda *_: None
common.detectGlobalCurrentISA = detect_gpu
problems.writeBenchmarkFiles, problems.runClient = generate_kernels, time_kernels
program.Tensile([config, output])
