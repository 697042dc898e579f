import re

import msgspec
import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, REAL, contents, needs_real_data, put, toy
from tunemerge.api import dumps, load

ROW = [(64, "a", 1.0)]
NEW = made.header("gfx950", dialect="tensilelite")
REVISION_1 = made.header("gfx1250", dialect="tensilelite", version="5.0.0")
REVISION_0 = replace(REVISION_1, schedule="gfx1250v0")
GRID = replace(LITE, kind="GridBased")
OTHER_BATCH = (64, 64, 8, 64)


def whole(rows, kernels=None, header=CLASSIC):
    """Like `toy`, with kernels that compile. Each label has a WorkGroupMapping, and so a name, of its own."""
    stated = {label: {} for _, label, _ in rows} | (kernels or {})
    mappings = {label: 1 + "ab".find(more.get("Label", label)) for label, more in stated.items()}
    full = {
        label: made.kernel(header, **{"WorkGroupMapping": mappings[label], **more}) for label, more in stated.items()
    }
    return toy(rows, full, header)


def found(cli, folder, tree, *options):
    for path, logic in tree.items():
        put(logic, folder / path)
    return set(re.findall(r": \[([a-z-]+)\] ", cli("check", folder, *options, status=None)))


@pytest.mark.parametrize(
    ("tree", "code", "status"),
    [
        ({"x.yaml": whole(ROW, {"a": {"ProblemType": made.header(DataType=7).problem}})}, "foreign-solution", 1),
        (
            {"x.yaml": whole(ROW, header=replace(LITE, quoted_architecture="{Architecture: gfx942, CUCount: 80}"))},
            "quoted-architecture",
            1,
        ),
        ({"x.yaml": whole(ROW), "y.yaml": whole(ROW, header=LITE)}, "mixed-dialects", 1),
        ({"x.yaml": whole(ROW, {"a": {}, "idle": {}})}, "unused-solution", 0),
        ({"x.yaml": whole([*ROW, (128, "b", 1.0)], {"b": {"Label": "a"}})}, "duplicate-solution", 0),
        ({"x.yaml": whole([*ROW, (128, "b", 1.0)], {"b": {"Label": "a", "LVCA": 4}})}, "equivalent-solution", 0),
        ({"x.yaml": whole([*ROW, (128, "b", 1.0)], {"b": {"WorkGroupMapping": 1}})}, "near-duplicate", 0),
        ({"x.yaml": whole(ROW, {"a": {"SolutionIndex": 4}})}, "misplaced-index", 0),
        (
            {"x.yaml": whole([*ROW, (128, "b", 1.0)], {"a": {"SourceSwap": 0}, "b": {"SourceSwap": True}})},
            "mixed-types",
            0,
        ),
        ({"GridBased/x.yaml": whole(ROW, header=LITE)}, "folder-kind", 0),
        ({"gfx942_80cu/x.yaml": whole(ROW)}, "folder-hardware", 0),
        (
            {"a/x.yaml": whole(ROW), "b/x.yaml": whole(ROW, header=replace(CLASSIC, devices=("Device 9",)))},
            "sibling-devices",
            0,
        ),
        ({"x.yaml": whole(ROW), "y.yaml": whole(ROW, header=made.header(StridedBatched=False))}, "shared-output", 0),
        ({"x.yaml": whole(ROW), "y.yaml": whole(ROW, header=made.header(UseRMSEpilogue=True))}, "fused-problems", 1),
        ({"x.yaml": whole(ROW, {"a": {"DepthU": -1}})}, "not-compilable", 1),
        ({"x.yaml": whole(ROW, {"a": {"CustomKernelName": "Absent"}}, LITE)}, "not-compilable", 1),
        ({"x.yaml": whole(ROW, {"a": {"AssertNew": 1}}, NEW)}, "not-compilable", 1),
        ({"x.yaml": whole(ROW), "y.yaml": whole(ROW, header=replace(CLASSIC, kind="Manhattan"))}, "collision", 1),
        ({"x.yaml": whole([], header=LITE)}, "empty-table", 1),
        ({"x.yaml": whole([], header=GRID)}, "empty-table", 0),
        ({"x.yaml": whole(ROW, {"a": {"SourceSwap": 1}}, NEW)}, "wrong-type", 1),
        ({"x.yaml": whole(ROW, {"a": {"AssertNew": 0}}, NEW)}, "stale-assert", 0),
        ({"x.yaml": whole(ROW, {"a": {"ISA": [9, 0, 10]}})}, "stale-isa", 0),
        ({"x.yaml": whole(ROW, header=replace(CLASSIC, schedule="navi21"))}, "foreign-schedule", 0),
        ({"x.yaml": whole(ROW, header=replace(CLASSIC, schedule="gfx1201"))}, "foreign-schedule", 0),
        ({"x.yaml": whole([(1024, "a", 300.0), (2048, "a", 3e5)])}, "mixed-units", 0),
        ({"x.yaml": whole([(65, "a", 1.0)], {"a": {"AssertFree0ElementMultiple": 8}})}, "unrunnable-row", 0),
        ({"x.yaml": whole([*ROW, (OTHER_BATCH, "b", 2.0)])}, "shadowed-row", 0),
        ({"x.yaml": whole(ROW, header=LITE), "y.yaml": whole([(64, "b", 2.0)], header=LITE)}, "shadowed-row", 0),
        ({"x.yaml": whole(ROW, header=REVISION_0), "y.yaml": whole(ROW, header=REVISION_1)}, "mixed-revisions", 0),
        ({"gfx1250v0/x.yaml": whole(ROW, header=REVISION_1)}, "folder-hardware", 1),
        ({"gfx1250/x.yaml": whole(ROW, header=REVISION_0)}, "folder-hardware", 1),
        ({"gfx950_id75a3/x.yaml": whole(ROW, header=NEW)}, "folder-hardware", 0),
        (
            {"a/x.yaml": whole(ROW, header=NEW), "b/x.yaml": whole(ROW, header=replace(NEW, devices=("Device 9",)))},
            "sibling-devices",
            1,
        ),
        (
            {"x.yaml": whole([*ROW, (128, "b", 1.0)], {"a": {"SolutionUID": 7}, "b": {"SolutionUID": 7}}, NEW)},
            "duplicate-uid",
            0,
        ),
    ],
)
def test_check_finds_each_fault_and_fails_only_on_those_that_break_a_build(cli, tmp_path, tree, code, status):
    for path, logic in tree.items():
        put(logic, tmp_path / path)
    assert f"[{code}]" in cli("check", tmp_path, status=status)
    cli("check", tmp_path, "--strict", status=1)


def test_check_reports_dangling_rows_and_unreadable_files_together(cli, tmp_path):
    (tmp_path / "x.yaml").write_bytes(dumps(whole(ROW)).replace(b"[0, 1.0]", b"[3, 1.0]"))
    (tmp_path / "y.yaml").write_text("- [")
    printed = cli("check", tmp_path, "--fix", status=1)
    assert "[dangling-row] row 1" in printed
    assert "y.yaml: unreadable YAML" in printed


def test_fix_makes_the_smallest_edit(cli, tmp_path):
    rows, header = [*ROW, (128, "b", 1.0)], replace(LITE, cu_count=80)
    faulty = {"a": {"SourceSwap": 0, "SolutionIndex": 5}, "b": {"SourceSwap": True}, "idle": {}}
    path = put(
        whole(rows, faulty, replace(header, quoted_architecture="{Architecture: gfx942, CUCount: 80}")),
        tmp_path / "x.yaml",
    )
    cli("check", path, "--fix", "--strict")
    assert path.read_bytes() == dumps(whole(rows, {"a": {"SourceSwap": False}, "b": {"SourceSwap": True}}, header))


def test_the_example_is_clean(cli, example):
    before = contents(example / "base")
    cli("check", example / "base", "--strict", "--fix")
    assert contents(example / "base") == before


@pytest.mark.parametrize(
    "tree",
    [
        {"x.yaml": whole([(8, "a", 0.01), (1024, "a", 60.0), (2048, "a", 0.0)])},
        {"x.yaml": whole(ROW, {"a": {"AssertBetaValue": "0", "AssertCEqualsD": True}})},
        {"x.yaml": whole([*ROW, (64, "b", 2.0)], {"b": {"AssertBetaValue": 1}})},
        {"x.yaml": whole([*ROW, (OTHER_BATCH, "a", 2.0)])},
        {"x.yaml": whole(ROW, header=LITE), "y.yaml": whole([(64, "b", 2.0)], header=GRID)},
        {"x.yaml": whole(ROW, {"a": {"SourceSwap": 1}}, LITE)},
        {"x.yaml": whole(ROW, {"a": {"ISA": [0, 0, 0], "KernelLanguage": "Source"}})},
        {"experimental/x.yaml": whole(ROW, {"a": {"DepthU": -1}}, LITE)},
        {"gfx1250v0/gfx1250/x.yaml": whole(ROW, header=REVISION_0)},
        {
            "gfx950/gfx950/x.yaml": whole(ROW, header=NEW),
            "gfx950/gfx950_id75a3/x.yaml": whole(ROW, header=replace(NEW, devices=("Device 75a3",))),
        },
    ],
    ids=[
        "small sizes are slow",
        "a kernel for other calls",
        "a fallback for other calls",
        "one kernel in both rows",
        "a grid behind exact sizes",
        "an older build takes any type",
        "a source kernel",
        "a file that is not built",
        "a revision in its folder",
        "a variant for other chips",
    ],
)
def test_what_only_looks_like_a_fault_is_none(cli, tmp_path, tree):
    assert found(cli, tmp_path, tree) == set()


@pytest.mark.parametrize("changes", [{"AssertSizeEqual": {9: 2}}, {"AssertFree0ElementMultiple": 0}])
def test_a_senseless_condition_does_not_stop_the_check(cli, tmp_path, changes):
    cli("check", put(whole([*ROW, (64, "b", 2.0)], {"b": changes}), tmp_path / "x.yaml"))


@pytest.mark.parametrize("changes", [{}, {"AssertBetaValue": 1}, {"AssertCEqualsD": True}])
def test_an_equality_table_tries_only_its_fastest_row(cli, tmp_path, changes):
    header = replace(CLASSIC, kind="Equality")
    put(whole(ROW, header=header), tmp_path / "x.yaml")
    put(whole([(64, "b", 2.0)], {"b": changes}, header), tmp_path / "y.yaml")
    assert re.findall(r"(\S+): \[shadowed-row\]", cli("check", tmp_path)) == ["x.yaml"]


def test_revisions_are_checked_apart(cli, tmp_path):
    other = whole([(64, "b", 2.0)], header=replace(REVISION_0, devices=("Device 9",)))
    assert found(cli, tmp_path, {"a/x.yaml": whole(ROW, header=REVISION_1), "b/x.yaml": other}) == {"mixed-revisions"}


def test_the_target_can_be_named(cli, tmp_path):
    assert found(cli, tmp_path, {"x.yaml": whole(ROW, header=LITE)}, "--target", "tensilelite-2026") == {"wrong-type"}


@pytest.mark.parametrize("format_", ["list", "dict"])
@pytest.mark.parametrize(("key", "first", "status"), [("DepthU", 32, 1), ("DepthU", 64, 0), ("UseBeta", "false", 1)])
def test_a_key_given_twice_counts_where_the_values_differ(cli, tmp_path, format_, key, first, status):
    text = dumps(whole(ROW, header=replace(NEW, format=format_))).decode()
    (tmp_path / "x.yaml").write_text(re.sub(rf"(?m)^( +){key}:", rf"\1{key}: {first}\n\g<0>", text, count=1))
    assert (f"different values: {key} in" in cli("check", tmp_path, "--strict", status=status)) == bool(status)


@pytest.mark.parametrize("format_", ["list", "dict"])
def test_fix_mends_types_isa_and_stale_conditions(cli, tmp_path, format_):
    header = made.header("gfx950", dialect="tensilelite", format=format_, TransposeA=0)
    logic = whole(ROW, {"a": {"SourceSwap": 1, "WorkGroupMapping": True, "ISA": [9, 4, 2], "AssertNew": 0}}, header)
    path = put(replace(logic, defaults={"MIArchVgpr": 0, "AssertOld": 0}), tmp_path / "x.yaml")
    cli("check", path, "--fix", "--strict")
    cli("check", path, "--strict")
    params = load(path).solutions[0].params
    assert repr([params[key] for key in ("SourceSwap", "WorkGroupMapping", "ISA")]) == "[True, 1, (9, 5, 0)]"
    assert load(path).header.problem["TransposeA"] is False
    assert {"AssertNew", "AssertOld"}.isdisjoint(params)


def test_fix_leaves_a_value_whose_meaning_it_would_change(cli, tmp_path):
    path = put(whole(ROW, {"a": {"SourceSwap": 2}}, NEW), tmp_path / "x.yaml")
    assert "[wrong-type]" in cli("check", path, "--fix", status=1)
    assert load(path).solutions[0].params["SourceSwap"] == 2


@pytest.mark.parametrize("header", [CLASSIC, NEW], ids=["plain", "compressed"])
def test_a_library_needs_each_part_that_it_names(cli, tmp_path, header):
    cli("compile", put(whole(ROW, header=header), tmp_path / "x.yaml"), tmp_path / "library")
    (tmp_path / "library/hipblasltExtOpLibrary.dat").write_bytes(b"no solution library")
    cli("check", tmp_path / "library", "--strict")
    part = next(tmp_path.rglob("*_Type_*"))
    part.write_bytes(b"cut")
    assert part.name in cli("check", tmp_path / "library", status=1)
    part.unlink()
    assert f"[missing-part] names the part {part.name.partition('.')[0]}" in cli(
        "check", tmp_path / "library", status=1
    )


def test_a_mapping_may_list_architectures_that_are_not_installed(cli, tmp_path):
    cli("compile", put(whole(ROW), tmp_path / "x.yaml"), tmp_path / "library")
    mapping = tmp_path / "library/TensileLiteLibrary_lazy_Mapping.dat"
    for architecture, status in (("gfx90a", 0), ("gfx942", 1)):
        mapping.write_bytes(msgspec.msgpack.encode({0: f"TensileLibrary_Other_{architecture}"}))
        cli("check", tmp_path / "library", status=status)


@pytest.mark.parametrize(("table", "code"), [([], "empty-table"), ([{"key": [1], "index": 9}], "dangling-row")])
def test_a_library_with_a_broken_table_is_named(cli, tmp_path, table, code):
    library = {"solutions": [], "library": {"type": "Matching", "distance": "Equality", "table": table}}
    (tmp_path / "TensileLibrary.dat").write_bytes(msgspec.msgpack.encode(library))
    assert f"[{code}]" in cli("check", tmp_path / "TensileLibrary.dat", status=1)


@needs_real_data
def test_shipped_logic_of_2026_is_clean_but_for_its_pins(cli):
    assert set(re.findall(r": \[([a-z-]+)\] ", cli("check", REAL / "logic-2026"))) == {"stale-pin"}


def pinned(version, **more):
    return {
        "InternalSupportParams": {"UseUniversalArgs": True} | ({"KernArgsVersion": version} if version else {}),
        **more,
    }


def test_a_stale_kernargs_version_is_named_and_taken_out_but_not_of_a_custom_kernel(cli, tmp_path):
    kernels = [pinned(None), pinned(2), pinned(3, DepthU=32), pinned(2, CustomKernelName="by_hand")]
    rows = [((64, 64, 1, 64 * (at + 1)), at, 1.0) for at in range(4)]
    path = put(made.logic(NEW, [made.kernel(NEW, **each) for each in kernels], rows), tmp_path / "x.yaml")
    target = ("--target", "tensilelite-2026")
    assert re.search(r"\[stale-pin\] .*KernArgsVersion.*: 1\n", cli("check", path, *target, status=None))
    cli("check", path, "--fix", *target, status=None)
    logic = load(path)
    versions = [
        logic.solutions[row.position].params["InternalSupportParams"].get("KernArgsVersion") for row in logic.rows
    ]
    assert (versions, len(logic.solutions)) == ([None, None, 3, 2], 3)


@pytest.mark.parametrize("options", [["--target", "tensilelite-7.1"], []], ids=["it writes that", "it may"])
def test_a_kernargs_version_is_not_stale_for_another_release(cli, tmp_path, options):
    header = replace(LITE, version="5.0.0")
    assert "stale-pin" not in found(cli, tmp_path, {"x.yaml": whole(ROW, {"a": pinned(2)}, header)}, *options)


@needs_real_data
def test_the_real_stale_pin_goes_and_nothing_else_changes(cli, tmp_path):
    case = REAL / "field-cases/stale-kernargs-version"
    path, target = put(load(case / "inc/x.yaml"), tmp_path / "x.yaml"), ("--target", "tensilelite-2026")
    assert "KernArgsVersion" in cli("check", path, "--strict", *target, status=1)
    cli("check", path, "--fix", "--strict", *target)
    assert load(path).solutions[0].params == load(case / "base/x.yaml").solutions[0].params
