"""Where the workflow's own files are."""

from pathlib import Path

DEFAULT_CONFIG = "tunemerge.yaml"


def workflow_root() -> Path:
    """The folder with the Snakefile: inside the package when it is installed, and above it in a clone."""
    package = Path(__file__).resolve().parents[1]
    return package / "bundle" if (package / "bundle" / "Snakefile").exists() else package.parent


def snakefile() -> str:
    """The path of the workflow, for Snakemake's `module`."""
    return str(workflow_root() / "Snakefile")
