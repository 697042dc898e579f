# The example: made-up rocBLAS logic, and one night's results from four machines. It runs when no config is given.
# `tunemerge init` writes a config of your own, which inherits nothing from this one.
base: config/example/logic
partials:
  - config/example/tuning/*/Results
workload: config/example/workload.csv
convert:
  create: [F8B8SS]
overrides:
  gfx942:
    merge: {min_gain: 0.01}
gates:
  max_loss: 0.05
