"""The whole night, through Snakemake."""

import json
import os
import shutil
import subprocess

import pytest
import yaml
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, NAME, REAL, ROOT, contents, cube, ledger_of, needs_real_data, night_here, put, run_night
from tunemerge.api import load

HHS, F8SS, B8SS = (f"aquavanjaram942/{NAME.replace('HHS', types)}" for types in ("HHS", "F8SS", "B8SS"))


def patched(base, release, folder):
    shutil.copytree(base, folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    subprocess.run(["git", "apply", release / "changes.patch"], cwd=folder, check=True)
    return contents(folder)


def test_a_night_from_partials_to_release(example, cli):
    (example / "base/README.txt").write_text("not logic")
    before = contents(example)
    printed = run_night(example, convert={"create": ["F8B8SS"]})
    release = example / "results/current"
    logic, ledger = contents(release / "logic"), ledger_of(release)
    assert all(contents(example)[name] == data for name, data in before.items())
    assert patched(example / "base", release, example / "patched") == logic
    assert logic[f"hip/hip{NAME[15:]}"] == before[f"base/hip/hip{NAME[15:]}"]
    assert ",".join(ledger.columns).startswith(
        "file,architecture,m,n,batch,k,outcome,reason,source,old_efficiency,new_efficiency,delta_percent"
    )
    assert (ledger["outcome"] != "derived").sum() == sum(
        len(load(path).rows) for path in (example / "night").rglob("*.yaml")
    )

    # The commands and the workflow agree, and so do the ledger, the report and `diff`.
    cli("merge", example / "base", example / "night", example / "merged")
    assert contents(example / "merged").items() <= logic.items()
    cli("compile", release / "logic", example / "library")
    assert contents(example / "library") == contents(release / "library")
    counts = ledger["outcome"].value_counts()
    headline = f"Rows: {counts['added']} added, {counts['replaced']} replaced, {counts['rejected']} rejected"
    assert all(
        headline in text
        for text in (printed, *((release / "reports" / name).read_text() for name in ("summary.md", "report.html")))
    )
    cli("diff", example / "base", release / "logic", "--report", example / "diff/reports")
    changes = ledger[ledger["outcome"].isin(["added", "replaced", "derived"])]
    columns = ["file", "m", "n", "batch", "k", "old_kernel", "new_kernel", "new_efficiency"]
    assert ledger_of(example / "diff")[columns].values.tolist() == changes[columns].values.tolist()

    derived = ledger[ledger["outcome"] == "derived"]
    created = B8SS.replace("B8SS", "F8B8SS")
    assert set(derived["file"]) == {B8SS, created, created.replace("/", "/Euclidean/")}
    assert set(derived["delta_percent"]) == {""}
    assert load(release / "logic" / B8SS).rows == load(release / "logic" / F8SS).rows
    assert "needs new code objects" in printed

    assert "is whole" in cli("verify", release)
    manifest = json.loads((release / "manifest.json").read_text())
    assert manifest["outputs"].keys() == contents(release).keys() - {"manifest.json"}
    assert str(example) not in "".join(data.decode("latin-1") for data in contents(release).values())

    cli("retune", release, example / "retune", "--base", example / "base", "--outcome", "replaced")
    groups = yaml.safe_load((example / "retune" / HHS.replace(".yaml", "_retune.yaml")).read_text())[
        "BenchmarkProblems"
    ][0][1:]
    replaced = ledger[(ledger["file"] == HHS) & (ledger["outcome"] == "replaced")]
    assert len(groups) == len({*replaced["old_kernel"], *replaced["new_kernel"]})
    for _, row in replaced.iterrows():
        size = {"Exact": [row["m"], row["n"], row["batch"], row["k"]]}
        assert sum(size in group["BenchmarkFinalParameters"][0]["ProblemSizes"] for group in groups) == len(
            {row["old_kernel"], row["new_kernel"]}
        )
    assert f"for {len(derived)} rows" in cli("retune", release, example / "derived")

    run_night(example, "--report", "snakemake.html", convert={"create": ["F8B8SS"]})
    assert "report.html" in (example / "snakemake.html").read_text()


@pytest.mark.slow
def test_reruns_follow_content(example, cli):
    def release():
        return (example / "results/current").resolve().name

    assert "merge" in run_night(example, "--dry-run")
    assert not (example / "results").exists()
    run_night(example, keep_releases=2)
    first, first_contents = release(), contents(example / "results/current")
    partial = next((example / "night").rglob(NAME))
    partial.touch()
    assert "Nothing to be done" in run_night(example, "--dry-run")
    assert "Nothing has changed" in run_night(example, keep_releases=2)

    original, status = partial.read_bytes(), partial.stat()
    partial.write_bytes(original.replace(b"WorkGroupMapping: 8", b"WorkGroupMapping: 4"))
    os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
    run_night(example, keep_releases=2)
    assert release() != first

    partial.unlink()
    run_night(example, keep_releases=2, architectures=["gfx942"])
    assert not [name for name in contents(example / "results/current/library") if "gfx90a" in name]
    assert set(ledger_of(example / "results/current")["architecture"]) == {"gfx942"}
    assert len(list((example / "results/releases").iterdir())) == 2

    partial.write_bytes(original)
    for entry in (example / "results/cache").glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-2] + b"xx")
    run_night(example)
    assert contents(example / "results/current") == first_contents

    next((example / "results/current/library").iterdir()).write_bytes(b"damaged")
    assert "differs from the manifest" in cli("verify", example / "results/current", status=1)
    run_night(example)
    assert contents(example / "results/current") == first_contents


@pytest.mark.slow
def test_the_same_bytes_anywhere(example, tmp_path_factory):
    (example / "night/broken.yaml").write_text("- [")
    elsewhere = tmp_path_factory.mktemp("with space")
    shutil.copytree(example, elsewhere, dirs_exist_ok=True)
    run_night(example, on_bad_input="skip", environment={"PYTHONHASHSEED": "1"})
    other = {"PYTHONHASHSEED": "2", "TZ": "Asia/Tokyo", "LC_ALL": "C"}
    paths = {
        "base": str(elsewhere / "base"),
        "partials": [str(elsewhere / "night")],
        "output": str(elsewhere / "my results"),
    }
    run_night(elsewhere, cores=1, on_bad_input="skip", environment=other, **paths)
    assert contents(elsewhere / "my results/current") == contents(example / "results/current")
    assert (example / "results/current/reports/summary.md").read_text().splitlines()[2] == "## Skipped"


@pytest.mark.slow
def test_every_fault_is_on_the_terminal_and_nothing_is_published(example):
    partials = sorted((example / "night").rglob("*.yaml"))
    partials[0].write_text("- [")
    partials[1].write_text(partials[1].read_text()[:-70])
    partials[2].write_text(partials[2].read_text().replace("    - [0, ", "    - [9, ", 1))
    untouched = next((example / "base/hip").iterdir())
    untouched.write_text(untouched.read_text().replace("    - [0, ", "    - [7, ", 1))
    named = [str(path.relative_to(example)) for path in (*partials[:3], untouched)]
    printed = run_night(example, status=1, partials=["night", "gone"], mrege={})
    assert all(printed.count(f"error: {name}") == 1 for name in (*named, "gone", "tunemerge.yaml: mrege"))
    partials[3].write_text(partials[3].read_text().replace("DepthU: 64", "DepthU: -1", 1))
    printed = run_night(example, status=1)
    assert all(printed.count(f"error: {name}") == 1 for name in (*named, partials[3].relative_to(example)))
    assert "error: night" in run_night(example, "--no-hooks", status=1)
    assert not (example / "results/current").exists()


@pytest.mark.slow
def test_a_gate_stops_a_loss_until_the_size_is_held_back(tmp_path, cli):
    kernels = [made.kernel(CLASSIC), made.kernel(CLASSIC, DepthU=32)]
    put(made.logic(CLASSIC, kernels[:1], [(cube(64), 0, 50.0), (cube(128), 0, 50.0)]), tmp_path / "base" / NAME)
    put(made.logic(CLASSIC, kernels[1:], [(cube(64), 0, 40.0), (cube(128), 0, 49.0)]), tmp_path / "night/good" / NAME)
    put(made.logic(CLASSIC, kernels[1:], [(cube(256), 0, 1.0)]), tmp_path / "night/hot" / NAME)
    settings = {"merge": {"policy": "forced"}, "gates": {"max_loss": 0.05}}
    assert "more than 5% is lost on 1 size" in run_night(tmp_path, status=1, **settings)
    assert not (tmp_path / "results/current").exists()
    assert "a gate failed" in (tmp_path / "results/rejected/reports/report.html").read_text()
    run_night(
        tmp_path,
        hold=[{"size": list(cube(64)), "reason": "=regressed"}, {"source": "hot", "reason": "throttled"}],
        **settings,
    )
    assert list(ledger_of(tmp_path / "results/current")["reason"]) == [
        "held back: =regressed",
        "forced",
        "held back: throttled",
    ]
    assert not (tmp_path / "results/rejected").exists()
    assert "for 2 rows" in cli("retune", tmp_path / "results/current", tmp_path / "y", "--outcome", "rejected")
    assert "1 config for 1 row" in cli(
        "retune", tmp_path / "results/current", tmp_path / "x", "--slower", "--base", tmp_path / "base"
    )


@pytest.mark.slow
def test_tiny_new_sizes_that_capture_large_ones_are_flagged(tmp_path):
    """No row is replaced, yet a large untuned size moves from a large tile to a tiny one."""
    put(made.logic(CLASSIC, [made.kernel(CLASSIC, (8, 4))], [(cube(1024), 0, 90.0)]), tmp_path / "base" / NAME)
    put(made.logic(CLASSIC, [made.kernel(CLASSIC, (1, 1))], [((4, 8192, 1, 8192), 0, 20.0)]), tmp_path / "night" / NAME)
    (tmp_path / "calls.log").write_text(
        "rocblas-bench -f gemm_ex -m 4000 -n 8000 -k 8000 --a_type f16_r\n"
        "rocblas-bench -f gemm -r f64_r -m 5000 -n 8000 -k 8000\n"
    )
    printed = run_night(tmp_path, status=1, workload="calls.log", gates={"max_flagged": 0})
    assert "1 added, 0 replaced" in printed
    assert "1 workload size flagged" in printed
    assert "[4000, 8000, 1, 8000]: an estimated 2." in printed
    assert "Flagged choices" in (tmp_path / "results/rejected/reports/summary.md").read_text()


@pytest.mark.slow
def test_a_member_with_partials_is_merged_and_then_stops_following(example):
    member = load(example / "base" / B8SS)
    put(replace(member, rows=(replace(member.rows[0], size=cube(40)),)), example / "night/extra" / B8SS)
    run_night(example)
    ledger = ledger_of(example / "results/current")
    assert list(ledger[ledger["file"] == B8SS]["outcome"]) == ["added"]
    shutil.rmtree(example / "night/extra")
    tuned = contents(example / "results/current/logic")[B8SS]
    reference = load(example / "base" / F8SS)
    put(replace(reference, rows=(replace(reference.rows[0], size=cube(48)),)), example / "night/extra" / F8SS)
    printed = run_night(example, base="results/current/logic", keep_releases=1)
    assert contents(example / "results/current/logic")[B8SS] == tuned
    assert "needs no new code objects" in printed


@pytest.mark.slow
def test_sources_families_pruning_and_fitting_from_the_config(tmp_path, cli):
    header = made.header("gfx950", dialect="tensilelite", cu_count=128)
    kernels = [made.kernel(header, **changes) for changes in ({}, {"WorkGroupMapping": 2}, {"DepthU": 32})]
    put(made.logic(header, kernels[:1], [(cube(64), 0, 50.0)]), tmp_path / "base/Equality" / NAME)
    untouched = made.header("gfx950", dialect="tensilelite", TransposeA=True)
    put(
        made.logic(untouched, [made.kernel(untouched)] * 2, [(cube(64), 0, 50.0)]),
        tmp_path / "base/Equality/other.yaml",
    )
    partial = made.logic(
        replace(header, cu_count=None, kind="GridBased"), kernels[1:], [(cube(64), 0, 6000.0), (cube(96), 1, 100.0)]
    )
    put(partial, tmp_path / "night" / NAME)
    cli("compile", tmp_path / "base", tmp_path / "installed")
    printed = run_night(
        tmp_path,
        partials=[{"path": "night", "cu_count": 128, "kind": "Equality", "efficiency_scale": 0.01}],
        prune="all",
        convert={"create": ["BBS"], "families": [{"members": ["HHS", "BBS"], "architectures": ["gfx95*"]}]},
        compile={"fit": "installed"},
    )
    ledger = ledger_of(tmp_path / "results/current")
    own = ledger[ledger["file"] == f"Equality/{NAME}"]
    assert own[["outcome", "new_efficiency", "library"]].values.tolist() == [
        ["replaced", 60.0, "live"],
        ["added", 1.0, "held"],
    ]
    assert set(ledger[ledger["outcome"] == "derived"]["library"]) == {"held"}
    assert len(load(tmp_path / "results/current/logic/Equality/other.yaml").solutions) == 1
    assert "Live now, with the installed code objects: 1 size." in printed


def test_the_example_is_what_its_generator_writes(tmp_path):
    made.write_example(tmp_path)
    assert contents(tmp_path).items() <= contents(ROOT / "config/example").items()


def test_the_example_is_ready_and_its_benchmark_data_decides_every_row_that_gets_another_kernel(tmp_path):
    (tmp_path / "config").symlink_to(ROOT / "config")
    printed = night_here(tmp_path, **yaml.safe_load((ROOT / "config/config.yaml").read_text()))
    ledger = ledger_of(tmp_path / "results/current")
    assert printed.startswith("Ready.") and "note:" not in printed
    assert set(ledger[ledger["outcome"].isin(["added", "replaced"])]["proof"]) <= {"same-run", "same-kernel"}
    assert {"added", "replaced", "rejected", "derived"} <= set(ledger["outcome"])


@pytest.mark.slow
@needs_real_data
def test_real_logic_without_partials_is_released_as_it_is(tmp_path):
    folder = REAL / "compile/rocblas"
    run_night(tmp_path, base=str(folder / "logic"), partials=[])
    assert contents(tmp_path / "results/current/logic") == contents(folder / "logic")
    assert contents(tmp_path / "results/current/library") == contents(folder / "expected/lazy")


@pytest.mark.slow
@needs_real_data
def test_a_real_retune(tmp_path):
    folder = REAL / "merge/classic_retune_gfx942"
    run_night(tmp_path, base=str(folder / "base"), partials=[str(folder / "incremental")])
    release = tmp_path / "results/current"
    counts = ledger_of(release)["outcome"].value_counts()
    assert (counts.sum(), counts["added"], counts["replaced"]) == (76, 14, 25)
    assert patched(folder / "base", release, tmp_path / "patched") == contents(release / "logic")


@pytest.mark.slow
@needs_real_data
@pytest.mark.parametrize("format_", ["F8B8SS", "F8F8S"])
def test_real_2026_logic(tmp_path, format_):
    logic = load(next((REAL / "logic-2026").glob(f"*_{format_}_*")))
    put(replace(logic, rows=(replace(logic.rows[0], size=cube(512), efficiency=5.0),)), tmp_path / "night/x.yaml")
    assert "1 added" in run_night(tmp_path, base=str(REAL / "logic-2026"), convert={"create": "all"})
    assert len(contents(tmp_path / "results/current/library/gfx950")) == 4 + 8 + 2
