"""Calls as the runtimes log them."""


def rocblas_line(size, given="f16_r", transposes="NN", batch_option="--batch_count"):
    m, n, batch, k = size
    lda, ldb = m if transposes[0] == "N" else k, k if transposes[1] == "N" else n
    return (
        f"./rocblas-bench -f gemm_strided_batched_ex --transposeA {transposes[0]} --transposeB {transposes[1]} "
        f"-m {m} -n {n} -k {k} --alpha 1 --a_type {given} --lda {lda} --stride_a {m * k} --b_type {given} --ldb {ldb} "
        f"--stride_b {n * k} --beta 0 --c_type {given} --ldc {m} --stride_c {m * n} --d_type {given} --ldd {m} "
        f"--stride_d {m * n} {batch_option} {batch} --compute_type f32_r --algo 0 --solution_index 0 --flags 0\n"
    )


def hipblaslt_line(*sizes, given="f16_r", transposes="NN", epilogue="", ran=0):
    """With several sizes, the call is grouped."""
    members = ""
    for m, n, _, k in sizes:
        lda, ldb = m if transposes[0] == "N" else k, k if transposes[1] == "N" else n
        members += f"-m {m} -n {n} -k {k} --lda {lda} --ldb {ldb} --ldc {m} --ldd {m}  "
        members += "--stride_a 0 --stride_b 0 --stride_c 0 --stride_d 0  "
    return (
        f"hipblaslt-bench --api_method c {'--grouped_gemm ' * (len(sizes) > 1)}{members}--alpha 1.000000 "
        f"--beta 0.000000 --transA {transposes[0]} --transB {transposes[1]} --batch_count {sizes[0][2]} {epilogue} "
        f"--a_type {given} --b_type {given} --c_type {given} --d_type {given} --scale_type f32_r --bias_type f32_r   "
        f"--compute_type f32_r --algo_method index --solution_index {ran} --activation_type none\n"
    )
