from typing import TYPE_CHECKING

from tunemerge.night.compile import Linked
from tunemerge.night.impact import Assessed
from tunemerge.night.job import job
from tunemerge.night.plan import read, write
from tunemerge.night.report import report
from tunemerge.night.review import Reviewed
from tunemerge.night.state import Build

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with job(snakemake) as night:
    build = Build.read(snakemake.input.shares, snakemake.input.translated)
    reviews = [read(path, Reviewed) for path in snakemake.input.reviewed]
    assessments = [read(path, Assessed) for path in snakemake.input.assessed]
    links = [read(path, Linked) for path in snakemake.input.linked]
    write(snakemake.output.verdict, report(night, build, reviews, assessments, links))
