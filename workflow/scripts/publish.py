from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.rules.publish import ReleasePart, publish
from tunemerge.night.state import GateResult
from tunemerge.util.packing import read

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake, speaks_to_user=True) as night:
    parts = [
        ReleasePart("logic", snakemake.input.logic, snakemake.input.logic_listing),
        ReleasePart("library", snakemake.input.library, snakemake.input.library_listing),
        ReleasePart("", night.folder, snakemake.input.reports_listing),
    ]
    publish(night, read(snakemake.input.verdict, GateResult), parts)
    Path(snakemake.output.published).write_text(f"{night.digest}\n")
