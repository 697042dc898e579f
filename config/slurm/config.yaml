# A Snakemake profile. Each rule asks for memory and time by the size of its inputs.
executor: slurm
jobs: 50
scheduler: greedy
latency-wait: 60
# Jobs take seconds, and the plugin's usual polling would take most of the night.
slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2
# squeue works on every cluster; sacct needs accounting.
slurm-status-command: squeue
# default-resources:
#   slurm_partition: cpu
#   slurm_account: tuning
