# Reads the logic, the library and the reports. Writes the release with its manifest, and moves `current`.
#
# The release is no declared output, since Snakemake removes those before a job starts and after it fails.


rule publish:
    """Publishes the night, or fails because a gate did."""
    input:
        logic=rules.logic.output.logic,
        logic_listing=rules.logic.output.listing,
        library=rules.library.output.library,
        library_listing=rules.library.output.listing,
        report=rules.reports.output.html,
        reports_listing=rules.reports.output.listing,
        verdict=rules.reports.output.verdict,
    output:
        published=tonight.published,
    log:
        f"{WORK}/logs/publish.log",
    benchmark:
        f"{WORK}/benchmarks/publish.tsv"
    params:
        plan=PLAN,
    localrule: True
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(),
    script:
        "../scripts/publish.py"
