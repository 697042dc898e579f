from typing import TYPE_CHECKING

from tunemerge.merging.ledger import Fitted
from tunemerge.night.job import job, write_listing
from tunemerge.night.rules.assess import Assessed
from tunemerge.night.rules.describe import Described
from tunemerge.night.state import Build
from tunemerge.release.manifest import REVIEW_FILES
from tunemerge.util.files import file_digest
from tunemerge.util.packing import read, write

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    from tunemerge.night.rules.reports import report  # pandas loads faster now that `job` has stopped the collector

    build = Build.read(snakemake.input.shares, snakemake.input.summaries)
    descriptions = [read(path, Described) for path in snakemake.input.descriptions]
    assessments = [read(path, Assessed) for path in snakemake.input.assessments]
    fitted = read(snakemake.input.fitted[0], list[Fitted]) if snakemake.input.fitted else None
    write(snakemake.output.verdict, report(night, build, descriptions, assessments, fitted))
    write_listing(snakemake.output.listing, {name: file_digest(night.folder / name) for name in REVIEW_FILES})
