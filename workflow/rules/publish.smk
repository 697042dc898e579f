# Reads the draft release and the verdict. Writes logic/ and the manifest, and moves `current`.


rule copy_logic:
    """Copies the base into the draft release, where `publish` lays the changed files over it."""
    output:
        copied=NIGHT + "/copied.bin",
    log:
        NIGHT + "/logs/copy_logic.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes(),
    script:
        "../scripts/copy_logic.py"


rule publish:
    """Publishes the draft, unless there was bad input or a gate failed."""
    localrule: True
    input:
        linked=each_share(rules.link.output.linked, "link"),
        copied=rules.copy_logic.output.copied,
        verdict=rules.report.output.verdict,
    output:
        outcome=NIGHT + "/outcome.bin",
    log:
        NIGHT + "/logs/publish.log",
    params:
        night=night_folder,
    resources:
        mem_mb=memory,
        runtime=minutes(),
    script:
        "../scripts/publish.py"
