"""mock_tuners.py PROGRAM FOLDER ARGUMENT...: stands in for one of upstream's programs, and prints what it prints.

A bench reads the library that it is given, and a deeper kernel is faster. `Tuners.behave` writes FOLDER/settings.json.
Each start is noted in FOLDER/starts.
"""

import argparse
import json
import os
import shutil
import sys
import time
from pathlib import Path

import msgspec

# Those of hipblaslt-bench 7.1.1's options that bear on a search.
VALUES = (
    "lda ldb ldc ldd stride_a stride_b stride_c stride_d alpha beta a_type b_type c_type d_type compute_type transA "
    "transB compute_input_typeA compute_input_typeB batch_count iters cold_iters algo_method activation_type bias_type "
    "bias_source scaleA scaleB scaleC scaleD workspace rotating"
)
SWITCHES = (
    "any_stride swizzleA swizzleB bias_vector scaleAlpha_vector amaxD use_e gradient c_equal_d print_kernel_info "
    "use_gpu_timer flush verify"
)


def bench_options(arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for flag in ("-m", "-n", "-k", *(f"--{name}" for name in VALUES.split())):
        parser.add_argument(flag)
    for name in SWITCHES.split():
        parser.add_argument(f"--{name}", action="store_const", const=1)
    return vars(parser.parse_args(arguments))


def solutions_in(variable, pattern="*.dat"):
    libraries = (msgspec.msgpack.decode(path.read_bytes()) for path in Path(os.environ[variable]).glob(pattern))
    return {each["index"]: each for library in libraries for each in library.get("solutions", [])}


def run_kernel(solution, m, settings):
    """Its microseconds, and its fault if the bench survives that."""
    depth = solution["sizeMapping"]["depthU"]
    fault = settings["kernels"].get(str(depth)) or settings["calls"].get(str(m))
    if fault == "hang":
        Path(settings["hanging"]).write_text(str(os.getpid()))
        time.sleep(600)
    if fault == "crash":
        sys.exit("Memory access fault by GPU node-1")
    return settings["microseconds"].get(str(depth), 64000 / depth), fault


def print_row(cells, before_names="", before_cells=""):
    print(before_names + ",".join(cells), before_cells + ",".join(map(str, cells.values())), sep="\n")


def hipblaslt_bench(arguments, settings):
    given, solutions = bench_options(arguments), solutions_in("HIPBLASLT_TENSILE_LIBPATH")
    print(f"hipBLASLt version: 100100\nDevice ID 0 : mock {settings['architecture']}\n")
    print(f"Is supported {len(solutions)} / Total solutions: {len(solutions)}")
    for position, index in enumerate(sorted(solutions)):
        microseconds, fault = run_kernel(solutions[index], given["m"], settings)
        cells = {"transA": given["transA"], "m": given["m"], "us": 0 if given["iters"] == "0" else microseconds}
        if "verify" in given:
            cells |= {"norm_error": {"wrong": 0.7, "nan": "-nan"}.get(fault, 1e-4), "atol": 0.01, "rtol": 0.01}
        if fault != "refused":
            print_row(cells, f"[{position}]:", "    ")
            print(f"    --Solution index: {index}")


def records_of(arguments):
    return [json.loads(line[2:]) for line in Path(arguments[1]).read_text().splitlines()]


def rocblas_bench(arguments, settings):
    if arguments == ["--version"]:
        print(f"rocBLAS version: {settings['rocblas']}")
        return
    print(f"/bin/rocblas_gentest.py --template /bin/rocblas_template.yaml -o /tmp/data {arguments[1]}")
    if not settings["has_generator"]:
        sys.exit("sh: 1: /bin/rocblas_gentest.py: not found")
    print(f"Device ID 0 : mock {settings['architecture']}")
    solutions = solutions_in("ROCBLAS_TENSILE_LIBPATH", settings.get("files", "*.dat"))  # a real one is large
    counts_downwards = settings["rocblas"] >= "5.1"
    for record in {json.dumps(each): each for each in records_of(arguments)}.values():
        number = record["solution_index"]
        solution = solutions.get(-11 - number if counts_downwards else number - 1)
        microseconds, fault = run_kernel(solution, record["M"], settings) if solution else (0, "refused")
        if fault == "refused" and counts_downwards:
            print("testing_gemm_ex.hpp:686: Failure\nValue of: status_match(rocblas_status_success, status_)")
            continue
        if fault != "refused" and os.environ.get("TENSILE_DB") == "0x8000":
            print(f"Running kernel: {solution['name']}")
        if fault in ("wrong", "nan") and "--test" in arguments:
            print("unit.hpp:181: Failure\nExpected equality of these values:")
        cells = {"transA": record["transA"], "M": record["M"], "us": 3 if fault == "refused" else microseconds}
        print_row(cells | ({"norm_error_1": 0.7 if fault == "wrong" else 0} if record["norm_check"] else {}))


def tensile(arguments, settings):
    """A test has put the run of each config in `runs`, under the config's own path."""
    config, output = arguments[:2]
    shutil.copytree(Path(settings["runs"], Path.cwd().name, config), output)


if __name__ == "__main__":
    program, folder, *arguments = sys.argv[1:]
    records = records_of(arguments) if "--yaml" in arguments else []
    m = records[0]["M"] if records else int(arguments[1]) if arguments[0] == "-m" else None
    with open(Path(folder, "starts"), "a") as starts:
        print(json.dumps({"arguments": arguments, "records": records, "m": m, **os.environ}), file=starts)
    programs = {"hipblaslt-bench": hipblaslt_bench, "rocblas-bench": rocblas_bench, "Tensile": tensile}
    programs[program](arguments, json.loads(Path(folder, "settings.json").read_text()))
