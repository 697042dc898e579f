from pathlib import Path
from typing import TYPE_CHECKING

from tunemerge.night.job import job
from tunemerge.night.rules.publish import Part, publish
from tunemerge.night.state import Verdict
from tunemerge.util.packing import read

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake, speaks_to_user=True) as night:
    parts = [
        Part("logic", snakemake.input.logic, snakemake.input.logic_listing),
        Part("library", snakemake.input.library, snakemake.input.library_listing),
        Part("", night.folder, snakemake.input.reports_listing),
    ]
    publish(night, read(snakemake.input.verdict, Verdict), parts)
    Path(snakemake.output.published).write_text(f"{night.digest}\n")
