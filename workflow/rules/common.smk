# Names and sizes that all rules share.
#
# Every run works in a folder of its own, so Snakemake's timestamps never decide what is stale. The release is
# named by the content of its inputs, and each job reuses what the cache already holds for that content.

import sys

NIGHT = tonight.work.replace("{", "{{").replace("}", "}}") + "/{night}"


wildcard_constraints:
    night=r"[0-9a-f-]+",
    share=r"\d+",


def what_is_left(wildcards):
    executes = workflow.executor_plugin is not None and not workflow.dryrun
    has_hooks = not (executes and workflow.execution_settings.no_hooks)
    left = tonight.targets(executes=executes, has_hooks=has_hooks)
    # `snakemake --report` shows the last release, whatever has changed since.
    is_reporting = any(argument.partition("=")[0] == "--report" for argument in sys.argv)
    if not left or (is_reporting and not executes and tonight.report.exists()):
        return report(str(tonight.report), category="Release")
    return left


def night_folder(wildcards):
    return f"{tonight.work}/{wildcards.night}"


def each_share(pattern, stage):
    return lambda wildcards: expand(pattern, night=wildcards.night, share=tonight.shares(wildcards.night, stage))


def memory(wildcards):
    return tonight.night(wildcards.night).memory_mb()


def minutes(stage=None):
    return lambda wildcards: tonight.night(wildcards.night).minutes(stage)
