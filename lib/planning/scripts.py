"""The shell scripts of a plan: one for each shard, and one that runs them all as a Slurm array."""

import shlex
from collections.abc import Iterable, Sequence

from tunemerge.gemm.datatypes import Dialect
from tunemerge.gemm.hardware import without_revision
from tunemerge.planning.tasks import Task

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

# Where rocminfo lists GPUs, one must be the plan's. It counts the CUs as HIP does only on gfx9.
require_gpu() {
    { rocminfo 2> /dev/null || true; } | awk -v wanted="$architecture" -v cus="$cu_count" '
        $1 == "Name:" && $2 ~ /^gfx/ { name = $2; listed = 1 }
        /Compute Unit:/ { if (name == wanted && (cus == "" || name !~ /^gfx9/ || $3 == cus)) found = 1; name = "" }
        END { exit listed && !found }' || wrong_gpu
}

wrong_gpu() {
    die "The plan is for $architecture${cu_count:+ with $cu_count CUs}. Run the shard on such a GPU, or plan again."
}

# An index means something only in the library that gave it. The files are read again only if they look changed.
require_library() {
    local stamps
    stamps=$(cut -c 67- ../library.sha256 | (cd -- "$library" && xargs stat -L -c '%s %Y %Z %i' 2>&1) || true)
    [[ $stamps == "${checked:-none}" ]] ||
        (cd -- "$library" && sha256sum --check --status 2> /dev/null) < ../library.sha256 ||
        die "$library is not the build that this plan is for. Set TUNEMERGE_LIBRARY to that, or make a new plan."
    checked=$stamps
}

# start NAME CHECK: fails if a shard has that result whole, and otherwise makes the folder $work for it.
start() {
    local result
    for result in ../*/results/"$1"; do
        [[ -e $result ]] && "$2" "$result" && return 1
    done
    work=$(mktemp -d .unfinished/run.XXXXXX) || die 'Cannot make a folder. Check the free space.'
    echo "running $1"
}

# In the background, so that a signal is acted on at once.
run() {
    "$@" >> "$work/output" 2> "$work/errors" < /dev/null 9>&- &
    wait $!
}

# keep PATH NAME: any earlier result of that name is damaged, and gives way.
keep() {
    rm -rf ../*/results/"$2"
    mv -T "$1" "results/$2" || die "Cannot move $1 into results/."
    rm -rf "$work"
}

# fail NAME
fail() {
    failures=$((failures + 1))
    printf 'error: %s has no result. See %s.\n' "$1" "$PWD/$work" >&2
    tail -q -n 2 "$work/output" "$work/errors" | cut -c -200 >&2
}

has_logic() {
    [[ -n $(find "$1/3_LibraryLogic" -type f -size +0 2> /dev/null) ]]
}

# tensile CONFIG NAME
tensile() {
    start "$2" has_logic || return 0
    if run "$program" "configs/$1" "$work/build" "${options[@]}" && has_logic "$work/build" &&
        mkdir "$work/whole" && mv "$work"/build/[23]_* "$work/whole"; then
        keep "$work/whole" "$2"
    else
        fail "$2"
    fi
}

# search NAME ARGUMENT...
search() {
    start "$1" is_whole || return 0
    local status=0
    bench "${@:2}" || status=$?
    if grep -q '^Device ID' "$work/output" && ! grep -q "^Device ID.*\b$architecture\b" "$work/output"; then
        wrong_gpu
    fi
    require_library
    if ((status == 0)) && is_whole "$work/output"; then
        keep "$work/output" "$1"
    else
        fail "$1"
    fi
}

ends_in_a_line_end() {
    [[ -s $1 && -z $(tail -c 1 -- "$1" | tr '\0' x) ]]
}
"""

_SEARCHES: dict[Dialect, str] = {
    "tensilelite": r"""
bench() {
    run "$program" "$@" "${options[@]}"
}

# Something was timed, and among several kernels the winner is named.
is_whole() {
    ends_in_a_line_end "$1" && awk -F , '
        column { if ($column ~ /^[0-9]/ && $column + 0 > 0) timed = 1; column = 0 }
        /^\[[0-9]+\]:/ { for (at = 1; at <= NF; at++) if ($at == "us") column = at }
        /Is supported/ { split($0, words, " "); several = words[3] > 1 }
        /Winner:/ { several = 0; named = 0 }
        /Solution index: *[0-9]/ { named = 1 }
        END { exit several || !named || !timed }' "$1"
}

prepare_search() {
    program=${TUNEMERGE_BENCH:-hipblaslt-bench}
    export HIPBLASLT_TENSILE_LIBPATH=$library
}
""",
    "tensile": r"""
bench() {
    printf '%s\n' "$1" > "$work/call.yaml"
    run "$program" --yaml "$work/call.yaml"
}

# rocblas-gemm-tune also exits with 0 where it has found nothing.
is_whole() {
    ends_in_a_line_end "$1" && grep -Eq '^[NTC],[NTC],.*[rc],-?[0-9]+$' "$1"
}

prepare_search() {
    ((${#options[@]} == 0)) || die 'rocblas-gemm-tune takes no options.'
    program=${TUNEMERGE_BENCH:-rocblas-gemm-tune}
    export ROCBLAS_TENSILE_LIBPATH=$library ROCBLAS_USE_HIPBLASLT=0
}
""",
}

_END = r"""
require_gpu
if [[ $mode == search ]]; then
    library=${TUNEMERGE_LIBRARY:-$library}
    [[ -d $library ]] || die "$library is no folder. Set TUNEMERGE_LIBRARY to where that library is here."
    require_library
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
    """The script of one shard. `configs` has the name of each config's result, by the name of its file."""
    searches = [["search", task.result_name, *task.arguments] for task in tasks]
    runs = [["tensile", *names] for names in configs.items()] or [["echo", "This shard has no Tensile config."]]
    call = tasks[0].call
    facts = {"library": library, "architecture": without_revision(call.architecture), "cu_count": call.cu_count or ""}
    own = "".join(f"{name}={shlex.quote(str(value))}\n" for name, value in facts.items())
    functions = _function("searches", searches) + _function("configs", runs)
    return f"{_START}{_SEARCHES[call.dialect]}\n{own}{functions}{_END}"


def array_script(shard_count: int, folder: str) -> str:
    return _ARRAY.format(last=shard_count - 1, folder=shlex.quote(folder))


def _function(name: str, commands: Iterable[Sequence[str]]) -> str:
    body = "".join(f"    {shlex.join(words)}\n" for words in commands)
    return f"\n{name}() {{\n{body}}}\n"
