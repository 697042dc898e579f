"""Pairing, and `merge` and `prune` as a script calls them."""

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, REAL, contents, labels, needs_real_data, put, table, toy
from tunemerge.api import dumps, load
from tunemerge.logic.kernels import kernels_of

GRID = replace(LITE, kind="GridBased")


@pytest.fixture
def merge(cli, tmp_path):
    """Takes the base and the partials as path -> header, and returns the labels in each file written."""

    def run(base, partials, *options, status=0):
        for folder, headers, side in (("base", base, 1), ("new", partials, 2)):
            for path, header in headers.items():
                put(toy([(side, f"{folder}:{path}", 5.0)], header=header), tmp_path / folder / path)
        printed = cli("merge", tmp_path / "base", tmp_path / "new", tmp_path / "out", *options, status=status)
        if status:
            assert not (tmp_path / "out").exists()
            return printed
        return {path: labels(load(tmp_path / "out" / path)) for path in contents(tmp_path / "out")}

    return run


def test_the_header_decides_and_not_the_name(merge):
    base = {"a/Equality/x.yaml": LITE, "a/GridBased/x.yaml": GRID}
    assert merge(base, {"deep/er/y.yaml": GRID}) == {
        "a/GridBased/x.yaml": ["base:a/GridBased/x.yaml", "new:deep/er/y.yaml"]
    }


def test_among_equal_headers_the_name_decides_then_the_path(merge):
    base = {"one/x.yaml": LITE, "one/y.yaml": LITE, "two/y.yaml": LITE}
    assert list(merge(base, {"two/x.yaml": LITE, "night/two/y.yaml": LITE})) == ["one/x.yaml", "two/y.yaml"]


def test_an_ambiguous_partial_is_an_error(merge):
    assert "fits 2 base files" in merge({"one/y.yaml": LITE, "two/y.yaml": LITE}, {"y.yaml": LITE}, status=1)


def test_an_absent_key_equals_its_default(merge):
    spelt_out = made.header(dialect="tensilelite", UseScaleAB="", Gradient=0, FutureFeature=False, TransposeA=0)
    assert list(merge({"x.yaml": LITE}, {"y.yaml": spelt_out})) == ["x.yaml"]


def test_a_new_file_goes_to_the_folder_of_its_architecture_and_kind(merge):
    other = made.header("gfx90a", dialect="tensilelite")
    written = merge({"aqua/gfx942/GridBased/x.yaml": GRID}, {"x.yaml": LITE, "y.yaml": other})
    assert written == {"aqua/gfx942/Equality/x.yaml": ["new:x.yaml"], "gfx90a/Equality/y.yaml": ["new:y.yaml"]}


@pytest.mark.parametrize(
    ("header", "difference"),
    [
        (GRID, "kind GridBased against Equality"),
        (replace(LITE, architecture="gfx90a"), "architecture gfx90a against gfx942"),
        (replace(LITE, metric="CUEfficiency"), "metric CUEfficiency"),
        (made.header(dialect="tensilelite", UseBias=1), "UseBias 1 against 0"),
        (CLASSIC, "is tensile logic"),
    ],
)
def test_a_partial_with_another_header_never_takes_a_files_place(merge, header, difference):
    assert difference in merge({"x.yaml": LITE}, {"x.yaml": header}, status=1)


def test_a_partial_that_lacks_a_key_of_the_base_is_of_another_type(merge):
    with_bias = made.header(dialect="tensilelite", UseBias=1)
    assert "UseBias 0 against 1" in merge({"x.yaml": with_bias}, {"x.yaml": LITE}, status=1)


def test_a_missing_cu_count_must_be_stated(merge):
    base, partials = {"gfx942_80cu/Equality/x.yaml": replace(LITE, cu_count=80)}, {"x.yaml": LITE}
    assert "--cu-count" in merge(base, partials, status=1)
    assert list(merge(base, partials, "--cu-count", 80)) == list(base)
    assert "gfx942/Equality/x.yaml" in merge(base, partials, "--cu-count", "any")


def test_a_stated_cu_count_must_not_contradict_the_header(merge):
    assert "its source states 64" in merge(
        {"x.yaml": LITE}, {"x.yaml": replace(LITE, cu_count=80)}, "--cu-count", 64, status=1
    )


def test_chip_ids_count_only_where_the_runtime_uses_them(merge):
    gfx950 = made.header("gfx950", dialect="tensilelite")
    assert "--chip-ids" in merge({"a/x.yaml": gfx950}, {"x.yaml": replace(gfx950, devices=("Device 0049",))}, status=1)
    assert list(merge({"a/x.yaml": LITE}, {"x.yaml": replace(LITE, devices=("Device 75a3",))})) == ["a/x.yaml"]


def test_a_source_can_state_its_kind(merge):
    assert list(merge({"x.yaml": LITE}, {"x.yaml": GRID}, "--kind", "Equality")) == ["x.yaml"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], [(1, "old", 9.0)]),
        (["--force_merge", "False", "--add_solution_tags", "-v", "0"], [(1, "old", 9.0)]),
        (["--force_merge", "true"], [(1, "new", 5.0)]),
        (["--force_merge=1", "--no_eff"], [(1, "new", 0.0)]),
        (["--notrim"], [(1, "old", 9.0), ((1, 1, 1, 1, 2, 2, 2, 2), "new", 5.0)]),
    ],
)
def test_upstreams_options_and_merging_in_place(cli, tmp_path, options, expected):
    base = put(toy([(1, "old", 9.0)]), tmp_path / "arcturus" / "x.yaml")
    base.chmod(0o640)
    cli(
        "merge",
        base.parent,
        put(toy([((1, 1, 1, 1, 2, 2, 2, 2), "new", 5.0)]), tmp_path / "x.yaml"),
        base.parent,
        *options,
    )
    assert table(load(base)) == expected
    assert [path.name for path in base.parent.iterdir()] == ["x.yaml"]
    assert base.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("option", [["--force_merge", "no"], ["-v", "3"], ["--min-gain", "2%"]])
def test_a_value_that_is_not_understood_is_wrong_usage(cli, option):
    assert "usage:" in cli("merge", "a", "b", "c", *option, status=2)


def test_an_empty_merge_changes_nothing(cli, tmp_path):
    base = put(toy([((1, 1, 1, 1, 2, 2, 2, 2), "a", 1.0), (1, "a", 2.0)], {"idle": {}}), tmp_path / "base.yaml")
    cli("merge", base, put(toy(), tmp_path / "empty.yaml"), tmp_path / "out.yaml")
    assert (tmp_path / "out.yaml").read_bytes() == base.read_bytes()


def test_every_bad_partial_is_named_in_one_run_and_can_be_skipped(cli, example):
    before = contents(example / "base")
    bad = sorted((example / "night").rglob("*.yaml"))[:3]
    bad[0].write_text("")
    bad[1].write_text(bad[1].read_text()[:-60])
    bad[2].write_text(bad[2].read_text().replace("    - [0, ", "    - [9, ", 1))
    printed = cli("merge", example / "base", example / "night", example / "base", status=1)
    assert all(str(path) in printed for path in bad)
    assert contents(example / "base") == before
    cli("merge", example / "base", example / "night", example / "base", "--on-bad-input", "skip")
    assert cli.err.count("skipped:") == 3 and "Check before signing off. Inputs that were skipped: 3" in cli.out
    assert contents(example / "base") != before


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda text: text.replace(b"[0, 9.0]", b"[5, 9.0]"), "points at solution 5"),
        (lambda text: text.replace(b"[0, 9.0]", b"[-1, 9.0]"), "points at solution -1"),
        (lambda text: text.replace(b"[0, 9.0]", b"[0, fast]"), "no number"),
        (lambda text: text[: text.index(b"SolutionNameMin")], "cut off"),
        (lambda text: b"", "cut off"),
    ],
    ids=["dangling", "negative", "word", "truncated", "empty"],
)
def test_a_damaged_partial_is_refused_with_its_fault(cli, tmp_path, damage, fault):
    base = put(toy([(1, "old", 5.0)]), tmp_path / "base.yaml")
    (tmp_path / "x.yaml").write_bytes(damage(dumps(toy([(1, "new", 9.0)]))))
    assert fault in cli("merge", base, tmp_path / "x.yaml", tmp_path / "out.yaml", status=1)
    assert not (tmp_path / "out.yaml").exists()


def test_a_replaced_row_is_counted_though_no_size_is_new(cli, tmp_path):
    base = put(toy([(1, "a", 5.0), (2, "b", 5.0)]), tmp_path / "base.yaml")
    assert "1 replaced" in cli("merge", base, put(toy([(1, "b", 9.0)]), tmp_path / "x.yaml"), tmp_path / "out.yaml")


@pytest.mark.parametrize(
    ("spelling", "rows"), [(b"null", []), (b"[]", []), (b"[[[1, 1, 1, 1], [0, 5.0]]]", [(1, "a", 5.0)])]
)
def test_a_free_size_file_keeps_all_solutions_however_its_table_is_spelt(cli, tmp_path, spelling, rows):
    header = replace(LITE, kind="FreeSize")
    text, row = dumps(toy([(1, "a", 5.0)], {"a": {}, "b": {}}, header)), b"- - [1, 1, 1, 1]\n    - [0, 5.0]"
    assert row in text
    (tmp_path / "base.yaml").write_bytes(text.replace(row, spelling))
    cli("merge", tmp_path / "base.yaml", put(toy([], {"c": {}}, header), tmp_path / "x.yaml"), tmp_path / "out.yaml")
    merged = load(tmp_path / "out.yaml")
    assert (table(merged), labels(merged)) == (rows, ["a", "b", "c"])


def test_a_cluster_runs_other_files_are_passed_over_and_silent_tasks_are_named(cli, tmp_path):
    put(toy([(1, "old", 1.0)]), tmp_path / "base" / "x.yaml")
    put(toy([(2, "new", 1.0)]), tmp_path / "run/Results/t_0000/3_LibraryLogic/x.yaml")
    put(toy([(3, "folded", 1.0)]), tmp_path / "run/Results/Final/x.yaml")
    for name, text in {
        "Tasks/t_0000/t_0000.yaml": "GlobalParameters: {}\nBenchmarkProblems: []\n",
        "Tasks/t_0001/t_0001.yaml": "GlobalParameters: {}\nBenchmarkProblems: []\n",
        "Results/t_0000/2_BenchmarkData/x.yaml": "- {MinimumRequiredVersion: 4.33.0}\n- ProblemSizes: []\n",
        "Results/t_0000/data.yaml": "- MinimumRequiredVersion: 4.33.0\n- ProblemSizes: []\n- {DepthU: 1}\n",
    }.items():
        (tmp_path / "run" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "run" / name).write_text(text)
    for source in ("run", "run/Results"):
        assert "1 of 2 tasks in Tasks returned no logic: t_0001" in cli(
            "merge", tmp_path / "base", tmp_path / source, tmp_path / "out"
        )
        assert labels(load(tmp_path / "out" / "x.yaml")) == ["old", "new"]
    for source, label in (("run/Results/*", "new"), ("run/Results/Final", "folded"), ("r*/Results/Final", "folded")):
        cli("merge", tmp_path / "base", tmp_path / source, tmp_path / "out")
        assert labels(load(tmp_path / "out" / "x.yaml")) == ["old", label]


def test_prune_removes_listed_sizes_and_says_which_it_did_not_find(cli, tmp_path):
    logic = put(toy([(1, "a", 1.0), ((2, 2, 1, 2, 3, 3, 3, 3), "b", 1.0)]), tmp_path / "x.yaml")
    (tmp_path / "sizes.csv").write_text("M,N,Batch,K\n\n1,1,1,1\n7,7,1,7\n")
    assert "no file has the size [7, 7, 1, 7]" in cli(
        "prune", logic, tmp_path / "out", "--trim", "--remove-sizes", tmp_path / "sizes.csv"
    )
    assert (table(load(tmp_path / "out/x.yaml")), labels(load(tmp_path / "out/x.yaml"))) == ([(2, "b", 1.0)], ["b"])


def choices(path):
    logic = load(path)
    kernels = kernels_of(logic)
    return {(row.size[:4], kernels[row.position].id, row.efficiency) for row in logic.rows}


@needs_real_data
@pytest.mark.parametrize("policy", ["winner", "forced"])
@pytest.mark.parametrize(
    "case",
    ["classic_8tuple_gfx908", "classic_resnet50_2018", "classic_retune_gfx942", "classic_tags_gfx90a", "lite_equality"],
)
def test_real_merges_choose_as_upstream_does(cli, tmp_path, case, policy):
    folder = REAL / "merge" / case
    cli("merge", folder / "base", folder / "incremental", tmp_path, "--force_merge", policy == "forced")
    expected = folder / ("tags" if "tags" in case else policy)  # tags are always on here
    # Upstream adds this row, which takes the tuned size with a batch of 8 from its kernel.
    undecided = {(128, 128, 1000, 128)} if (case, policy) == ("classic_8tuple_gfx908", "winner") else set()
    assert {path.name: choices(path) for path in tmp_path.iterdir()} == {
        path.name: {row for row in choices(path) if row[0] not in undecided} for path in expected.iterdir()
    }


REFUSED = {
    "place x.yaml is taken": "base_key_stripped grid_into_equality inc_extra_key other_arch other_metric other_type",
    "points at solution": "dangling negative_index",
    "cut off": "empty_partial truncated_partial",
    "units differ": "gflops_vs_percent replaced_not_counted",
    "cu_count": "other_cu",
    "no number": "string_eff",
    "another problem type": "type_check_stops_early",
}
# The efficiencies of the rows, and the number of solutions.
MERGED = {
    "base_duplicate": ([90, 20], 2),
    "base_nested_inc_flat": ([80, 10], 2),
    "beta0_replaces_general": ([50], 1),
    "bool_vs_int": ([19], 1),
    "default_slower_wins": ([90], 1),
    "dups_in_base_stay": ([9, 9, 9], 1),
    "freesize_empty": ([], 3),
    "freesize_null": ([], 3),
    "freesize_with_rows": ([1], 3),
    "inc_duplicate_last_wins": ([90], 1),
    "inc_duplicate_new_size": ([10, 90], 2),
    "index_vs_position": ([90], 1),
    "kernelname_only": ([9, 9], 1),
    "nan_eff": ([90], 1),
    "new_default_key": ([9, 9], 2),
    "newer_version": ([90], 1),
    "no_base": ([90], 1),
    "no_recursion": ([90], 1),
    "notrim_4_vs_8": ([90], 1),
    "stagger_rewrite": ([9], 1),
    "tags_other_assert": ([50], 1),
    "tile_selection": ([9, 1], 3),
    "trim_4_beats_8": ([90, 10, 1], 3),
    "trim_keeps_slower": ([10, 90, 1], 3),
    "zero_eff": ([0, 0.01], 1),
}


@needs_real_data
@pytest.mark.parametrize("case", [*MERGED, *" ".join(REFUSED.values()).split()])
def test_upstreams_faults(cli, tmp_path, case):
    folder = REAL / "merge-faults" / case
    printed = cli("merge", folder / "base", folder / "incremental", tmp_path, status=0 if case in MERGED else 1)
    if case in MERGED:
        (logic,) = map(load, tmp_path.rglob("*.yaml"))
        assert ([row.efficiency for row in logic.rows], len(logic.solutions)) == MERGED[case]
    else:
        assert next(message for message, cases in REFUSED.items() if case in cases.split()) in printed
