# Reads one share's merged files. Writes them without unused and duplicate solutions.


rule prune:
    """Drops the solutions that no row needs."""
    input:
        share=rules.merge.output.share,
    output:
        share=NIGHT + "/pruned/{share}.bin",
    log:
        NIGHT + "/logs/prune-{share}.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes("update"),
    script:
        "../scripts/prune.py"
