# A Snakemake profile. Each rule asks for memory and time by the size of its inputs.
__use_yte__: true
__definitions__:
  - from tunemerge.slurm import status_command
executor: slurm
jobs: 50
latency-wait: 60
# Jobs take seconds, and the plugin's usual polling would take most of the night.
slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2
# The plugin's own check of MinJobAge goes by the polling above, and so would pass any cluster.
slurm-status-command: ?status_command()
# default-resources:
#   slurm_partition: cpu
#   slurm_account: tuning
