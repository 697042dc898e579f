"""Results by index, as each tool writes them. A result is a size, a number and microseconds, for an fp16 TN call."""

_COLUMNS = (
    "transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,ldc,stride_c,ldd,stride_d,a_type,"
    "b_type,c_type,d_type,compute_type,scaleA,scaleB,scaleC,scaleD,amaxD,activation_type,bias_vector,bias_type,"
    "rotating_buffer,hipblaslt-Gflops,hipblaslt-GB/s,us"
)


def _row(size, microseconds, bias):
    m, n, batch, k = size
    call = f"T,N,0,{batch},{m},{n},{k},1,{k},{m * k},1,{k},{n * k},{m},{m * n},{m},{m * n}"
    gflops = 2 * m * n * k * batch / microseconds / 1e3
    return f"{call},f16_r,f16_r,f16_r,f16_r,f32_r,0,0,0,0,0,none,{int(bias)},f32_r,512,{gflops:.6g},300,{microseconds}"


def bench_output(results, architecture, bias=False, name=None, split_k=0):
    blocks = []
    for size, index, microseconds in results:
        columns, row = _COLUMNS, _row(size, microseconds, bias)
        if split_k:
            columns, row = (
                columns.replace(",rotating", ",splitK,rotating"),
                row.replace(",f32_r,512", f",f32_r,{split_k},512"),
            )
        block = f"[0]:{columns}\n    {row}\n    --Solution index: {index}\n"
        block += f"    --Solution name:  {name}\n" if name else ""
        blocks.append(f"Is supported 1 / Total solutions: 1\n{block}")
    return "".join(blocks)


def search(size, candidates, bias=False, version=None):
    """A search of all solutions. A candidate is its number and microseconds, and may have a norm_error and a name."""
    blocks = []
    for position, (number, microseconds, *more) in enumerate(candidates):
        error, name = (*more, None, None)[:2]
        row = _row(size, microseconds or 1, bias)
        row = row if microseconds else f"{row.rsplit(',', 3)[0]},inf,inf,0"
        checks = ("", "") if error is None else (",norm_error,atol,rtol", f",{error},1e-06,1e-06")
        block = f"[{position}]:{_COLUMNS}{checks[0]}\n    {row}{checks[1]}\n    --Solution index: {number}\n"
        blocks.append((microseconds, block + (f"    --Solution name:  {name}\n" if name else "")))
    banner = f"hipBLASLt version: {version}\n" if version else ""
    winner = f"Winner: \n{min(blocks)[1]}" if len(blocks) > 1 else ""
    count = f"Is supported {len(blocks)} / Total solutions: {len(blocks)}\n"
    return banner + count + "".join(block for _, block in blocks) + winner


def tuning_file(results, architecture, bias=False, cu_count=96):
    header = f"    {_COLUMNS},solution_index,gcnArchName,CUs\n"
    rows = [f"    {_row(size, us, bias)},{index},{architecture},{cu_count}\n" for size, index, us in results]
    return "Git Version: abcdef\n" + "".join(header + row for row in rows)


def tunableop(results, architecture, backend="Hipblaslt", **versions):
    versions = {"PT_VERSION": "2.9.1", "GCN_ARCH_NAME": f"{architecture}:xnack-", **versions}
    lines = [f"Validator,{key},{value}" for key, value in versions.items()]
    for (m, n, batch, k), number, microseconds in results:
        operator = "GemmStridedBatched" if batch > 1 else "Gemm"
        signature = f"tn_{m}_{n}_{k}{f'_B_{batch}' if batch > 1 else ''}_ld_{k}_{k}_{m}"
        solution = "Default" if number is None else f"Gemm_{backend}_{number}"
        lines.append(f"{operator}TunableOp_Half_TN,{signature},{solution},{microseconds / 1e3}")
    return "\n".join([*lines, ""])


def aiter(results, architecture, cu_count=96):
    lines = ["gfx,cu_num,M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle,libtype,solidx,splitK,us,kernelName"]
    for (m, n, _, k), index, microseconds in results:
        types = "False,torch.float16,torch.float16,False,False"
        lines.append(f"{architecture},{cu_count},{n},{m},{k},{types},hipblaslt,{index},0,{microseconds},")
    return "\n".join([*lines, ""])


def gemm_tune(results, architecture=None):
    lines = [
        "transA,transB,M,N,batch_count,K,alpha,beta,lda,ldb,ldc,input_type,output_type,compute_type,solution_index"
    ]
    lines += [
        f"T,N,{m},{n},{batch},{k},1,1,{k},{k},{m},f16_r,f16_r,f32_r,{number}" for (m, n, batch, k), number, _ in results
    ]
    return "\n".join([*lines, ""])
