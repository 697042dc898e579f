"""Snakemake's own command, as `tunemerge run` starts it: with a logger plugin that keeps the terminal short."""

import gc
import logging
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stderr
from io import StringIO

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from tunemerge.night.terminal import Job, Terminal
from tunemerge.util.errors import describe_os_error

FULL_LOG = "--full-log"
_PLUGIN = "tunemerge"
_BAD_USAGE, _INTERRUPTED = 2, 130

# The options that ask for Snakemake's own messages, or for something other than a night, as argparse names them.
SHOW_SNAKEMAKE = """
    verbose debug debug_dag printshellcmds show_failed_logs logger dryrun touch lint list_rules list_target_rules
    print_compilation dag rulegraph filegraph d3dag summary detailed_summary list_changes list_input_changes
    list_params_changes list_untracked report reporter containerize generate_unit_tests archive unlock
    cleanup_metadata cleanup_shadow delete_all_output delete_temp_output conda_cleanup_envs conda_create_envs_only
    list_conda_envs container_cleanup_images
""".split()


class LogHandler(LogHandlerBase):
    """The plugin. As it says that it writes to the stream, Snakemake leaves out its own handler."""

    terminal: Terminal
    writes_to_stream = has_filter = True
    writes_to_file = has_formatter = needs_rulegraph = False

    def emit(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        event = fields.get("event")
        if event == LogEvent.SHELLCMD:
            return
        text = self.format(record)
        self.terminal.log(text)
        if event == LogEvent.RUN_INFO and "stats" in fields:
            self.terminal.planned(fields["stats"]["total"])
        elif event == LogEvent.JOB_INFO:
            job = Job(fields["rule_name"], next(iter(fields["log"]), None), fields["local"])
            self.terminal.started(fields["jobid"], job)
        elif event == LogEvent.PROGRESS:
            self.terminal.advanced(fields["done"])
        elif event == LogEvent.JOB_ERROR:
            self.terminal.failed([fields["jobid"]], fields["rule_msg"])
        elif event == LogEvent.GROUP_ERROR:
            self.terminal.failed([member["jobid"] for member in fields["job_error_info"]])
        elif "failed_on_cluster" in fields:
            self.terminal.failed(fields["failed_on_cluster"], account=record.getMessage().splitlines())
        elif "is_urgent" in fields:
            self.terminal.show(record.getMessage())
        elif record.levelno >= logging.ERROR:
            self.terminal.snakemake_failed(text)


def main(words: list[str]) -> int:
    gc.disable()  # a third of this import would go into searching its objects for cycles, now and at the exit
    from snakemake.cli import parse_args  # here, so that an interrupt during this slow import is caught

    gc.freeze()
    gc.enable()
    remarks = StringIO()
    try:
        with redirect_stderr(remarks):
            parser, args = parse_args([word for word in words if word != FULL_LOG])
    except SystemExit as ending:
        if ending.code == _BAD_USAGE:  # argparse ends with the fault, after 150 lines of usage
            fault = remarks.getvalue().rstrip().rpartition("\n")[2]
            print(f"{fault}\n`snakemake --help` lists the options.", file=sys.stderr)
        raise
    _lift_rate_limit(parser, args)
    if args.executor == "slurm":
        _use_our_slurm_executor()
    if FULL_LOG in words or any(getattr(args, option) for option in SHOW_SNAKEMAKE):
        sys.stderr.write(remarks.getvalue())
        return _run(parser, args)
    return _run_quietly(parser, args, remarks.getvalue())


def _lift_rate_limit(parser: ArgumentParser, args: Namespace) -> None:
    """Turns off the rate limiter, for which Snakemake has no option. It delays the exit by up to a second."""
    limit = args.max_jobs_per_timespan
    is_default_limit = f"{limit.max_jobs}/{limit.timespan:g}s" == parser.get_default("max_jobs_per_timespan")
    if args.executor in (None, "local") and is_default_limit:
        args.max_jobs_per_timespan = None


def _use_our_slurm_executor() -> None:
    from slurm_executor import SlurmExecutor
    from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

    ExecutorPluginRegistry().get_plugin("slurm").executor = SlurmExecutor


def _run(parser: ArgumentParser, args: Namespace) -> int:
    from snakemake.cli import args_to_api

    return 0 if args_to_api(args, parser) else 1


def _run_quietly(parser: ArgumentParser, args: Namespace, remarks: str) -> int:
    LogHandler.terminal = terminal = Terminal(args.directory or ".")
    terminal.log(remarks)
    LoggerPluginRegistry().register_plugin(_PLUGIN, sys.modules[__name__])
    args.logger = [_PLUGIN]
    has_succeeded = False
    try:
        has_succeeded = _run(parser, args) == 0
    except SystemExit as ending:
        if isinstance(ending.code, str):  # the Snakefile's refusal of bad input
            terminal.hold(ending.code.splitlines())
    except (Exception, KeyboardInterrupt) as error:
        terminal.snakemake_failed(_describe(error))
    return terminal.conclude(has_succeeded=has_succeeded)


def _describe(error: BaseException) -> str:
    from snakemake.exceptions import format_exception_to_string

    return describe_os_error(error) if isinstance(error, OSError) else str(format_exception_to_string(error))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except Exception as error:
        sys.exit(f"error: {_describe(error)}")
