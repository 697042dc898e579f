# Reads the base, the merged tree and the ledger. Writes the reports and the patch.


rule describe:
    """Compares, checks and patches each changed file."""
    input:
        shares=each_share(rules.convert.output.share, SHARES.update),
        changed=changed_files(),
    output:
        patches=directory(f"{WORK}/described/{{share}}"),
        description=f"{WORK}/described/{{share}}.msgpack",
    log:
        f"{WORK}/logs/describe-{{share}}.log",
    benchmark:
        f"{WORK}/benchmarks/describe-{{share}}.tsv"
    params:
        plan=PLAN,
    group:
        group_if_whole("review", SHARES.update)
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(SHARES.update),
    script:
        "../scripts/describe.py"


rule assess:
    """Finds the sizes that get another kernel, and the kernels that need new code objects."""
    input:
        shares=each_share(rules.convert.output.share, SHARES.update),
        changed=changed_files(),
        summaries=each_share(rules.translate.output.summaries, SHARES.translate),
        workload=declared(CONFIG.workload),
    output:
        assessment=f"{WORK}/assessed/{{share}}.msgpack",
    log:
        f"{WORK}/logs/assess-{{share}}.log",
    benchmark:
        f"{WORK}/benchmarks/assess-{{share}}.tsv"
    params:
        plan=PLAN,
    priority: 1  # the reports wait for it, and not for the library
    group:
        group_if_whole("update", SHARES.update, SHARES.translate)
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(SHARES.update),
    script:
        "../scripts/assess.py"


rule reports:
    """Applies the gates, and writes the ledger, the summary and the HTML report."""
    input:
        logic=rules.logic.output.logic,
        shares=each_share(rules.convert.output.share, SHARES.update),
        summaries=each_share(rules.translate.output.summaries, SHARES.translate),
        descriptions=each_share(rules.describe.output.description, SHARES.update),
        patches=each_share(rules.describe.output.patches, SHARES.update),
        assessments=each_share(rules.assess.output.assessment, SHARES.update),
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
    group:
        group_if_whole("review", SHARES.update)
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(),
    script:
        "../scripts/reports.py"
