# Reads the base, the merged tree and the ledger. Writes reports/ and changes.patch in the draft release.


rule review:
    """Compares, checks and patches each changed file, and finds the untuned sizes that change kernel."""
    input:
        shares=each_share(rules.convert.output.share, "update"),
        translated=each_share(rules.translate.output.translated, "translate"),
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


rule report:
    """Applies the gates, and writes the ledger, the summary and the HTML report."""
    input:
        shares=each_share(rules.convert.output.share, "update"),
        translated=each_share(rules.translate.output.translated, "translate"),
        linked=each_share(rules.link.output.linked, "link"),
        reviewed=each_share(rules.review.output.reviewed, "update"),
    output:
        verdict=NIGHT + "/verdict.bin",
    log:
        NIGHT + "/logs/report.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes(),
    script:
        "../scripts/report.py"
