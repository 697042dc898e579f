from snakemake.utils import min_version

min_version("9.27")

from tunemerge.night.run import WorkflowRun

tonight = WorkflowRun(
    config,
    workflow.configfiles,
    is_main=workflow.is_main_process,
    is_dry_run=workflow.output_settings.dryrun,
)


include: "workflow/rules/common.smk"
include: "workflow/rules/gather.smk"
include: "workflow/rules/merge.smk"
include: "workflow/rules/prune.smk"
include: "workflow/rules/convert.smk"
include: "workflow/rules/logic.smk"
include: "workflow/rules/library.smk"
include: "workflow/rules/reports.smk"
include: "workflow/rules/publish.smk"


rule all:
    """Publishes tonight's release, unless `current` already is that release."""
    default_target: True
    localrule: True
    input:
        tonight.final_files(),
        [report(ancient(path), category="Release") for path in tonight.current_report()],
