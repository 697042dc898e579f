import cProfile
import math
import pstats

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, cube, labels, outcomes, table, toy
from tunemerge.api import InputError, MergeSettings, Partial, dumps, loads, merge, prune, remove_sizes, trim
from tunemerge.logic.kernels import kernels_of
from tunemerge.util.frozen import freeze

FORCED = MergeSettings(policy="forced")
MATRIX = {"MatrixInstruction": [16, 16, 4, 1]}
LONG = (64, 64, 1, 64, 80, 80, 80, 80)


def merged_table(base, *partials, **options):
    return table(prune(merge(base, *partials, **options).logic))


def test_faster_rows_replace_and_new_sizes_are_added():
    base = toy([(300, "a", 11.0), (200, "b", 9.0), (100, "b", 8.0)], {"a": {}, "idle": {}, "b": {}})
    merged = merge(base, toy([(200, "c", 50.0), (300, "d", 50.0), (900, "d", 50.0)]))
    assert outcomes(merged) == ["replaced", "replaced", "added"]
    assert table(prune(merged.logic)) == [(300, "d", 50.0), (200, "c", 50.0), (100, "b", 8.0), (900, "d", 50.0)]
    assert labels(prune(merged.logic)) == ["c", "d", "b"]  # b keeps its position


def test_merging_a_file_into_itself_only_drops_the_unused():
    base = toy([(1, "a", 5.0), (2, "b", 6.0)], {"a": {}, "idle": {}, "b": {}})
    merged = merge(base, base)
    assert outcomes(merged) == ["unchanged"] * 2
    assert merged.logic is base
    assert labels(prune(base)) == ["a", "b"]
    assert [each.params["SolutionIndex"] for each in prune(base).solutions] == [0, 1]


def test_rows_go_by_position_where_upstreams_tests_go_by_solution_index():
    partial = toy([(1, "first", 20.0)], {"first": {"SolutionIndex": 1}, "second": {"SolutionIndex": 0}})
    assert merged_table(toy([(1, "old", 10.0)]), partial) == [(1, "first", 20.0)]


@pytest.mark.parametrize(
    ("old", "new", "settings", "winner", "reason"),
    [
        (90.0, 10.0, MergeSettings(), "old", "slower"),
        (90.0, 90.0, MergeSettings(), "old", "tied with the base"),
        (100.0, 102.0, MergeSettings(min_gain=0.02), "old", "faster by no more than min_gain"),
        (100.0, 102.1, MergeSettings(min_gain=0.02), "new", "faster"),
        (90.0, 10.0, FORCED, "new", "forced"),
        (90.0, 0.0, FORCED, "new", "forced"),
        *(
            (0.0, unmeasured, MergeSettings(), "new", "the base row is unmeasured")
            for unmeasured in (0, math.nan, math.inf)
        ),
        (0.0, 0.0, MergeSettings(unproven="keep"), "old", "the base row is unmeasured"),
        (0.0, 9.0, MergeSettings(unproven="keep"), "old", "the base row is unmeasured"),
        *(
            (5.0, unmeasured, MergeSettings(), "old", "unmeasured, against a measured row")
            for unmeasured in (0, math.nan, math.inf)
        ),
        *(
            (unmeasured, 0.01, MergeSettings(min_gain=0.5), "new", "the base row is unmeasured")
            for unmeasured in (0, math.nan, math.inf)
        ),
    ],
)
def test_who_wins_a_size(old, new, settings, winner, reason):
    merged = merge(toy([(1, "old", old)]), toy([(1, "new", new)]), settings=settings)
    assert table(merged.logic)[0][1] == winner
    assert merged.ledger[0].reason == reason


def test_the_best_of_all_incoming_rows_wins_even_when_forced():
    partials = toy([(1, "best", 30.0), (1, "worse", 20.0), (2, "x", 3.0), (2, "y", 4.0)]), toy([(1, "worst", 10.0)])
    merged = merge(toy([(1, "old", 90.0)]), *partials, settings=FORCED)
    assert table(merged.logic) == [(1, "best", 30.0), (2, "y", 4.0)]
    assert sorted(outcomes(merged)) == ["added", "rejected", "rejected", "rejected", "replaced"]


def test_repeated_base_rows_stay_and_the_best_is_the_one_to_beat():
    base = toy([(1, "best", 90.0), (1, "spare", 20.0)])
    assert merged_table(base, toy([(1, "new", 50.0)])) == table(base)
    assert merged_table(base, toy([(1, "new", 95.0)])) == [(1, "new", 95.0), (1, "spare", 20.0)]


def test_a_repeated_row_goes_only_if_it_would_hide_the_new_one():
    base = toy([(1, "best", 90.0), (1, "spare", 20.0), (1, "slow", 5.0)])
    assert merged_table(base, toy([(1, "new", 10.0)]), settings=FORCED) == [(1, "new", 10.0), (1, "slow", 5.0)]


def test_in_a_grid_every_repeat_would_hide_the_new_row():
    grid = replace(LITE, kind="GridBased")
    base = toy([(1, "slow", 5.0), (2, "other", 5.0), (1, "best", 20.0)], header=grid)
    assert merged_table(base, toy([(1, "new", 30.0)], header=grid)) == [(2, "other", 5.0), (1, "new", 30.0)]


def test_a_row_written_without_its_efficiency_is_hidden_by_every_repeat():
    base, partial = toy([(1, "best", 20.0), (1, "slow", 5.0)]), toy([(1, "new", 30.0)])
    assert merged_table(base, partial, settings=MergeSettings(keep_efficiency=False)) == [(1, "new", 0.0)]


def test_forcing_a_row_that_the_base_has_as_a_slower_repeat_makes_it_the_choice():
    base = toy([(1, "best", 20.0), (1, "spare", 10.0)])
    assert merged_table(base, toy([(1, "spare", 10.0)]), settings=FORCED) == [(1, "spare", 10.0)]
    assert merged_table(base, toy([(1, "best", 20.0)]), settings=FORCED) == table(base)


def test_a_narrower_row_must_also_pass_min_gain_unless_forced():
    base, partial = toy([(1, "wide", 100.0)]), toy([(1, "narrow", 101.0)], {"narrow": {"AssertBetaValue": 1}})
    assert outcomes(merge(base, partial, settings=MergeSettings(min_gain=0.02))) == ["rejected"]
    assert outcomes(merge(base, partial, settings=replace(FORCED, min_gain=0.02))) == ["added"]


def test_min_gain_is_said_to_have_no_effect_when_forced():
    assert replace(FORCED, min_gain=0.02).without_effect() == ["min_gain has no effect, since the policy is forced."]
    assert FORCED.without_effect() == MergeSettings(min_gain=0.02).without_effect() == []


def test_leading_dimensions_do_not_make_another_size():
    base = toy([(LONG, "old", 10.0), ((9, 9, 1, 9, 9, 9, 9, 9), "old", 10.0)])
    partial = toy([((64, 64, 1, 64, 96, 96, 96, 96), "new", 20.0)])
    assert merged_table(base, partial) == [(64, "new", 20.0), table(base)[1]]
    assert merged_table(base, partial, settings=MergeSettings(trim=False)) == table(base) + table(partial)


def test_trimming_keeps_the_fastest_where_upstream_keeps_the_first():
    logic = toy([(LONG, "slow", 1.0), (7, "slow", 2.0), (64, "slow", 0.0), ((*cube(64), 1, 1, 1, 1), "fast", 9.0)])
    assert table(trim(logic)) == [(7, "slow", 2.0), (64, "fast", 9.0)]
    short = toy([(1, "a", 1.0), (2, "a", 2.0)])
    assert dumps(trim(short)) == dumps(short)


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [(5.0, 4.0, "first"), (5.0, 5.0, "first"), (math.nan, 0.5, "second"), (0.5, math.inf, "first")],
)
def test_trimming_keeps_the_first_of_a_tie_and_prefers_any_measurement(first, second, kept):
    assert [row[1] for row in table(trim(toy([(LONG, "first", first), (64, "second", second)])))] == [kept]


def test_trimming_leaves_the_text_of_a_short_row():
    text = dumps(toy([(1, "a", 5.0), (LONG, "a", 6.0)])).replace(b"[0, 5.0]", b"[0, 5.000]")
    assert b"[0, 5.000]" in dumps(trim(loads(text)))


def test_removing_a_size_takes_all_its_rows_and_its_kernel():
    logic = prune(remove_sizes(toy([(LONG, "a", 1.0), (7, "b", 2.0), (64, "a", 3.0)]), {cube(64)}))
    assert (table(logic), labels(logic)) == ([(7, "b", 2.0)], ["b"])


def test_all_eight_numbers_of_a_range_are_its_size():
    header = replace(LITE, kind="Range")
    low, high = (1, 64, 1, 64, 1, 1, 1, 512), (1, 64, 1, 64, 1, 1, 513, -1)
    merged = merged_table(
        toy([(low, "a", 1.0)], header=header), toy([(high, "b", 1.0), (low, "b", 2.0)], header=header)
    )
    assert merged == [(low, "b", 2.0), (high, "b", 1.0)]


@pytest.mark.parametrize(
    ("incoming", "expected"),
    [
        ([(1, "m2", 2.0), (1, "v2", 5.0)], [(1, "m", 3.0), (1, "v", 6.0), (2, "v", 9.0)]),
        ([(1, "m2", 4.0), (1, "v2", 7.0)], [(1, "m2", 4.0), (1, "v2", 7.0), (2, "v", 9.0)]),
        ([(2, "m2", 1.0)], [(1, "m", 3.0), (1, "v", 6.0), (2, "v", 9.0), (2, "m2", 1.0)]),
    ],
)
def test_matrix_and_other_kernels_do_not_compete(incoming, expected):
    base = toy([(1, "m", 3.0), (1, "v", 6.0), (2, "v", 9.0)], {"m": MATRIX})
    assert merged_table(base, toy(incoming, {"m2": MATRIX})) == expected


@pytest.mark.parametrize(
    "condition",
    [{"AssertBetaValue": 0}, {"AssertAlphaValue": 2}, {"AssertCEqualsD": True}, {"AssertStrideAEqual": {1: 4096}}],
)
def test_a_narrower_kernel_never_evicts_a_wider_one(condition):
    def result(speed, header=CLASSIC, **options):
        return merged_table(
            toy([(1, "wide", 50.0)], header=header),
            toy([(1, "narrow", speed)], {"narrow": condition}, header),
            **options,
        )

    assert result(51.0) == [(1, "wide", 50.0), (1, "narrow", 51.0)]
    assert result(49.0) == result(49.0, settings=FORCED) == [(1, "wide", 50.0)]
    assert result(51.0, LITE) == [(1, "wide", 50.0)]  # in Equality logic only the fastest row is ever tried


def test_conditions_that_ask_for_nothing_are_no_conditions():
    plain = {"AssertBetaValue": False, "AssertStrideAEqual": {0: 1, 1: -1}, "AssertSizeEqual": {0: 1}}
    assert merged_table(toy([(1, "old", 5.0)]), toy([(1, "new", 6.0)], {"new": plain})) == [(1, "new", 6.0)]


def test_other_units_are_bad_input_until_a_scale_is_given():
    base, partial = toy([(1, "old", 95.0)]), toy([(1, "new", 5000.0), (2, "new", 4000.0)], path="gflops.yaml")
    with pytest.raises(InputError, match=r"gflops.yaml.*units differ.*efficiency_scale"):
        merge(base, partial)
    assert merged_table(base, Partial(partial, "x", 0.01)) == [(1, "old", 95.0), (2, "new", 40.0)]
    assert merged_table(base, partial, settings=FORCED)[0] == (1, "new", 5000.0)
    assert list(merge(base, partial, skip_bad=True).skipped) == ["gflops.yaml"]


def test_units_are_also_compared_between_partials():
    partials = [toy([(2, "a", speed)], path=f"{speed}.yaml") for speed in (80.0, 81.0, 9000.0)]
    assert list(merge(toy([(1, "a", 5.0)]), *partials, skip_bad=True).skipped) == ["9000.0.yaml"]


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ({"KernelNameMin": "x", "SolutionNameMin": "x"}, {"KernelNameMin": "y", "SolutionIndex": 7}, True),
        ({"SourceSwap": True}, {"SourceSwap": 1}, True),
        ({"WorkGroupMapping": 8}, {}, True),
        ({"StaggerU": 0, "StaggerUStride": 64, "_staggerStrideShift": 2}, {"StaggerU": 0, "StaggerUMapping": 1}, True),
        ({"StaggerU": 4, "StaggerUStride": 64}, {"StaggerU": 4}, False),
        ({"AssertBetaValue": False}, {"AssertBetaValue": 0}, False),
        ({"NeverSeen": 0}, {}, False),
    ],
)
def test_when_two_solutions_are_one(first, second, is_same):
    base, partial = toy([(1, "k", 1.0)], {"k": first}), toy([(2, "k", 1.0)], {"k": second})
    merged = merge(base, partial).logic
    assert len(merged.solutions) == (1 if is_same else 2)
    assert merged.solutions[0] is base.solutions[0]
    assert (kernels_of(base)[0].id == kernels_of(partial)[0].id) == is_same
    both = toy([(1, "a", 1.0), (2, "b", 1.0)], {"a": first | {"Label": "k"}, "b": second | {"Label": "k"}})
    assert len(prune(both).solutions) == len(merged.solutions)


@pytest.mark.parametrize(("kind", "is_read"), [("Equality", True), ("Equality", False), ("FreeSize", True)])
def test_of_two_spellings_of_a_kernel_the_same_one_is_written_in_any_order(kind, is_read):
    header = replace(LITE, kind=kind)
    partials = [made.logic(header, [{"SourceSwap": value}], [(cube(1), 0, 5.0)]) for value in (True, 1)]
    if is_read:
        partials = [loads(dumps(each)) for each in partials]
    base = toy(header=header)
    assert dumps(merge(base, *partials).logic) == dumps(merge(base, *partials[::-1]).logic)


def test_a_new_solution_is_numbered_by_its_position():
    merged = merge(toy([(1, "a", 5.0)]), toy([(3, "c", 5.0), (2, "b", 5.0)])).logic
    assert [(each.params["Label"], each.params["SolutionIndex"]) for each in merged.solutions] == [
        ("a", 0),
        ("b", 1),
        ("c", 2),
    ]


def test_a_kernel_id_never_changes():
    assert kernels_of(toy([(1, "k", 1.0)], {"k": {"DepthU": 32, "SourceSwap": True}}))[0].id == "kfe97e80baf5f"


def test_a_clash_of_types_is_reported():
    merged = merge(toy([(1, "k", 1.0)], {"k": {"SourceSwap": 1}}), toy([(1, "k", 2.0)], {"k": {"SourceSwap": True}}))
    assert "SourceSwap has another type" in merged.ledger[0].reason


@pytest.mark.parametrize("kind", ["FreeSize", "Prediction"])
def test_files_without_a_table_merge_as_a_union(kind):
    header = replace(LITE, kind=kind)
    merged = prune(merge(toy([], {"a": {}, "b": {}}, header), toy([], {"b": {}, "c": {}}, header)).logic)
    assert labels(loads(dumps(merged))) == ["a", "b", "c"]


def test_a_decision_tree_is_carried_through_and_takes_no_partial():
    model = freeze([{"features": [], "region": [], "trees": [{"solution": 1, "tree": []}]}])
    trees = toy([], {"a": {}, "b": {}}, replace(CLASSIC, format="dict", kind="DecisionTree"), model=model)
    assert prune(trees) is trees
    with pytest.raises(InputError, match="DecisionTree cannot be merged"):
        merge(trees, trees)


def test_pruning_honours_range_rules_and_tile_selection():
    kernels = {label: {} for label in ("idle", "row", "idle2", "tile", "range")}
    logic = toy([(1, "row", 1.0)], kernels, range_rules=freeze([[-1, [[64, 4], [-1, 1]]]]), tile_selection=(3,))
    pruned = loads(dumps(prune(logic)))
    assert labels(pruned) == ["tile", "row", "range"]
    assert (pruned.tile_selection, pruned.range_rules) == ((0,), ((-1, ((64, 2), (-1, 1))),))


def test_the_version_becomes_the_higher_one():
    def version(base, partial):
        files = (
            toy([(side, "a", 1.0)], header=replace(CLASSIC, version=own)) for side, own in enumerate((base, partial))
        )
        return loads(dumps(merge(*files).logic)).header.version

    assert version("4.9.0", "4.10.0") == version("4.10.0", "4.9.0") == "4.10.0"


def test_without_efficiencies_the_real_ones_still_decide():
    settings, partial = MergeSettings(keep_efficiency=False), toy([(1, "new", 6.0), (2, "new", 4.0)])
    merged = merge(toy([(1, "old", 5.0), (2, "old", 5.0)]), partial, settings=settings)
    assert table(merged.logic) == [(1, "new", 0.0), (2, "old", 5.0)]
    assert outcomes(merge(merged.logic, partial, settings=settings)) == ["unchanged", "rejected"]


def test_a_solution_of_another_type_is_refused_wherever_it_stands():
    other = made.header(DataType=7).problem
    partial = toy(
        [(1, "good", 2.0), (2, "bad", 2.0)], {"good": {"ProblemType": CLASSIC.problem}, "bad": {"ProblemType": other}}
    )
    with pytest.raises(InputError, match=r"solution 1 is for another problem type.*DataType 7 against 4"):
        merge(toy([(1, "a", 1.0)]), partial)


def test_a_partial_full_of_foreign_solutions_is_told_the_first_three():
    foreign = {label: {"ProblemType": made.header(DataType=7).problem} for label in "abcde"}
    (faults,) = merge(toy(), toy([], foreign, path="x.yaml"), skip_bad=True).skipped.values()
    assert [fault.partition(" is ")[0] for fault in faults] == [f"x.yaml: solution {at}" for at in range(3)]


def test_partials_with_different_faults_are_all_named():
    partials = toy(header=replace(CLASSIC, cu_count=80), path="x.yaml"), toy([(1, "a", 900.0)], path="y.yaml")
    with pytest.raises(InputError, match=r"(?s)x.yaml: does not belong to toy.yaml \(cu_count 80 against None.*y.yaml"):
        merge(toy([(1, "a", 1.0)]), *partials)


@pytest.mark.parametrize("into_dict", [True, False])
def test_a_solution_keeps_its_meaning_between_formats(into_dict):
    as_dict = {"header": replace(LITE, format="dict"), "defaults": freeze({"StaggerU": 4, "DepthU": 128})}
    as_list = {"header": LITE}
    base = toy([(1, "old", 1.0)], **(as_dict if into_dict else as_list))
    partial = toy([(2, "new", 1.0)], {"new": {"DepthU": 128}}, **(as_list if into_dict else as_dict))
    merged = loads(dumps(merge(base, partial).logic))
    assert merged.header.format == base.header.format
    assert merged.solutions[1].params["StaggerU"] == (32 if into_dict else 4)
    assert kernels_of(merged)[1].identity == kernels_of(partial)[0].identity
    assert ("ProblemType" in merged.solutions[1].params) != into_dict
    assert outcomes(merge(merged, partial)) == ["unchanged"]


def test_tensiles_dict_format_takes_rows_into_its_nested_table():
    base = toy([(1, "old", 1.0)], header=replace(CLASSIC, format="dict"))
    text = dumps(merge(base, toy([(2, "new", 2.0)])).logic)
    assert table(loads(text)) == [(1, "old", 1.0), (2, "new", 2.0)]
    assert b"ProblemType: derive" in text


def test_held_rows_are_rejected_with_their_reason():
    partial = Partial(toy([(1, "new", 9.0), (2, "new", 9.0)]), "node", held_sizes={cube(1): "noisy"})
    merged = merge(toy([(1, "old", 5.0)]), partial)
    assert [(entry.outcome, entry.reason) for entry in merged.ledger] == [
        ("rejected", "held back: noisy"),
        ("added", "new size"),
    ]


def test_the_work_for_repeats_of_one_size_grows_with_their_number():
    def calls(count):
        base = toy([(1, "a", 50 + at / count) for at in range(count)])
        partial = toy([(1, "b", 50 + at / count / 2) for at in range(count)])
        profile = cProfile.Profile()
        profile.runcall(merge, base, partial)
        return pstats.Stats(profile).total_calls

    assert calls(400) < 5 * calls(100)
