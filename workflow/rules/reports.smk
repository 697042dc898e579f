# Reads the base, the merged tree and the ledger. Writes the reports and the patch.


rule review:
    """Compares, checks and patches each changed file."""
    input:
        shares=each_share(rules.convert.output.share, SHARES.update),
        changed=changed_files(),
    output:
        patches=directory(f"{WORK}/reviewed/{{share}}"),
        review=f"{WORK}/reviewed/{{share}}.msgpack",
    log:
        f"{WORK}/logs/review-{{share}}.log",
    benchmark:
        f"{WORK}/benchmarks/review-{{share}}.tsv"
    params:
        plan=PLAN,
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(SHARES.update),
    script:
        "../scripts/review.py"


rule impact:
    """Finds the sizes that get another kernel, and the kernels that need new code objects."""
    input:
        shares=each_share(rules.convert.output.share, SHARES.update),
        changed=changed_files(),
        summaries=each_share(rules.translate.output.summaries, SHARES.translate),
        workload=declared(CONFIG.workload),
    output:
        impact=f"{WORK}/assessed/{{share}}.msgpack",
    log:
        f"{WORK}/logs/impact-{{share}}.log",
    benchmark:
        f"{WORK}/benchmarks/impact-{{share}}.tsv"
    params:
        plan=PLAN,
    priority: 1  # the reports wait for it, and not for the library
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(SHARES.update),
    script:
        "../scripts/impact.py"


rule reports:
    """Applies the gates, and writes the ledger, the summary and the HTML report."""
    input:
        logic=rules.logic.output.logic,
        shares=each_share(rules.convert.output.share, SHARES.update),
        summaries=each_share(rules.translate.output.summaries, SHARES.translate),
        reviews=each_share(rules.review.output.review, SHARES.update),
        patches=each_share(rules.review.output.patches, SHARES.update),
        impacts=each_share(rules.impact.output.impact, SHARES.update),
        fitted=each_share(rules.link.output.fitted, SHARES.link) if CONFIG.compile.fit else [],
    output:
        html=f"{WORK}/reports/report.html",
        summary=f"{WORK}/reports/summary.md",
        ledger=f"{WORK}/reports/sizes.csv",
        files=f"{WORK}/reports/files.csv",
        selection=f"{WORK}/reports/selection.csv",
        positions=f"{WORK}/reports/positions.csv",
        patch=f"{WORK}/changes.patch",
        listing=f"{WORK}/reports.json",
        verdict=f"{WORK}/verdict.msgpack",
    log:
        f"{WORK}/logs/reports.log",
    benchmark:
        f"{WORK}/benchmarks/reports.tsv"
    params:
        plan=PLAN,
    priority: 1
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(),
    script:
        "../scripts/reports.py"
