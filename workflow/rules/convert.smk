# Reads one share's pruned files. Writes the family members that follow them or are asked for.


rule convert:
    """Derives fp8, int8 and bf16 family members from their references."""
    input:
        share=rules.prune.output.share,
    output:
        share=NIGHT + "/converted/{share}.bin",
    log:
        NIGHT + "/logs/convert-{share}.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes("update"),
    script:
        "../scripts/convert.py"
