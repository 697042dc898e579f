# Reads the base, the merged tree and the ledger. Writes reports/ and changes.patch in the draft release.


rule review:
    """Compares, checks and patches each changed file."""
    input:
        shares=each_share(rules.convert.output.share, "update"),
    output:
        reviewed=NIGHT + "/reviewed/{share}.bin",
    log:
        NIGHT + "/logs/review-{share}.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes("update"),
    script:
        "../scripts/review.py"


rule impact:
    """Finds the sizes that get another kernel, and the kernels that need new code objects."""
    input:
        shares=each_share(rules.convert.output.share, "update"),
        translated=each_share(rules.translate.output.translated, "translate"),
    output:
        assessed=NIGHT + "/assessed/{share}.bin",
    priority: 1  # the report waits for it, and not for the library
    log:
        NIGHT + "/logs/impact-{share}.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes("update"),
    script:
        "../scripts/impact.py"


rule report:
    """Applies the gates, and writes the ledger, the summary and the HTML report."""
    input:
        shares=each_share(rules.convert.output.share, "update"),
        translated=each_share(rules.translate.output.translated, "translate"),
        linked=each_share(rules.link.output.linked, "link") if tonight.config.compile.fit else [],
        assessed=each_share(rules.impact.output.assessed, "update"),
        reviewed=each_share(rules.review.output.reviewed, "update"),
    output:
        verdict=NIGHT + "/verdict.bin",
    priority: 1
    log:
        NIGHT + "/logs/report.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes(),
    script:
        "../scripts/report.py"
