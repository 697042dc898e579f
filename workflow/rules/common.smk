# Names that all rules share.
#
# The work folder is named by the digest of the inputs, the settings and the code. So any change of content starts
# a new night, which takes what it can from the cache, and an unchanged night goes on where it stopped.

WORK = str(tonight.folder)
PLAN = str(tonight.plan)
EDITED = str(tonight.night.edited_folder)
CONFIG = tonight.night.config
SHARES = tonight.night.shares


envvars:
    tonight.variable,


wildcard_constraints:
    share=r"\d+",


def declared(*paths):
    """The user's own inputs. Their digest is in WORK, so their timestamps must not count."""
    # Through a function, since Snakemake would take braces in a plain path for wildcards.
    return lambda wildcards: [ancient(path) for path in paths if path]


def each_share(pattern, count):
    return [str(pattern).replace("{share}", str(share)) for share in range(count)]


def changed_files():
    folders = (rules.merge.output.files, rules.prune.output.files, rules.convert.output.files)
    return [EDITED, *(path for folder in folders for path in each_share(folder, SHARES.update))]


def group_if_whole(name, *counts):
    """A group, which is one job on a cluster. A stage that is cut into shares would draw all of them into it.

    Each group is a chain. For rules that could run side by side, Snakemake would ask for the sum of their cores.
    """
    return name if max(counts) == 1 else None


def memory_mb(wildcards):
    return tonight.memory_mb()


def merge_threads(wildcards):
    """No other job runs beside a night's only merge, so it may use a few cores. On a cluster it would wait for them."""
    return 4 if SHARES.update == 1 and workflow.is_main_process and workflow.local_exec else 1
