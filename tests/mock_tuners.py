"""mock_tuners.py PROGRAM FOLDER ARGUMENT...: stands in for one of upstream's programs, and prints what it prints.

FOLDER/settings.json gives the candidates' indices, with the fastest last, and a fault for some values of M.
Each start is noted in FOLDER/starts.
"""

import argparse
import json
import os
import shutil
import sys
import time
from pathlib import Path

# Those of hipblaslt-bench 7.1.1's options that bear on a search.
VALUES = (
    "lda ldb ldc ldd stride_a stride_b stride_c stride_d alpha beta a_type b_type c_type d_type compute_type transA "
    "transB compute_input_typeA compute_input_typeB batch_count iters cold_iters algo_method activation_type bias_type "
    "bias_source scaleA scaleB scaleC scaleD workspace rotating skip_slow_solution_ratio"
)
SWITCHES = "any_stride swizzleA swizzleB bias_vector scaleAlpha_vector amaxD use_e gradient c_equal_d print_kernel_info"
COLUMNS = (
    "transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,ldc,stride_c,ldd,stride_d,a_type,"
    "b_type,c_type,d_type,compute_type,scaleA,scaleB,scaleC,scaleD,amaxD,swizzle_a,swizzle_b,activation_type,"
    "bias_vector,bias_type,aux_type,rotating_buffer,flush,use_gpu_timer,hipblaslt-Gflops,hipblaslt-GB/s,us"
)


def bench_options(arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for flag in ("-m", "-n", "-k", *(f"--{name}" for name in VALUES.split())):
        parser.add_argument(flag)
    for name in SWITCHES.split():
        parser.add_argument(f"--{name}", action="store_const", const=1)
    return vars(parser.parse_args(arguments))


def hipblaslt_bench(arguments, settings):
    given = bench_options(arguments)
    cells = {"activation_type": "none", "bias_type": given["d_type"], "aux_type": given["d_type"]} | given
    indices, fault = settings["indices"], settings["faults"].get(given["m"])
    print(f"hipBLASLt version: 100100\nhipBLASLt git version: \nDevice ID 0 : mock {settings['architecture']}\n")
    print(f"Is supported {len(indices)} / Total solutions: {len(indices)}", flush=True)
    if fault == "hang":
        time.sleep(600)
    for position, index in enumerate(indices):
        speeds = {"hipblaslt-Gflops": 1000 * (position + 1), "hipblaslt-GB/s": 50, "us": 100 / (position + 1)}
        if given["iters"] == "0":
            speeds = {"hipblaslt-Gflops": "inf", "hipblaslt-GB/s": "inf", "us": 0}
        row = ",".join(str((cells | speeds).get(column, 0)) for column in COLUMNS.split(","))
        block = f"[{position}]:{COLUMNS}\n    {row}\n    --Solution index: {index}"
        print(block)
    if len(indices) > 1 and fault != "no winner":
        print(f"Winner: \n{block}")
    if fault == "crash":
        sys.exit("Memory access fault by GPU node-1")


def rocblas_gemm_tune(arguments, settings):
    option, path = arguments
    assert option == "--yaml"
    call = json.loads(Path(path).read_text().removeprefix("- "))
    call |= {"input_type": call["a_type"], "output_type": call["c_type"], "solution_index": settings["indices"][-1] + 1}
    strides = "stride_a,stride_b,stride_c," if "strided" in call["rocblas_function"] else ""
    columns = f"transA,transB,M,N,batch_count,K,alpha,beta,lda,ldb,ldc,{strides}input_type,output_type,compute_type"
    columns += ",solution_index"
    print()
    if settings["faults"].get(str(call["M"])) != "no winner":
        print(columns, ",".join(str(call[column]) for column in columns.split(",")), "", sep="\n")


def tensile(arguments, settings):
    """A test has put the run of each config in `runs`, under the config's own path."""
    config, output = arguments[:2]
    shutil.copytree(Path(settings["runs"], Path.cwd().name, config), output)


if __name__ == "__main__":
    program, folder, *arguments = sys.argv[1:]
    with open(Path(folder, "starts"), "a") as starts:
        print(json.dumps({"arguments": arguments, "process": os.getpid(), **os.environ}), file=starts)
    programs = {"hipblaslt-bench": hipblaslt_bench, "rocblas-gemm-tune": rocblas_gemm_tune, "Tensile": tensile}
    programs[program](arguments, json.loads(Path(folder, "settings.json").read_text()))
