"""The shell scripts of a plan: one for each shard, and one that runs them all as a Slurm array."""

import shlex
from collections.abc import Iterable, Sequence

from tunemerge.gemm.datatypes import Dialect
from tunemerge.tuning.plan import Task

SHARD_SCRIPT, ARRAY_SCRIPT = "run.sh", "array.sh"
CONFIGS = "configs"

_START = r"""#!/usr/bin/env bash
# run.sh [--tensile] [DEVICE] [OPTION...]: tunes this shard's calls on one GPU. Written by `tunemerge plan`.
#
# It tries every installed kernel on each call. With --tensile it runs the Tensile configs instead.
# DEVICE counts the visible GPUs from 0. Any OPTION goes to hipblaslt-bench or Tensile.
# Only whole results are moved into results/. Run it again to go on after a failure or a kill.
set -euo pipefail

# The work is done in the shard's folder, so paths are made full first.
[[ ${TUNEMERGE_LIBRARY:-/} == /* ]] || TUNEMERGE_LIBRARY=$PWD/$TUNEMERGE_LIBRARY
[[ ${TUNEMERGE_BENCH:-} != [!/]*/* ]] || TUNEMERGE_BENCH=$PWD/$TUNEMERGE_BENCH
[[ ${TUNEMERGE_TENSILE:-} != [!/]*/* ]] || TUNEMERGE_TENSILE=$PWD/$TUNEMERGE_TENSILE
CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")"
PATH=$PATH:${ROCM_PATH:-/opt/rocm}/bin

die() {
    printf 'error: %s: %s\n' "$PWD" "$1" >&2
    exit 1
}

mode=search
if [[ ${1:-} == --tensile ]]; then
    mode=tensile
    shift
fi
if [[ ${1:-} =~ ^[0-9]+$ ]]; then
    device=$((10#$1))
    shift
    IFS=, read -r -a visible <<< "${HIP_VISIBLE_DEVICES:-${CUDA_VISIBLE_DEVICES:-}}" # HIP heeds both
    if ((${#visible[@]})); then
        ((device < ${#visible[@]})) || die "There is no device $device among the visible ones. Count them from 0."
        device=${visible[device]}
    fi
    export HIP_VISIBLE_DEVICES=$device
fi
[[ ${1:--} == -* && " $* " != *' --tensile '* ]] || die 'Usage: run.sh [--tensile] [DEVICE] [OPTION...]'
options=("$@")

# These would change the search, or write over the log of the workload.
unset HIPBLASLT_LOG_{MASK,LEVEL,FILE} HIPBLASLT_TUNING_{FILE,OVERRIDE_FILE}
unset ROCBLAS_LAYER ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH

mkdir -p results .unfinished
exec 9> .unfinished/lock
flock --nonblock --conflict-exit-code 75 9 || (($? != 75)) || die 'This shard is running already.'
rm -rf .unfinished/run.*
trap 'kill $(jobs -p) 2> /dev/null || true; wait; exit 143' HUP INT TERM
failures=0

# start NAME: fails if a shard has that result, and otherwise makes the folder $work for it.
start() {
    compgen -G "../*/results/$1" > /dev/null && return 1
    work=$(mktemp -d .unfinished/run.XXXXXX) || die 'Cannot make a folder. Check the free space.'
    echo "running $1"
}

# In the background, so that a signal is acted on at once.
run() {
    "$@" >> "$work/output" 2> "$work/errors" < /dev/null 9>&- &
    wait $!
}

# keep PATH NAME
keep() {
    mv -T "$1" "results/$2" || die "Cannot move $1 into results/."
    rm -rf "$work"
}

# fail NAME
fail() {
    failures=$((failures + 1))
    printf 'error: %s has no result. See %s.\n' "$1" "$PWD/$work" >&2
    tail -q -n 2 "$work/output" "$work/errors" | cut -c -200 >&2
}

# tensile CONFIG NAME
tensile() {
    start "$2" || return 0
    if run "$program" "configs/$1" "$work/build" "${options[@]}" &&
        compgen -G "$work/build/3_LibraryLogic/*" > /dev/null &&
        mkdir "$work/whole" && mv "$work"/build/[23]_* "$work/whole"; then
        keep "$work/whole" "$2"
    else
        fail "$2"
    fi
}
"""

_SEARCHES: dict[Dialect, str] = {
    "tensilelite": r"""
# search NAME OPTION...: among several kernels, the output is whole once it has named the winner.
search() {
    start "$1" || return 0
    if run "$program" "${@:2}" "${options[@]}" && awk '
        /Is supported/ { several = $3 > 1 }
        /Winner:/ { several = 0; named = 0 }
        /Solution index: *[0-9]/ { named = 1 }
        END { exit several || !named }' "$work/output"; then
        keep "$work/output" "$1"
    else
        fail "$1"
    fi
}

prepare_search() {
    program=${TUNEMERGE_BENCH:-hipblaslt-bench}
    export HIPBLASLT_TENSILE_LIBPATH=$library
}
""",
    "tensile": r"""
# search NAME RECORD: rocblas-gemm-tune also exits with 0 where it has found nothing.
search() {
    start "$1" || return 0
    printf '%s\n' "$2" > "$work/call.yaml"
    if run "$program" --yaml "$work/call.yaml" && grep -Eq '^[NTC],[NTC],.*[rc],-?[0-9]+$' "$work/output"; then
        keep "$work/output" "$1"
    else
        fail "$1"
    fi
}

prepare_search() {
    ((${#options[@]} == 0)) || die 'rocblas-gemm-tune takes no options.'
    program=${TUNEMERGE_BENCH:-rocblas-gemm-tune}
    export ROCBLAS_TENSILE_LIBPATH=$library ROCBLAS_USE_HIPBLASLT=0
}
""",
}

_END = r"""
if [[ $mode == search ]]; then
    # An index means something only in the library that gave it.
    library=${TUNEMERGE_LIBRARY:-$library}
    [[ -d $library ]] || die "$library is no folder. Set TUNEMERGE_LIBRARY to where that library is here."
    prepare_search
    command -v "$program" > /dev/null || die "$program is not found. Set TUNEMERGE_BENCH to its path."
    searches
else
    program=${TUNEMERGE_TENSILE:-Tensile}
    command -v "$program" > /dev/null || die "$program is not found. Set TUNEMERGE_TENSILE to its path."
    configs
fi
((failures == 0)) || die "$failures failed. Run this script again to retry only those."
echo "finished $PWD"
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


def shard_script(tasks: Sequence[Task], configs: dict[str, str], library: str) -> str:
    """`configs` has the name of each config's result, by the name of its file."""
    searches = [["search", task.result_name, *task.arguments] for task in tasks]
    runs = [["tensile", *names] for names in configs.items()] or [["echo", "This shard has no Tensile config."]]
    own = f"\nlibrary={shlex.quote(library)}\n{_function('searches', searches)}{_function('configs', runs)}"
    return _START + _SEARCHES[tasks[0].offer.dialect] + own + _END


def array_script(shard_count: int, folder: str) -> str:
    return _ARRAY.format(last=shard_count - 1, folder=shlex.quote(folder))


def _function(name: str, commands: Iterable[Sequence[str]]) -> str:
    body = "".join(f"    {shlex.join(words)}\n" for words in commands)
    return f"\n{name}() {{\n{body}}}\n"
