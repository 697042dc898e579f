# Reads one share's base files and partials. Writes the merged files and their ledger.


rule merge:
    """Merges the partials of each file in a share."""
    input:
        shares=rules.gather.output.shares,
    output:
        share=NIGHT + "/merged/{share}.bin",
    log:
        NIGHT + "/logs/merge-{share}.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes("update"),
    script:
        "../scripts/merge.py"
