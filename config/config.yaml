# The example: made-up rocBLAS logic, and one night's results from four machines, with their benchmark data.
# It runs when no config is given. `tunemerge init` writes a config of your own, which inherits nothing from this one.
# The sizes that it calls "not compared" are those of the bf8 file, whose rows are derived from the timed fp8 ones.
base: config/example/logic
partials:
  - config/example/tuning/*/Results
workload: config/example/workload.csv
overrides:
  gfx942:
    merge: {min_gain: 0.01}
gates:
  max_loss: 0.05
  max_new_kernels: 20
