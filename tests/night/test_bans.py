"""Rule 11, in the night and in `prune --ban`."""

import random
import shutil
import subprocess

import pytest
from by_depth import BAD, BF16, BY_VALUE, GOOD, OTHER, TN, as_bf16, depths, kernel, logic_by_params
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, NAME, contents, cube, ledger_of, night_here, put, run_night, sides
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import Logic
from tunemerge.merging.bans import Ban, Bans, take_out
from tunemerge.night.plan import Shares
from tunemerge.runtime.calls import call_for
from tunemerge.runtime.select import Selector
from tunemerge.util.errors import InputError

GRID = replace(LITE, kind="GridBased")
USUAL = ((64, GOOD, 50.0), (128, BAD, 90.0), (512, BAD, 90.0))


@pytest.fixture
def folder(tmp_path):
    put(logic_by_params(*USUAL), tmp_path / "base" / NAME)
    (tmp_path / "night").mkdir()
    return tmp_path


@pytest.fixture
def release(folder):
    return folder / "results/current"


@pytest.mark.slow
def test_a_size_takes_the_best_other_row_or_is_told_what_serves_it(folder, release, cli):
    put(
        logic_by_params((128, BAD, 99.0), (128, OTHER, 40.0), (128, GOOD, 30.0), (8, BAD, 9.0)), folder / "night/x.yaml"
    )
    good, bad, other = (kernel(params).id for params in (GOOD, BAD, OTHER))
    printed = run_night(folder, prune="none", ban=[{"kernel": bad, "reason": "wrong results"}])
    assert depths(release / "logic" / NAME) == [16, 64]
    ledger = ledger_of(release)
    assert ledger[["m", "outcome", "old_kernel", "new_kernel"]].values.tolist() == [
        [8, "rejected", "", bad],
        [128, "rejected", "", bad],
        [128, "replaced", bad, other],
        [128, "rejected", "", good],
        [512, "removed", bad, other],
    ]
    successor = f"its kernel is banned: wrong results; now served by {other}, from the row [128, 128, 128]"
    assert ledger["reason"].iloc[-1] == successor
    assert f"{NAME} [512, 512, 1, 512]: {successor}" in printed
    assert f"[128, 128, 1, 128]: its kernel is banned, and it takes the row of {other}" in printed
    assert "1 removed" in printed and "Check before signing off. Sizes that are gone: 1" in printed
    assert all(other in (release / "reports" / name).read_text() for name in ("summary.md", "report.html"))
    assert "0 configs" in cli("retune", release, folder / "retune")


_FLAGS = dict.fromkeys(("SupportCustomStaggerU", "SupportCustomWGM", "SupportUserGSU"), True)
BUILDS = [
    {},
    {"NoReject": True},
    {"InternalSupportParams": _FLAGS},
    {"InternalSupportParams": _FLAGS | {"UseUniversalArgs": True, "KernArgsVersion": 1}, "NoReject": 1},
    {"InternalSupportParams": _FLAGS | {"UseUniversalArgs": True, "KernArgsVersion": 2, "UseSFC": False}},
]


@pytest.mark.parametrize("banned", BUILDS, ids=str)
def test_a_ban_by_id_covers_the_kernel_as_any_run_writes_it(tmp_path, banned):
    put(logic_by_params((64, GOOD, 50.0), (8, BAD | BUILDS[2], 9.0), header=GRID), tmp_path / "base" / NAME)
    rows = [(128 << at, BAD | build, 99.0) for at, build in enumerate(BUILDS)]
    put(logic_by_params(*rows, (16, OTHER, 9.0), header=GRID), tmp_path / "night" / NAME)
    (its_kernel,) = kernels_of(logic_by_params((64, BAD | banned, 1.0), header=LITE))
    night_here(tmp_path, ban=[{"kernel": its_kernel.id, "reason": "wrong results"}])
    assert sides(tmp_path / "results/current/logic" / NAME) == [16, 64]


@pytest.mark.parametrize(
    "given",
    [
        {"kernel": kernel(BAD).id.upper()},
        {"kernel": kernel(BAD).former_id},
        {"name": "*_MT64x64x32_*"},
        {"where": {"DepthU": "32", "SourceSwap": 1, "MatrixInstruction": [16, 16, 16, 1]}},
    ],
    ids=str,
)
def test_each_way_to_name_a_kernel(folder, release, given):
    assert "1 kernel" in night_here(folder, ban=[{**given, "reason": "r"}])
    assert depths(release / "logic" / NAME) == [64]


def test_values_go_by_defaults_and_any_is_not_zero():
    some = logic_by_params((1, {"AssertBetaValue": 0}, 1), (2, {"AssertBetaValue": False, "DepthU": 16}, 1))
    bare = replace(some, solutions=[replace(each, params={"DepthU": 8}) for each in some.solutions[:1]], rows=())

    def left(of, **where):
        return take_out(of, Bans.for_file([Ban(reason="r", where=where)], "x", "gfx942"), "x")[0]

    assert [row.size[0] for row in left(some, AssertBetaValue=0).rows] == [2]
    assert left(bare, GlobalSplitU=1).solutions == ()
    assert left(bare, GlobalSplitU=2) is bare


def test_every_reference_to_a_banned_kernel_goes():
    rules = ((64, ((8, 0), (-1, 1))), (128, ((-1, 0),)), (-1, 1))
    old = replace(logic_by_params((128, BAD, 1), (64, GOOD, 1)), range_rules=rules, tile_selection=(0, 1))
    bans = Bans.for_file([Ban(reason="r", where=BAD)], "x", "gfx942")
    new = take_out(old, bans, "x")[0]
    assert (new.range_rules, new.tile_selection, len(new.solutions)) == (((64, ((-1, 0),)), (-1, 0)), (0,), 1)
    with pytest.raises(InputError, match="trained DecisionTree"):
        take_out(Logic(header=replace(CLASSIC, kind="DecisionTree"), solutions=old.solutions), bans, "x")


def test_an_id_means_every_transpose_and_architecture_until_it_is_narrowed(folder, release):
    paths = [NAME, "tn/x.yaml", "old/x.yaml"]
    put(logic_by_params(*USUAL, header=TN), folder / "base" / paths[1])
    put(logic_by_params(*USUAL, header=made.header("gfx90a")), folder / "base" / paths[2])

    def banned_in(settings=None, **narrowed):
        printed = night_here(folder, ban=[{"kernel": kernel(BAD).id, "reason": "r", **narrowed}], **settings or {})
        return [path for path in paths if 32 not in depths(release / "logic" / path)], printed

    assert banned_in()[0] == paths
    assert banned_in(file="tn")[0] == [paths[1]]
    assert banned_in(architecture="GFX90A")[0] == [paths[2]]
    assert "file nowhere: r) matches nothing" in banned_in(file="nowhere")[1]
    assert "old/x.yaml keeps a banned kernel" in banned_in({"architectures": ["gfx942"]})[1]


def test_a_name_bans_the_kernel_under_its_other_names_too(folder, release):
    renamed = BAD | {"SolutionNameMin": "other"}
    put(logic_by_params(*USUAL, (256, renamed, 5.0)), folder / "base" / NAME)
    put(logic_by_params((128, renamed, 99.0)), folder / "night/x.yaml")
    night_here(folder, ban=[{"name": "*x32_*", "reason": "r"}])
    assert depths(release / "logic" / NAME) == [64]


def test_a_banned_row_of_another_table_is_no_rival(folder, release):
    put(logic_by_params(*USUAL, header=GRID), folder / "base" / NAME)
    put(logic_by_params((128, OTHER, 10.0), header=LITE), folder / "night/equality.yaml")
    night_here(folder, ban=BY_VALUE)
    ledger = ledger_of(release).set_index(["outcome", "m"])
    assert ledger.loc["added", 128]["served"] == "yes"
    assert ledger.loc["removed", 128]["reason"].endswith("equality.yaml")


@pytest.mark.slow
def test_a_ban_that_leaves_a_call_with_no_kernel_fails(folder, release, cli):
    put(logic_by_params(*USUAL, header=LITE), folder / "base" / NAME)
    printed = run_night(folder, ban=BY_VALUE, status=1)
    assert "the ban leaves 2 calls ([128, 128, 1, 128], [512, 512, 1, 512]) with no kernel" in printed
    assert not release.exists()
    assert ledger_of(folder / "results/rejected")["reason"].str.endswith("no kernel serves it now").all()
    assert "with no kernel" in cli("prune", folder / "base", folder / "out", "--ban", "DepthU=32", status=1)
    assert not (folder / "out").exists()


def test_an_untuned_call_counts_too(folder, cli):
    put(logic_by_params((64, GOOD | {"AssertFree0ElementMultiple": 8}, 5.0), (128, BAD, 5.0)), folder / "base" / NAME)
    assert "([100, 100, 1, 100]" in cli("prune", folder / "base", folder / "out", "--ban", "DepthU=32", status=1)


def test_an_emptied_file_goes(folder, release, cli):
    put(logic_by_params((64, GOOD, 5.0), header=GRID), folder / "base" / NAME)
    put(logic_by_params((128, BAD, 5.0), header=LITE), folder / "base/equality/x.yaml")
    assert "equality/x.yaml is removed" in night_here(folder, ban=BY_VALUE)
    assert list(contents(release / "logic")) == [NAME]
    shutil.copytree(folder / "base", folder / "patched")
    subprocess.run(["git", "apply", release / "changes.patch"], cwd=folder / "patched", check=True)
    cli("prune", folder / "base", folder / "base", "--ban", "DepthU=32")
    assert contents(folder / "patched") == contents(folder / "base") == contents(release / "logic")


def test_an_emptied_file_stays_for_a_row_on_offer(folder, release):
    put(logic_by_params((128, BAD, 5.0), header=LITE), folder / "base" / NAME)
    put(logic_by_params((128, GOOD, 1.0), header=LITE), folder / "night/x.yaml")
    night_here(folder, ban=BY_VALUE, gates={"max_loss": 0})
    assert depths(release / "logic" / NAME) == [64]


def test_files_with_no_table(folder, release, cli):
    free = replace(LITE, kind="FreeSize")
    put(logic_by_params(header=free, spare=[GOOD, BAD]), folder / "base" / NAME)
    put(logic_by_params(header=free, spare=[OTHER, BAD | {"StaggerU": 4}]), folder / "night/x.yaml")
    assert "Files that lose a banned kernel: 1" in night_here(folder, ban=BY_VALUE)
    assert depths(release / "logic" / NAME) == [16, 64]
    assert "every call of its problem" in cli("prune", folder / "base", folder / "out", "--ban", "*", status=1)


def test_a_follower_loses_the_twin_and_a_member_with_its_own_tuning_keeps_it(folder, release, cli):
    follower = as_bf16(logic_by_params(*USUAL))
    bad = kernel(BAD).id
    assert bad not in [each.id for each in kernels_of(follower)]
    put(follower, folder / "base" / BF16)
    night_here(folder, ban=[{"kernel": bad, "reason": "r"}])
    assert depths(release / "logic" / BF16) == [64]
    assert ledger_of(release).query("file == @BF16")["reason"].str.contains("banned: r; now served by").sum() == 2
    cli("prune", folder / "base", folder / "out", "--ban", bad)
    assert depths(folder / "out" / BF16) == [64]
    put(replace(follower, rows=follower.rows[:2]), folder / "base" / BF16)
    night_here(folder, ban=[{"kernel": bad, "reason": "r"}])
    assert depths(release / "logic" / BF16) == [32, 64]


def test_a_member_with_a_ban_of_its_own_goes_on_following(folder, release):
    settings = {"ban": [BY_VALUE[0] | {"file": "*BBS*"}], "convert": {"create": ["BBS"]}}
    night_here(folder, **settings)
    assert (depths(release / "logic" / NAME), depths(release / "logic" / BF16)) == ([32, 64], [64])
    shutil.copyfile(release / "logic" / BF16, folder / "base" / BF16)
    put(logic_by_params((1024, OTHER, 5.0)), folder / "night/x.yaml")
    night_here(folder, **settings)
    assert sides(release / "logic" / BF16) == [64, 1024]


def test_a_fitted_library_never_picks_a_banned_kernel(folder, release, cli):
    """The new kernel is not installed, so 128 and 140 wait. One had the banned kernel, and the other was near it."""
    cli("compile", folder / "base", folder / "installed")
    put(logic_by_params((128, OTHER, 40.0), (140, OTHER, 40.0)), folder / "night/x.yaml")
    night_here(folder, ban=BY_VALUE, compile={"fit": "installed"})
    assert ledger_of(release)["library"].tolist() == ["held", "held", "live"]
    for library, depth in ((folder / "installed", 32), (release / "library", 64)):
        selector = Selector.open(library, "gfx942")
        call = call_for(CLASSIC, selector.target(CLASSIC))
        assert all(f"MT64x64x{depth}" in each.name for each in selector.select(call, list(map(cube, (128, 140, 512)))))


def test_a_ban_fails_where_the_other_kernel_waits_for_a_rebuild(folder, cli):
    put(logic_by_params(*USUAL[:2], header=LITE), folder / "base" / NAME)
    cli("compile", folder / "base", folder / "installed")
    put(logic_by_params((128, OTHER, 40.0), header=LITE), folder / "night/x.yaml")
    with pytest.raises(InputError, match="no kernel until a rebuild"):
        night_here(folder, ban=BY_VALUE, compile={"fit": "installed"})


@pytest.mark.slow
def test_the_gate_counts_removed_rows(folder):
    assert "gates.max_removed: 2 rows removed, of 0" in run_night(folder, ban=BY_VALUE, gates={"max_loss": 1}, status=1)
    night_here(folder, ban=BY_VALUE, gates={"max_loss": 1, "max_removed": 2})


@pytest.mark.parametrize(("ban", "words"), [({"file": "x"}, "ban every kernel"), ({"kernel": "k12"}, "is no id")])
def test_a_ban_that_makes_no_sense_is_refused(folder, ban, words):
    with pytest.raises(InputError, match=words):
        night_here(folder, ban=[ban | {"reason": "r"}])


def test_a_damaged_partial_can_still_be_skipped(folder, release):
    damaged = put(logic_by_params(*USUAL, header=TN), folder / "night/tn.yaml")
    damaged.write_text(damaged.read_text().replace("DepthU: 64", "DepthU: [64"))
    assert "skipped: tn.yaml" in night_here(folder, ban=BY_VALUE, on_bad_input="skip")
    assert depths(release / "logic" / NAME) == [64]


def test_the_command(folder, cli):
    base, out = folder / "base", folder / "out"
    printed = cli("prune", base, out, "--ban", "DepthU=32, MatrixInstruction=[16, 16, 16, 1]", "--ban", "nothing*")
    assert "[128, 128, 1, 128] its kernel is banned: DepthU=32" in printed
    assert f"now served by {kernel(GOOD).id}" in printed and "name nothing* matches nothing" in printed
    assert sides(out / NAME) == [64]
    assert "matches nothing" in cli("prune", base, out, "--ban", "*", "--ban-architecture", "gfx90a")
    cli("prune", base / NAME, folder / "one.json", "--ban", kernel(BAD).id)
    assert sides(folder / "one.json") == [64]
    assert "not understood" in cli("prune", base, out, "--ban", "DepthU=", status=1)
    assert "Give --ban" in cli("prune", base, out, "--ban-file", "x", status=1)


def test_a_hold_on_a_row_of_the_base_says_that_it_still_ships(folder, release):
    put(logic_by_params((128, BAD, 95.0), (512, OTHER, 95.0)), folder / "night/x.yaml")
    holds = [{"size": list(cube(side)), "reason": "r"} for side in (128, 512, 64)]
    printed = night_here(folder, hold=holds)
    assert ["still ships" in reason and "`ban`" in reason for reason in ledger_of(release)["reason"]] == [True, False]
    assert "Held rows that still ship: 1" in printed
    assert "fits it. A row that the base already has still ships" in printed


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_banned_kernel_is_in_no_output(tmp_path, seed):
    chance = random.Random(seed)
    dialect = chance.choice(["tensile", "tensilelite"])
    nearest = "Euclidean" if dialect == "tensile" else "GridBased"
    kinds = [nearest, "Equality", *["FreeSize"] * (dialect == "tensilelite")]
    headers = [made.header(types=types, dialect=dialect, kind=kind) for types in ("HHS", "F8SS") for kind in kinds]

    def some(header, *sure):
        rows = [(side, chance.choice([GOOD, BAD, OTHER]), chance.randrange(40, 60)) for side in range(64, 400, 64)]
        rows = [] if header.kind == "FreeSize" else [*sure, *chance.sample(rows, 3)]
        return logic_by_params(*rows, header=header, spare=[GOOD, BAD])

    for header in headers:
        types = "HHS" if header.problem["DataType"] == 4 else "F8SS"
        put(some(header, (8, GOOD, 1)), tmp_path / f"base/{header.kind}/{NAME.replace('HHS', types)}")
    for node in range(4):
        put(some(chance.choice(headers)), tmp_path / f"night/{node}.yaml")
    by_id = [{"kernel": kernel(BAD, header).id} for header in headers]
    bans = chance.choice([by_id, [{"name": "*x32_*"}], [{"where": BAD}]])
    settings = {
        "ban": [ban | {"reason": "r"} for ban in bans],
        "prune": chance.choice(["none", "touched"]),
        "convert": {"create": "all"},
        "merge": {"policy": chance.choice(["winner", "forced"])},
    }
    night_here(tmp_path, output="used")
    assert any(b"x32_" in data for data in contents(tmp_path / "used/current/library").values())
    night_here(tmp_path, output="used", **settings)
    night_here(tmp_path, Shares(3, 2, 2), output="fresh", **settings)
    outputs = contents(tmp_path / "used/current")
    assert outputs == contents(tmp_path / "fresh/current")
    assert sum(name.startswith("logic/") for name in outputs) > len(headers)
    for name, data in outputs.items():
        if name.startswith(("logic/", "library/")) or name.endswith("contested.json"):
            assert b"MT64x64x32" not in data, name
