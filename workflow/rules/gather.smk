# Reads the header of every base file and partial. Writes the shares of the tree, with each partial at its file.


rule gather:
    """Pairs each partial with its base file, and shares out the work."""
    output:
        shares=NIGHT + "/gathered.bin",
    log:
        NIGHT + "/logs/gather.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes(),
    script:
        "../scripts/gather.py"
