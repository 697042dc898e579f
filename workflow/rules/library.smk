# Reads the merged tree. Writes the .dat files.


rule link:
    """Names and numbers the solutions, writes the .dat files and reads them back; or fits an installed library."""
    input:
        shares=each_share(rules.convert.output.share, SHARES.update),
        changed=changed_files(),
        summaries=each_share(rules.translate.output.summaries, SHARES.translate),
        installed=declared(CONFIG.compile.fit),
    output:
        files=directory(f"{WORK}/linked/{{share}}"),
        listing=f"{WORK}/linked/{{share}}.json",
        fitted=f"{WORK}/linked/{{share}}.msgpack",
    log:
        f"{WORK}/logs/link-{{share}}.log",
    benchmark:
        f"{WORK}/benchmarks/link-{{share}}.tsv"
    params:
        plan=PLAN,
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(SHARES.link),
    script:
        "../scripts/link.py"


rule library:
    """Puts the .dat files of all shares into one folder."""
    input:
        logic=rules.logic.output.logic,
        files=each_share(rules.link.output.files, SHARES.link),
        listings=each_share(rules.link.output.listing, SHARES.link),
    output:
        library=directory(f"{WORK}/library"),
        listing=f"{WORK}/library.json",
    log:
        f"{WORK}/logs/library.log",
    benchmark:
        f"{WORK}/benchmarks/library.tsv"
    params:
        plan=PLAN,
    localrule: True
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(),
    script:
        "../scripts/library.py"
