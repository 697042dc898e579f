"""After `apply`, the real runtimes launch the solution that each result names, and the old one for other sizes."""

import random

import index_results as written
import pytest
from real_rocm import HIPBLASLT, HIPBLASLT_7_2, LAUNCH, ROCBLAS, ROCBLAS_5, ROCBLAS_7_2, installed, launch, whole_logic

from helpers import ledger_of, night_here
from tunemerge.installed.indices import Indices
from tunemerge.installed.install import Install
from tunemerge.library import reader

pytestmark = pytest.mark.rocm
FP16_TN = "HPA_Contraction_l_Alik_Bljk_Cijk_Dijk"


def results_for(build, pattern, count):
    """Random sizes, each with a random fp16 solution of the parts that match. Returns them, and each kernel's name."""
    chance, names = random.Random(2), []
    for path in sorted(installed(build).glob(pattern)):
        part = reader.read_library(path)
        plain = [index for index in sorted(part.packed) if is_plain(part.solution(index))]
        names += [(index, part.kernel_names[index]) for index in chance.sample(plain, min(len(plain), 15))]
    sizes = sorted(
        {(256 * chance.randint(1, 6), 256 * chance.randint(1, 6), 1, 256 * chance.randint(4, 40)) for _ in range(count)}
    )
    return {size: chance.choice(names) for size in sizes}


def is_plain(record):
    problem = record["problemType"]
    special = ("groupedGemm", "useE", "useGradient", "outputAmaxD", "swizzleTensorA", "swizzleTensorB", "sparse")
    return problem["stridedBatched"] and not any(problem.get(key) for key in special)


def check(build, folder, named, options):
    ledger = ledger_of(folder)
    is_served = ledger["served"] == "yes"
    served = set(ledger.loc[is_served, ["m", "n", "batch", "k"]].itertuples(index=False, name=None))
    others = [(m, n, batch, k + 64) for m, n, batch, k in named] + [(m, n, 2, k) for m, n, _, k in named]
    sizes = [*sorted(served), *others]
    before, after = (
        launch(build, each, sizes, "--transposes", "TN", *options.split()) for each in (installed(build), folder)
    )
    for size, old, new in zip(sizes, before, after, strict=True):
        if size in served:
            assert (new["status"], new["kernel"]) == ("0", named[size][1]), size
            assert new["index"] in ("", str(named[size][0]))
        else:
            assert new == old, size
    print(build, options, len(served), "of", len(named), "served;", len(others), "others")
    assert len(served) > 0.7 * len(named)


@pytest.mark.parametrize(
    ("write", "architecture"),
    [
        (written.bench_output, "gfx1100"),
        (written.tuning_file, "gfx908"),
        (written.tunableop, "gfx90a"),
        (written.aiter, "gfx1201"),
    ],
)
@pytest.mark.parametrize("build", [HIPBLASLT, HIPBLASLT_7_2])
def test_hipblaslt_launches_the_named_solution(cli, tmp_path, build, write, architecture):
    named = results_for(build, f"TensileLibrary_HH_HH_*{FP16_TN}_{architecture}.dat", 300)
    (tmp_path / "results.csv").write_text(
        write([(size, index, 9.0) for size, (index, _) in named.items()], architecture)
    )
    cli("apply", installed(build), tmp_path / "results.csv", tmp_path / "tuned")
    check(build, tmp_path / "tuned", named, f"--architecture {architecture} --cu-count 96")
    if architecture == "gfx90a":  # the results state no CU count, and the library has parts for this one
        check(build, tmp_path / "tuned", named, f"--architecture {architecture} --cu-count 104")


@pytest.mark.parametrize(
    ("write", "architecture"),
    [(written.gemm_tune, "gfx908"), (lambda *given: written.tunableop(*given, "Rocblas"), "gfx90a")],
)
def test_rocblas_launches_the_named_solution(cli, tmp_path, write, architecture):
    named = results_for(ROCBLAS, f"TensileLibrary_Type_HH_{FP16_TN}_{architecture}.dat", 300)
    named |= results_for(ROCBLAS, f"TensileLibrary_Type_HH_{FP16_TN}_fallback.dat", 30)
    rows = [(size, index + 1, 9.0) for size, (index, _) in named.items()]
    (tmp_path / "results.csv").write_text(write(rows, architecture))
    cli("apply", installed(ROCBLAS), tmp_path / "results.csv", tmp_path / "tuned", "--architecture", architecture)
    for cu_count in (104, 120):
        check(ROCBLAS, tmp_path / "tuned", named, f"--architecture {architecture} --cu-count {cu_count}")


@pytest.mark.parametrize(
    ("architecture", "parts", "cu_count"),
    [("gfx942", "XPU_gfx942", 304), ("gfx942", "gfx942", 304), ("gfx90a", "gfx90a", 110)],
)
def test_rocblas_7_launches_the_solution_of_a_negative_number(cli, tmp_path, architecture, parts, cu_count):
    named = results_for(ROCBLAS_7_2, f"TensileLibrary_Type_HH_{FP16_TN}_{parts}.dat", 200)
    (tmp_path / "results.csv").write_text(
        written.gemm_tune([(size, -11 - index, 9.0) for size, (index, _) in named.items()])
    )
    gpu = f"--architecture {architecture} --cu-count {cu_count}"
    cli("apply", installed(ROCBLAS_7_2), tmp_path / "results.csv", tmp_path / "tuned", *gpu.split())
    check(ROCBLAS_7_2, tmp_path / "tuned", named, gpu)


def test_a_release_without_a_target_launches_results_and_no_banned_kernel(cli, tmp_path):
    library, gpu = installed(ROCBLAS_5), "--architecture gfx908 --cu-count 120"
    if "--rocblas-5" not in LAUNCH.read_text():
        pytest.skip("the launcher cannot call rocBLAS 5.5.1")
    indices = Indices(Install(str(library)))
    place = next(
        each
        for each in indices.places
        if (each.architecture, str(each.offer.types), each.offer.transposes) == ("gfx908", "HHS", "TN")
        and "CUEfficiency" not in each.offer.conditions
    )
    whole = indices.library(place.file_name)
    plain = [index for index in sorted(indices.at(place)) if is_plain(whole.solution(index))]
    chosen = random.Random(2).sample(plain, 40)
    named = {(1024, 768, 1, 4096 + 256 * at): (index, whole.names[index]) for at, index in enumerate(chosen)}
    (tmp_path / "results.csv").write_text(
        written.gemm_tune([(size, index + 1, 9.0) for size, (index, _) in named.items()])
    )
    cli("apply", library, tmp_path / "results.csv", tmp_path / "tuned", *gpu.split())
    check(ROCBLAS_5, tmp_path / "tuned", named, f"{gpu} --rocblas-5")
    size, (_, banned) = next(iter(named.items()))
    cli("apply", library, tmp_path / "tuned/tuning.csv", tmp_path / "again", "--ban", banned, *gpu.split()[:2])
    (call,) = launch(ROCBLAS_5, tmp_path / "again", [size], "--transposes", "TN", "--rocblas-5", *gpu.split())
    assert (call["status"], call["kernel"] == banned) == ("0", False)


def test_a_result_wins_over_the_search_of_all_solutions(cli, tmp_path):
    library, options = (
        installed(HIPBLASLT_7_2),
        "--architecture gfx1151 --cu-count 20 --types ss --transposes TN".split(),
    )
    part = reader.read_library(min(library.glob("TensileLibrary_SS_SS_*Alik_Bljk*gfx1151.dat")))
    named = {(1000, 904, 1, 808 + 8 * at): index for at, index in enumerate(sorted(part.packed)[:10])}
    text = written.tunableop([(size, index, 9.0) for size, index in named.items()], "gfx1151")
    (tmp_path / "results.csv").write_text(text.replace("_Half_", "_float_"))
    cli("apply", library, tmp_path / "results.csv", tmp_path / "tuned")
    assert [int(call["index"]) for call in launch(HIPBLASLT_7_2, tmp_path / "tuned", named, *options)] == [
        *named.values()
    ]


def test_results_of_a_build_for_rocm_6_are_carried_to_7_and_into_the_logic(cli, tmp_path):
    logic = whole_logic(HIPBLASLT) / "navi31"
    cli("compile", logic, tmp_path / "old", "--target", "tensilelite-6.4")
    (path,) = (tmp_path / "old").glob(f"TensileLibrary_HH_HH_HA_Bias_SAV_UA_*{FP16_TN}_gfx1100.dat")
    old, new = reader.read_library(path), reader.read_library(installed(HIPBLASLT) / path.name)
    places = {new.solution(index)["libraryLogicIndex"]: index for index in new.packed}
    rows = [((512, 512, 1, 1024 + 256 * at), index, 9.0) for at, index in enumerate(old.packed)]
    (tmp_path / "old.csv").write_text(written.tunableop(rows, "gfx1100"))
    cli("apply", installed(HIPBLASLT), tmp_path / "old.csv", tmp_path / "tuned", "--from", tmp_path / "old")
    launched = launch(
        HIPBLASLT, tmp_path / "tuned", [size for size, _, _ in rows], "--transposes", "TN", "--architecture", "gfx1100"
    )
    truth = [places[old.solution(index)["libraryLogicIndex"]] for _, index, _ in rows]
    assert [call["kernel"] for call in launched] == [new.kernel_names[index] for index in truth]

    (tmp_path / "new.csv").write_text(
        written.tunableop([(row[0], index, 9.0) for row, index in zip(rows, truth, strict=True)], "gfx1100")
    )
    partials = [{"path": "new.csv", "library": str(installed(HIPBLASLT))}]
    night_here(tmp_path, base=str(logic), partials=partials, compile={"fit": str(installed(HIPBLASLT))})
    assert list(ledger_of(tmp_path / "results/current")["library"]) == ["live"] * len(rows)
