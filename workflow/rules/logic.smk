# Reads the base and the changed files. Writes the whole merged tree, once it is known to compile.


rule translate:
    """Turns each logic file that the cache has not seen into records for the target."""
    input:
        shares=each_share(rules.convert.output.share, SHARES.update),
        changed=changed_files(),
        custom_kernels=declared(tonight.night.custom_kernels.folder),
    output:
        summaries=f"{WORK}/translated/{{share}}.msgpack",
    log:
        f"{WORK}/logs/translate-{{share}}.log",
    benchmark:
        f"{WORK}/benchmarks/translate-{{share}}.tsv"
    params:
        plan=PLAN,
    group:
        group_if_whole("update", SHARES.update, SHARES.translate)
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(SHARES.translate),
    script:
        "../scripts/translate.py"


rule copy_base:
    """Copies each file of the base that the current release lacks. A release shares no file with its inputs."""
    input:
        base=declared(CONFIG.base),
    output:
        files=directory(f"{WORK}/base"),
        listing=f"{WORK}/base.json",
    log:
        f"{WORK}/logs/copy_base.log",
    benchmark:
        f"{WORK}/benchmarks/copy_base.tsv"
    params:
        plan=PLAN,
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(),
    script:
        "../scripts/copy_base.py"


rule logic:
    """Lays the changed files over the base. It fails on bad input, and lists every fault."""
    input:
        shares=each_share(rules.convert.output.share, SHARES.update),
        changed=changed_files(),
        summaries=each_share(rules.translate.output.summaries, SHARES.translate),
        base_copy=rules.copy_base.output.files,
        base_listing=rules.copy_base.output.listing,
    output:
        logic=directory(f"{WORK}/logic"),
        listing=f"{WORK}/logic.json",
    log:
        f"{WORK}/logs/logic.log",
    benchmark:
        f"{WORK}/benchmarks/logic.tsv"
    params:
        plan=PLAN,
    localrule: True
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(),
    script:
        "../scripts/logic.py"
