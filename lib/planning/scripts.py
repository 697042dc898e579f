"""The shell scripts of a plan: one for each shard, and one that runs them all as a Slurm array."""

import shlex
import sys

SHARD_SCRIPT, ARRAY_SCRIPT = "run.sh", "array.sh"

_SHARD = r"""#!/usr/bin/env bash
# run.sh [--tensile] [DEVICE] [OPTION...]: tunes this shard's calls on one GPU. Written by `tunemerge plan`.
# `tunemerge search --help` tells the rest.
set -euo pipefail
tunemerge=({python} -m tunemerge)
[[ -x ${{tunemerge[0]}} ]] || tunemerge=(tunemerge)  # as on another machine
exec "${{tunemerge[@]}}" search "$(CDPATH='' cd -- "$(dirname -- "${{BASH_SOURCE[0]}}")" && pwd)" "$@"
"""

_ARRAY = r"""#!/usr/bin/env bash
#SBATCH --job-name=tunemerge-plan
#SBATCH --array=0-{last}
#SBATCH --gres=gpu:1
# sbatch array.sh [--tensile] [OPTION...]: runs each shard as a task of a Slurm array. Written by `tunemerge plan`.
set -euo pipefail
shard=${{SLURM_ARRAY_TASK_ID:?Submit this script with sbatch.}}

# Slurm runs a copy of this script. The plan is where the original lies.
for plan in "$(dirname -- "$0")" "$PWD" {folder}; do
    if [[ -f $plan/$shard/run.sh ]] && cmp -s -- "$0" "$plan/array.sh"; then
        exec bash -- "$plan/$shard/run.sh" "$@"
    fi
done
echo "error: Shard $shard is not found. Submit array.sh again, from the plan's folder." >&2
exit 1
"""


def shard_script() -> str:
    return _SHARD.format(python=shlex.quote(sys.executable))


def array_script(shard_count: int, folder: str) -> str:
    return _ARRAY.format(last=shard_count - 1, folder=shlex.quote(folder))
