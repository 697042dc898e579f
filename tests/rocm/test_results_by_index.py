"""After `apply`, the real runtimes launch the solution that each result names, and the old one for other sizes."""

import random

import index_results as written
import pytest
from real_rocm import HIPBLASLT, ROCBLAS, installed, launch, whole_logic

from helpers import ledger_of, night_here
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
    assert len(served) > 0.8 * len(named)


@pytest.mark.parametrize(
    ("write", "architecture"),
    [
        (written.bench_output, "gfx1100"),
        (written.tuning_file, "gfx908"),
        (written.tunableop, "gfx90a"),
        (written.aiter, "gfx1201"),
    ],
)
def test_hipblaslt_launches_the_named_solution(cli, tmp_path, write, architecture):
    named = results_for(HIPBLASLT, f"TensileLibrary_HH_HH_*{FP16_TN}_{architecture}.dat", 300)
    (tmp_path / "results.csv").write_text(
        write([(size, index, 9.0) for size, (index, _) in named.items()], architecture)
    )
    cli("apply", installed(HIPBLASLT), tmp_path / "results.csv", tmp_path / "tuned")
    check(HIPBLASLT, tmp_path / "tuned", named, f"--architecture {architecture} --cu-count 96")
    if architecture == "gfx90a":  # the results state no CU count, and the library has parts for this one
        check(HIPBLASLT, tmp_path / "tuned", named, f"--architecture {architecture} --cu-count 104")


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
