"""The commands of the nightly workflow."""

import argparse


def _run(command: argparse.ArgumentParser) -> None:
    """Run the nightly workflow. It takes Snakemake's options, such as --cores N, --configfile FILE and --dry-run, and
    --profile slurm for the bundled Slurm profile. Without --configfile it reads tunemerge.yaml, or runs the example.
    It shows progress and the verdict; --full-log shows all of Snakemake's messages instead."""


def _init(command: argparse.ArgumentParser) -> None:
    """Write a commented config to start from."""
    command.add_argument("file", metavar="FILE", nargs="?", help="default: tunemerge.yaml, which `run` reads")


def _verify(command: argparse.ArgumentParser) -> None:
    """Check a release against its manifest."""
    command.add_argument(
        "release", metavar="RELEASE", nargs="?", default="results/current", help="default: results/current"
    )


COMMANDS = {"run": _run, "init": _init, "verify": _verify}
