# Relative paths start at the folder in which you run tunemerge. Only `base` is required.

# The logic tree in version control. It is never written to.
base: Logic/asm_full

# Tonight's results: folders or globs, searched in depth.
partials: []
# partials:
#   - tuning/*/Results
#   - {path: tuning/mi308, cu_count: 80, kind: Equality}   # what its headers fail to say
#   - {path: tuning/trusted, policy: forced}
#   - {path: backport/logic, since: old/logic}             # only what the edit changed, removals included
#   - {path: offline/*.csv, library: /opt/rocm/lib/hipblaslt/library}   # results that name solutions by index

output: results
history: history          # a folder of measurements, totals and open rows, which each night adds to; or null
architectures: all        # or [gfx90a, gfx942]
on_bad_input: stop        # or skip: go on without bad partials, and say so first in the report

merge:
  policy: winner          # or forced: the best incoming row wins even if it is slower
  min_gain: 0.0           # 0.02: a replacement must be more than 2% faster
  reuse_within: 0.0       # 0.02: prefer a kernel that the file has, if the same run shows it within 2%
  unproven: take          # or keep: an unmeasured row of the base stays
  trim: true              # false: leading dimensions are part of a size, and are kept
  keep_efficiency: true   # false: added and replaced rows are written with 0.0

prune: touched            # or all, or none

convert:
  create: []              # family members to write where the tree has none, such as [B8SS, BBS], or all

compile:
  target: auto            # or one of those in `tunemerge compile --help`
  layout: lazy            # or per-arch, merged
  custom_kernels: null    # the folder of .s files; found by itself inside a hipBLASLt checkout
  fit: null               # an installed library built from `base`: make .dat files for its code objects

keep_releases: 7

# overrides:              # merge, prune and convert, by architecture
#   gfx942: {merge: {min_gain: 0.02}}

# workload: sizes.csv     # your own sizes (m,n,batch,k), or a rocblas-bench or hipblaslt-bench log

# gates:                  # a failed gate publishes nothing, and leaves the report in results/rejected
#   max_loss: 0.05        # the largest loss allowed on a size
#   max_flagged: 0        # how many workload sizes may get a kernel that looks much slower
#   max_undecided: 0      # how many rows the evidence may leave open
#   max_unproven: 0       # how many sizes may change their kernel with no figures to compare; 0 with max_loss
#   max_removed: 0        # how many rows an edit or a ban may remove; 0 with max_loss
#   max_new_kernels: 200  # how many kernels a night may add

# hold:                   # incoming rows to reject; the reason reaches the ledger
#   - {size: [4096, 4096, 1, 4096], file: "*_HHS_BH.yaml", reason: slower in the full model}
#   - {source: node07, reason: its clock was throttled}

# ban:                    # kernels to keep out of every output, those of the base included
#   - {kernel: k0123456789ab, reason: wrong results}
#   - {where: {GlobalSplitU: 16}, architecture: gfx90a, reason: not deterministic}   # or name: PATTERN
