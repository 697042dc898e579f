# Reads the merged tree. Writes library/ in the draft release.


rule translate:
    """Turns each logic file that the cache has not seen into records for the target."""
    input:
        shares=each_share(rules.convert.output.share, "update"),
    output:
        translated=NIGHT + "/translated/{share}.bin",
    log:
        NIGHT + "/logs/translate-{share}.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes("translate"),
    script:
        "../scripts/translate.py"


rule link:
    """Names and numbers the solutions, writes the .dat files and reads them back; or fits an installed library."""
    input:
        shares=each_share(rules.convert.output.share, "update"),
        translated=each_share(rules.translate.output.translated, "translate"),
    output:
        linked=NIGHT + "/linked/{share}.bin",
    log:
        NIGHT + "/logs/link-{share}.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes("link"),
    script:
        "../scripts/link.py"
