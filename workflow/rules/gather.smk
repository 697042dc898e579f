# Reads the header of every base file and partial. Writes the shares of the tree, with each partial at its file,
# and the files that edits change.


rule gather:
    """Brings the edits over, pairs each partial with its base file, and shares out the work."""
    input:
        base=declared(CONFIG.base),
        partials=declared(*tonight.night.source_folders),
        edits=declared(*[root for edit in tonight.night.edits for root in edit.roots]),
    output:
        edited=directory(EDITED),
        shares=each_share(f"{WORK}/gathered/{{share}}.msgpack", SHARES.update),
        memory=tonight.merge_memory,
    log:
        f"{WORK}/logs/gather.log",
    benchmark:
        f"{WORK}/benchmarks/gather.tsv"
    params:
        plan=PLAN,
    resources:
        mem_mb=memory_mb,
        runtime=tonight.minutes(),
    script:
        "../scripts/gather.py"
