base: base
partials:
  - {path: night, cu_count: any, apu: any, chip_ids: [75a3], kind: Euclidean, efficiency_scale: 1, policy: winner}
output: results
architectures: [gfx942]
on_bad_input: skip
merge: {policy: winner, min_gain: 0.01, trim: true, keep_efficiency: true, unproven: take}
prune: touched
convert:
  create: []
  families:
    - {members: [HHS, BBS], architectures: [gfx950], instructions: [[16, 16, 32, 1]], mutual: true, dialect: tensilelite}
compile: {target: auto, layout: merged, compress: false, custom_kernels: null, fit: null}
overrides: {gfx942: {merge: {min_gain: 0.02}, prune: all, convert: {create: []}}}
workload: sizes.csv
gates: {max_loss: 0.05, max_flagged: 0, max_undecided: 1, max_unproven: 0}
hold:
  - {size: [256, 256, 1, 256], source: node07, file: "*.yaml", architecture: gfx942, reason: throttled}
keep_releases: 3
