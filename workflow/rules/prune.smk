# Reads one share's merged files. Writes them without unused and duplicate solutions.


rule prune:
    """Drops the solutions that no row needs."""
    input:
        share=rules.merge.output.share,
        files=rules.merge.output.files,
    output:
        files=directory(f"{WORK}/pruned/{{share}}"),
        share=f"{WORK}/pruned/{{share}}.msgpack",
    log:
        f"{WORK}/logs/prune-{{share}}.log",
    benchmark:
        f"{WORK}/benchmarks/prune-{{share}}.tsv"
    params:
        plan=PLAN,
    group:
        "update"
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(SHARES.update),
    script:
        "../scripts/prune.py"
