"""Logic that upstream's build mishandles, and logic of other times than a target's own."""

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, night_here, put, tuned
from tunemerge.api import InputError, dumps, loads
from tunemerge.library import nodes, reader

NEW = made.header("gfx950", dialect="tensilelite")
REVISION_1 = made.header("gfx1250", dialect="tensilelite", version="5.0.0")
REVISION_0 = replace(REVISION_1, schedule="gfx1250v0")


class Built:
    def __init__(self, cli, folder, files, *options):
        for number, logic in enumerate(files):
            put(logic, folder / f"logic/{number}.yaml")
        self.printed = cli("compile", folder / "logic", folder / "out", *options)
        paths = [path for name, path in reader.list_library(folder / "out").items() if "Mapping" not in name]
        libraries = list(map(reader.read_library, paths))
        self.tables = [leaf for each in libraries for leaf in nodes.leaves(each.tree) if "table" in leaf]
        self.records = [each.solution(index) for each in libraries for index in each.packed]


@pytest.fixture
def build(cli, tmp_path):
    return lambda files, *options: Built(cli, tmp_path, files, *options)


@pytest.mark.parametrize("layout", ["lazy", "per-arch"])
@pytest.mark.parametrize(
    "header", [CLASSIC, replace(CLASSIC, kind="Equality"), LITE, replace(LITE, kind="GridBased"), NEW]
)
def test_an_empty_table_is_left_out_and_its_solutions_keep_their_indices(build, header, layout):
    built = build([tuned(header=header)], "--layout", layout)
    assert (built.tables, len(built.records)) == ([], 1)
    assert "0.yaml: has an empty table" in built.printed


def test_an_empty_list_of_solutions_is_left_out(build):
    built = build([made.logic(replace(NEW, kind="Prediction"), []), tuned(64, header=NEW)])
    assert [table["type"] for table in built.tables] == ["Matching"]


def test_range_rules_keep_the_empty_table_that_rocblas_ships(build):
    assert [table["table"] for table in build([replace(tuned(), range_rules=[[-1, 0]])]).tables] == [[]]


def test_a_night_names_an_empty_table(tmp_path):
    put(tuned(header=LITE), tmp_path / "base/x.yaml")
    (tmp_path / "night").mkdir()
    assert "x.yaml: has an empty table" in night_here(tmp_path)


@pytest.mark.parametrize("wishes", [[False], [True], [False, True], [True, False]])
def test_a_k_d_tree_is_kept(build, wishes):
    headers = [replace(NEW, format="dict", kind="GridBased", uses_kd_tree=wish) for wish in wishes]
    files = [tuned(64 << at, header=header) for at, header in enumerate(headers)]
    assert (b"\nUseKdTree: true\n" in dumps(files[0])) == wishes[0]
    assert [table.get("useKdTree", False) for table in build(files).tables] == [any(wishes)]


def test_an_unknown_condition_that_is_off_is_as_good_as_absent(build):
    first, second = build([tuned(64, header=NEW), tuned(128, header=NEW, AssertNew=0)]).records
    assert first | {"index": 1} == second


def test_the_metric_of_rocblas_5_is_known():
    assert loads(dumps(tuned(64, header=replace(CLASSIC, metric="Experimental")))).header.metric == "Experimental"


@pytest.mark.parametrize(("changes", "width"), [({}, 4), ({"LocalReadVectorWidthB": 2}, 2), ({"TransposeLDS": 0}, 8)])
def test_an_open_read_width_is_derived_in_2026(build, changes, width):
    (record,) = build([tuned(64, header=NEW, GlobalReadVectorWidthB=-1, **changes)]).records
    assert record["sizeMapping"]["grvwB"] == width


def test_solutions_settle_a_changed_default_that_the_header_omits(build, cli, tmp_path):
    header = replace(LITE, problem={key: value for key, value in LITE.problem.items() if key != "SupportUserArgs"})
    stating = made.kernel(header, DepthU=32, ProblemType={**header.problem, "SupportUserArgs": False})
    logic = made.logic(header, [made.kernel(header), stating], [((64, 64, 1, 64), 1, 1.0)])
    assert [each["problemType"]["supportDeviceUserArguments"] for each in build([logic]).records] == [False, False]
    put(replace(logic, header=LITE), tmp_path / "logic/0.yaml")
    assert "solution 1 is for another problem type" in cli("compile", tmp_path / "logic", tmp_path / "no", status=1)


def test_silicon_revisions_are_never_fused(build, cli, tmp_path):
    files = [tuned(64, header=REVISION_1), tuned(128, header=REVISION_0)]
    for name, side in (("gfx1250", 64), ("gfx1250v0", 128)):
        (table,) = build(files, "--architecture", name).tables
        assert [row["key"][0] for row in table["table"]] == [side]
    assert "--architecture gfx1250v0" in cli("compile", tmp_path / "logic", tmp_path / "both", status=1)


def test_problem_types_that_the_library_cannot_tell_apart_stop_a_build_and_a_night(cli, tmp_path):
    put(tuned(64, header=NEW), tmp_path / "base/plain.yaml")
    put(
        tuned(64, header=made.header("gfx950", dialect="tensilelite", UseRMSEpilogue=True)), tmp_path / "night/rms.yaml"
    )
    with pytest.raises(InputError, match=r"rms.yaml: .*plain.yaml in UseRMSEpilogue"):
        night_here(tmp_path)
    (tmp_path / "night/rms.yaml").rename(tmp_path / "base/rms.yaml")
    assert "UseRMSEpilogue" in cli("compile", tmp_path / "base", tmp_path / "out", status=1)


def test_problem_types_that_solutions_tell_apart_may_share_a_table(build):
    others = (made.header(StridedBatched=False), made.header(UseInitialStridesAB=True))
    assert len(build([tuned(64), *(tuned(128, header=header) for header in others)]).tables) == 1


@pytest.mark.parametrize(
    ("types", "inputs"),
    [((21, 21, 15), ["Float4", "Float8"]), ((4, 15, 4), ["Half", "Half"]), ((21, 15, 16), ["Float4", "Float4"])],
)
def test_small_floats_are_multiplied_as_they_are_stored(build, types, inputs):
    stated = dict(zip(("DataType", "DataTypeA", "DataTypeB"), types, strict=True))
    (record,) = build([tuned(64, header=made.header("gfx950", dialect="tensilelite", **stated))]).records
    assert [record["problemType"][f"computeInputType{side}"] for side in "AB"] == inputs


@pytest.mark.parametrize(("has_maximum", "name"), [(False, "Half"), (True, "Float")])
def test_a_maximum_puts_the_activation_in_the_compute_type(build, has_maximum, name):
    activation = {"Activation": True, "ActivationType": "all", "ActivationComputeDataType": 4}
    header = made.header("gfx950", dialect="tensilelite", OutputAmaxD=has_maximum, **activation)
    assert build([tuned(64, header=header)]).records[0]["problemType"]["activationComputeDataType"] == name


def test_a_name_spells_an_accumulator_shuffle_only_where_there_is_one(build):
    plain, shuffled = build([tuned(64 << mode, header=NEW, AccumShuffle=mode) for mode in (0, 2)]).records
    assert shuffled["kernelName"] == plain["kernelName"].replace("_SN_LDSB0", "_SN_LDSB0_AS2")
    assert shuffled["kernelName"] != plain["kernelName"]
