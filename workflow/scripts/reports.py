from typing import TYPE_CHECKING

from tunemerge.files import file_digest
from tunemerge.night.impact import Assessed
from tunemerge.night.job import job
from tunemerge.night.listing import write_listing
from tunemerge.night.report import report
from tunemerge.night.review import Reviewed
from tunemerge.night.state import Build
from tunemerge.packing import read, write
from tunemerge.release import REVIEW_FILES
from tunemerge.review import Fitted

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    build = Build.read(snakemake.input.shares, snakemake.input.summaries)
    reviews = [read(path, Reviewed) for path in snakemake.input.reviews]
    impacts = [read(path, Assessed) for path in snakemake.input.impacts]
    fitted = read(snakemake.input.fitted[0], list[Fitted]) if snakemake.input.fitted else None
    write(snakemake.output.verdict, report(night, build, reviews, impacts, fitted))
    write_listing(snakemake.output.listing, {name: file_digest(night.folder / name) for name in REVIEW_FILES})
