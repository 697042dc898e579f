# Reads one share's base files and partials. Writes the merged files and their ledger.


rule merge:
    """Takes the banned kernels out of each file in a share, and merges its partials."""
    input:
        share=f"{WORK}/gathered/{{share}}.msgpack",
        edited=EDITED,
    output:
        files=directory(f"{WORK}/merged/{{share}}"),
        share=f"{WORK}/merged/{{share}}.msgpack",
    log:
        f"{WORK}/logs/merge-{{share}}.log",
    benchmark:
        f"{WORK}/benchmarks/merge-{{share}}.tsv"
    params:
        plan=PLAN,
    group:
        "update"
    threads: merge_threads
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(SHARES.update),
    script:
        "../scripts/merge.py"
