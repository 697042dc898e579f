"""Running one shard of a plan on one GPU. A result appears only once it is whole."""

import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from tunemerge.gemm.call import Call
from tunemerge.gemm.shape import shape_name
from tunemerge.gemm.size import Size
from tunemerge.gemm.workload import WorkloadCall
from tunemerge.installed.indices import Indices
from tunemerge.installed.install import Install
from tunemerge.installed.kernel_names import KernelFinder
from tunemerge.merging.evidence import TIE_IN_ONE_RUN
from tunemerge.planning.record import CONFIGS, RECORD, RESULTS, TIMINGS, Job, PlanRecord, results_in
from tunemerge.runtime.requests import NotOffered, Request
from tunemerge.runtime.time_model import cu_count_of
from tunemerge.search.bench import BenchProgram, Runner, ShapeOnGpu
from tunemerge.search.candidates import Candidates
from tunemerge.search.hipblaslt import HipblasltBench
from tunemerge.search.method import Search, Winner
from tunemerge.search.rocblas import RocblasBench
from tunemerge.search.spreading import Spreading
from tunemerge.search.timings import Knowledge, Step, Timing, append_timings, read_timings
from tunemerge.tuned import record
from tunemerge.tuned.record import OWN_SEARCH, Line, LineKind
from tunemerge.util.errors import InputError

_FAILURES = {Step.WRONG: "computes a wrong result", Step.CRASHED: "crashes or hangs the bench"}


class Shard:
    def __init__(self, folder: Path) -> None:
        plan = PlanRecord.load(folder.parent)
        if not (plan and folder.name.isdecimal() and int(folder.name) < len(plan.searches)):
            raise InputError(f"{folder}: is no shard of a plan. Give a folder such as plan/0.")
        if not plan.library:
            raise InputError(
                f"{folder.parent}: is an older plan, whose searches are its scripts. Run those, or plan again."
            )
        self.folder, self.plan = folder, plan
        self.searches, self.configs = plan.searches[int(folder.name)], plan.configs[int(folder.name)]

    def unfinished(self, names: Sequence[str], is_whole: Callable[[Path], bool]) -> list[str]:
        """A result may lie with another shard, since the plan may have been made anew. A damaged one is removed."""
        paths = {name: self.folder.parent / path for name, path in results_in(self.folder.parent).items()}
        damaged = {name: paths[name] for name in names if name in paths and not is_whole(paths[name])}
        for path in damaged.values():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return [name for name in names if name in damaged or name not in paths]

    def run_config(self, name: str, command: Sequence[str], variables: Mapping[str, str]) -> str | None:
        """Runs Tensile, whose options end the command. Returns why it has no result, if it has none."""
        work = self.folder / ".unfinished" / name
        shutil.rmtree(work, ignore_errors=True)
        (whole := work / "whole").mkdir(parents=True)
        program, *options = command
        with open(work / "output", "w") as output:
            words = [program, f"{CONFIGS}/{self.plan.config_files[name]}", str(work / "build"), *options]
            done = subprocess.run(
                words, cwd=self.folder, env=variables, stdout=output, stderr=output, stdin=subprocess.DEVNULL
            )
        if done.returncode or not has_logic(work / "build"):
            return f"Tensile wrote no logic. See {work / 'output'}"
        for path in work.glob("build/[23]_*"):
            path.rename(whole / path.name)
        (self.folder / RESULTS).mkdir(exist_ok=True)
        whole.rename(self.folder / RESULTS / name)
        shutil.rmtree(work)
        return None


def has_logic(run: Path) -> bool:
    return any(path.is_file() and path.stat().st_size for path in run.glob("3_LibraryLogic/**/*"))


class Searches:
    """The searches of a shard. `library` is the one that is searched, and `install` what it was made from."""

    def __init__(self, shard: Shard, library: Install, install: Install, runner: Runner) -> None:
        self._shard, self._install, self._runner = shard, install, runner
        self._indices, self._names = Indices(library), KernelFinder(Indices(install))
        self._known: dict[str, Knowledge] = {}
        self._programs: dict[str, BenchProgram] = {}
        self.notes: list[str] = []

    @cached_property
    def _earlier_timings(self) -> list[Timing]:
        return list(read_timings(sorted(self._shard.folder.parent.glob(f"*/{TIMINGS}"))))

    def run(self, name: str) -> list[Line]:
        """The lines of a task's result."""
        job = self._shard.plan.jobs[name]
        try:
            anchor = job.anchor()
            program, known = self._for_problem(anchor, job)
        except (ValueError, TypeError, NotOffered):
            plan = self._shard.folder.parent / RECORD
            raise InputError(f"{plan}: has a call for {name} that the library does not serve. Plan again.") from None
        gpu = ShapeOnGpu(program, partial(_at_size, anchor, program.candidates.call))
        search = Search(gpu, known, TIE_IN_ONE_RUN, job.is_exhaustive)
        winners = [search.tune(anchor.size)]
        if job.range and job.free_side is not None:
            winners += Spreading(search, anchor.size, job.free_side, *job.range, job.logged).winners(job.share)
        if winners[0] is None:
            self.notes.append(f"{name}: its present kernel could not be timed, so it keeps that.")
        return [self._line(each, anchor, program.candidates, name) for each in winners if each]

    def _for_problem(self, logged: WorkloadCall, job: Job) -> tuple[BenchProgram, Knowledge]:
        plan, problem = self._shard.plan, logged.problem
        if problem not in self._known:
            gpu = Request(
                plan.architecture or "",
                cu_count=plan.cu_count,
                is_apu=plan.is_apu,
                chip_id=plan.chip_id,
                workspace=plan.workspace,
                allows_atomics=job.allows_atomics,
                is_in_place=False,  # or `plan` would have left out a call that gemv takes
            )
            candidates = Candidates(self._indices, gpu, logged)
            program = RocblasBench if candidates.offer.dialect == "tensile" else HipblasltBench
            self._programs[problem] = program(self._runner, candidates, self._indices.install)
            keep = partial(append_timings, self._shard.folder / TIMINGS)
            self._known[problem] = Knowledge(problem, candidates.kernels, cu_count_of(candidates.call), keep)
            self._known[problem].recall(self._earlier_timings)
        return self._programs[problem], self._known[problem]

    def _line(self, winner: Winner, anchor: WorkloadCall, candidates: Candidates, source: str) -> Line:
        plan, (microseconds, before) = self._shard.plan, winner.comparison
        # A range's times are geometric means, and so is the size that they are for.
        flops = anchor._replace(size=winner.low).flops ** 0.5 * anchor._replace(size=winner.high).flops ** 0.5
        line = Line(
            entry=LineKind.SEARCH,
            architecture=candidates.call.architecture,
            cu_count=plan.cu_count,
            transposes=candidates.offer.transposes,
            types=candidates.offer.types,
            call=record.switches_of(anchor),
            sides=record.sides_of(winner.low),
            workspace=plan.workspace,
            kernel=self._names.name_of(candidates.solutions[winner.kernel]),
            efficiency=float(f"{flops / microseconds / 1e3:.5g}"),
            efficiency_before=float(f"{flops / before / 1e3:.5g}"),
            source=source,
            tool=OWN_SEARCH,
            build=plan.build,
        )
        side = next((at for at, value in enumerate(winner.low) if value != winner.high[at]), None)
        return line if side is None else record.over_range(line, side, winner.low[side], winner.high[side])

    def notes_on_kernels(self) -> Iterator[str]:
        for problem, known in self._known.items():
            solutions = self._programs[problem].candidates.solutions
            for kernel, timing in known.failed.items():
                index, size = solutions[kernel].solution_index, shape_name(timing.size, None)
                ban = f" If the library has it in use, take it out with `apply --ban {index}`." * (
                    timing.step == Step.WRONG
                )
                yield f"Solution {index} {_FAILURES[timing.step]} on {size} {problem}, and was left out.{ban}"
            if count := sum(step == Step.UNVERIFIABLE for step in known.checked.values()):
                yield f"The bench could not check the results of {count:,} of the winners for {problem}."


def _at_size(anchor: WorkloadCall, call: Call, size: Size) -> WorkloadCall:
    """A shape's call at another size. A matrix keeps its leading dimension and its stride where they still fit it."""
    before, after = (call.shapes(m, n, k) for m, n, _, k in (anchor.size, size))
    operands = anchor.operands
    leading = tuple(
        own if old[0] == new[0] else None for own, old, new in zip(operands.leading, before, after, strict=True)
    )
    strides = tuple(
        own if old == new or own == 0 else None for own, old, new in zip(operands.strides, before, after, strict=True)
    )
    return anchor._replace(size=size, operands=operands._replace(leading=leading, strides=strides))
