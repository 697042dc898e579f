# Snakemake reads this profile by itself, since it lies beside the Snakefile.

# The workflow has a lock of its own, which ends with its process. Snakemake's would outlive a killed run.
nolock: true
rerun-incomplete: true
# This spares a solver's start for each job.
scheduler: greedy
