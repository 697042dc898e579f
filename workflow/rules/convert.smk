# Reads the pruned files. Writes one share's family members that follow them or are asked for.


rule convert:
    """Derives fp8, int8 and bf16 family members from their references."""
    input:
        shares=each_share(rules.prune.output.share, SHARES.update),
        files=[rules.merge.output.files, rules.prune.output.files],
    output:
        files=directory(f"{WORK}/derived/{{share}}"),
        share=f"{WORK}/derived/{{share}}.msgpack",
    log:
        f"{WORK}/logs/convert-{{share}}.log",
    benchmark:
        f"{WORK}/benchmarks/convert-{{share}}.tsv"
    params:
        plan=PLAN,
    group:
        group_if_whole("update", SHARES.update)
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(SHARES.update),
    script:
        "../scripts/convert.py"
