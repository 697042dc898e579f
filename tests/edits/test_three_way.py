"""Rule 10 for one file."""

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, cube, labels, table, toy
from tunemerge.api import InputError, MergeSettings, dumps, loads, merge_edit
from tunemerge.edits.conflicts import ThreeVersions
from tunemerge.edits.file import merge_versions
from tunemerge.logic.headers import foreign_solutions
from tunemerge.logic.kernels import kernels_of
from tunemerge.util.frozen import freeze

ROWS = [(1, "a", 10.0), (2, "a", 20.0), (3, "b", 30.0)]
FREE = replace(LITE, kind="FreeSize")
DICT = replace(LITE, format="dict")


def merged(base, edited, old, **options):
    """As it is read again once saved."""
    return loads(dumps(merge_edit(base, edited, old, **options).logic), allow_retired=True)


def with_text(logic, old, new):
    text = dumps(logic).decode()
    assert old in text
    return loads(text.replace(old, new).encode(), logic.path, allow_retired=True)


def values(logic, key):
    return {solution.params["Label"]: solution.params.get(key) for solution in logic.solutions}


def test_rows_are_added_moved_and_removed_whatever_their_figures():
    base = toy([(9, "z", 90.0), *ROWS])
    edited = toy([(2, "c", 5.0), (1, "a", 10.0), (4, "a", 0.0)])
    result = merge_edit(base, edited, toy(ROWS))
    assert table(result.logic) == [(9, "z", 90.0), (1, "a", 10.0), (2, "c", 5.0), (4, "a", 0.0)]
    assert labels(result.logic) == ["z", "a", "c"]
    assert [(entry.size[0], entry.outcome) for entry in result.ledger] == [
        (2, "replaced"),
        (3, "removed"),
        (4, "added"),
    ]


def test_what_the_edit_leaves_alone_stays_as_the_base_has_made_it():
    base = toy([(1, "fixed", 1.0), (3, "b", 30.0)])
    assert table(merged(base, toy([*ROWS, (4, "b", 4.0)]), toy(ROWS))) == [*table(base), (4, "b", 4.0)]


def test_a_renumbered_copy_is_no_edit():
    base = toy([*ROWS, (4, "c", 4.0)])
    result = merge_edit(base, toy(ROWS[::-1]), toy(ROWS))
    assert (result.logic, result.ledger) == (base, [])


def test_only_the_lines_of_the_edit_change():
    base = with_text(toy(ROWS), "[0, 20.0]", "[0, 20.0]  # by hand")
    edited = toy([(3, "b", 31.0), *ROWS[:2]])
    assert dumps(merge_edit(base, edited, toy(ROWS)).logic) == dumps(base).replace(b"30.0", b"31.0")


def test_undoing_puts_rows_and_kernels_back_in_their_places():
    old, edited = toy(ROWS), toy([(1, "a", 10.0), (3, "c", 33.0)])
    assert dumps(merge_edit(edited, old, edited).logic) == dumps(old)


@pytest.mark.parametrize(
    ("ours", "theirs", "settings", "winner"),
    [
        (40.0, 50.0, MergeSettings(), "e"),
        (50.0, 40.0, MergeSettings(), "m"),
        (50.0, 40.0, MergeSettings(policy="forced"), "e"),
        (40.0, 41.0, MergeSettings(min_gain=0.1), "m"),
    ],
)
def test_measured_rows_of_both_sides_go_by_the_policy(ours, theirs, settings, winner):
    result = merge_edit(toy([(1, "m", ours)]), toy([(1, "e", theirs)]), toy([(1, "a", 99.0)]), settings=settings)
    assert (labels(result.logic), result.conflicts) == ([winner], [])
    assert result.ledger[0].outcome == ("replaced" if winner == "e" else "rejected")


@pytest.mark.parametrize("policy", ["winner", "forced"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([(3, "m", 0.0)], [(3, "e", 0.0)]),
        ([(3, "m", 40.0)], [(3, "e", 0.0)]),
        ([(3, "m", 0.0)], [(3, "e", 40.0)]),
        ([(3, "m", 40.0)], []),
        ([], [(3, "e", 40.0)]),
        ([(3, "m", 20.0)], [(3, "e", 30.0)]),  # the old figure, copied
    ],
)
def test_anything_else_is_a_conflict_that_either_side_can_win(ours, theirs, policy):
    base, edited, old = toy(ROWS[:2] + ours), toy(ROWS[:2] + theirs, path="edited.yaml"), toy(ROWS)
    settings = MergeSettings(policy=policy)
    with pytest.raises(InputError, match=r"toy\.yaml: size 3x3x1x3") as caught:
        merge_edit(base, edited, old, settings=settings)
    assert all(kernels_of(side)[1].id in str(caught.value) for side in (base, edited) if len(side.rows) == 3)
    for name, side in (("base", base), ("edited", edited)):
        result = merge_edit(base, edited, old, settings=settings, on_conflict=name)
        assert (table(result.logic), labels(result.logic)) == (table(side), labels(side))
        assert [conflict.size for conflict in result.conflicts] == [cube(3)]
        assert "conflict" in result.ledger[0].reason


def test_figures_in_other_units_settle_nothing():
    with pytest.raises(InputError, match="size 1x1x1x1"):
        merge_edit(toy([(1, "m", 40.0)]), toy([(1, "e", 40000.0)]), toy([(1, "a", 9.0)]))


def test_the_same_change_on_both_sides_is_no_conflict():
    base = toy([(1, "c", 0.0), (5, "d", 0.0)])
    result = merge_edit(base, toy([(5, "d", 0.0), (1, "c", 0.0)]), toy(ROWS))
    assert result.logic is base
    assert {entry.outcome for entry in result.ledger} == {"unchanged"}


def test_rows_of_one_size_for_other_calls_are_merged_apart():
    kernels = {"n": {"AssertBetaValue": 1}, "n2": {"AssertBetaValue": 1}}
    old, base, edited = (
        toy([(1, one, 0.0), (1, two, 0.0)], {two: kernels[two]}) for one, two in (("a", "n"), ("b", "n"), ("a", "n2"))
    )
    assert table(merged(base, edited, old)) == [(1, "b", 0.0), (1, "n2", 0.0)]


def test_a_kernel_that_is_edited_in_place_changes_for_the_bases_new_rows_too():
    old = toy(ROWS, {"a": {"DepthU": 16}})
    base = toy([(7, "z", 7.0), *ROWS, (8, "a", 8.0)], {"z": {}, "a": {"DepthU": 16}})
    edited = toy(ROWS, {"a": {"DepthU": 32}})
    result = merge_edit(base, edited, old)
    assert dumps(result.logic) == dumps(base).replace(b"DepthU: 16", b"DepthU: 32")
    assert [entry.size[0] for entry in result.ledger if entry.outcome == "replaced"] == [1, 2, 8]
    other_way = merged(edited, base, old)
    assert (sorted(table(other_way)), values(other_way, "DepthU")["a"]) == (sorted(table(base)), 32)
    assert len(other_way.solutions) == 3


def test_a_kernel_that_takes_a_freed_place_is_no_edit_in_place():
    old, edited = toy([(1, "a", 0.0)]), toy([(1, "c", 0.0)])
    result = merge_edit(toy([(1, "a", 0.0), (2, "a", 0.0)]), edited, old)
    assert table(result.logic) == [(1, "c", 0.0), (2, "a", 0.0)]
    assert "rows of the base still use it" in result.notes[0]


@pytest.mark.parametrize("sides", [[1], [1, 2]])
@pytest.mark.parametrize("figure", [70.0, 0.0])
def test_rows_that_are_pointed_elsewhere_by_hand_take_no_new_size_of_the_other_side_along(sides, figure):
    def logic(label, *more):
        tile = {"MacroTile0": 64, "MacroTile1": 64, "DepthU": 16}
        return toy([*((side, label, 10.0 * side) for side in sides), *more], {label: tile})

    old, by_hand, grown = logic("a"), logic("b"), logic("a", (7, "a", figure))
    for result in (merge_edit(grown, by_hand, old), merge_edit(by_hand, grown, old)):
        assert table(result.logic) == [*table(by_hand), (7, "a", figure)]
        assert kernels_of(old)[0].id in result.notes[0]


def test_a_renamed_kernel_stays_one_where_both_sides_made_it():
    old, edited, base = (toy([(1, label, 10.0), (2, label, 20.0)]) for label in "abb")
    base, edited = toy([*table(base), (7, "b", 7.0)]), toy([*table(edited), (8, "b", 8.0)])
    result = merge_edit(base, edited, old)
    assert (sorted(table(result.logic)), labels(result.logic)) == (sorted({*table(base), *table(edited)}), ["b"])
    assert result.notes == []


def test_a_note_names_each_new_size_that_gets_the_other_sides_edit_of_its_kernel():
    old, edited = toy(ROWS, {"a": {"DepthU": 16}}), toy(ROWS, {"a": {"DepthU": 32}})
    grown = toy([*ROWS, (8, "a", 8.0), (9, "b", 9.0)], {"a": {"DepthU": 16}})
    for result in (merge_edit(grown, edited, old), merge_edit(edited, grown, old)):
        assert ["reaches the other side's rows for 8x8x1x8." in note for note in result.notes] == [True]
    for base in (old, toy(table(grown), {"a": {"DepthU": 32}})):
        assert merge_edit(base, edited, old).notes == []


def test_a_retune_that_keeps_the_name_is_no_edit_in_place():
    old, edited = toy([(1, "a", 5.0)], {"a": {"DepthU": 16}}), toy([(1, "a", 6.0)], {"a": {"DepthU": 32}})
    result = merged(toy([(1, "a", 5.0), (2, "a", 7.0)], {"a": {"DepthU": 16}}), edited, old)
    assert [result.solutions[row.position].params["DepthU"] for row in result.rows] == [32, 16]


@pytest.mark.parametrize("other_edit", [{"DepthU": 64}, {"DepthU": 16, "StaggerU": 8}])
def test_two_edits_of_one_kernel_are_a_conflict_and_never_a_mix(other_edit):
    old, base, edited = (toy(ROWS, {"a": params}) for params in ({"DepthU": 16}, {"DepthU": 32}, other_edit))
    with pytest.raises(
        InputError, match=r"of size 1x1x1x1, 2x2x1x2: the base has .* DepthU 32, .* with (DepthU 64|Stag)"
    ):
        merge_edit(base, edited, old)
    assert dumps(merged(base, edited, old, on_conflict="edited")) == dumps(edited)
    assert merge_edit(base, edited, old, on_conflict="base").logic is base


def test_an_edit_of_most_kernels_goes_with_other_edits_and_removals():
    rows = [(side, label, 0.0) for side, label in enumerate("abc", 1)]
    old, swept = toy(rows), toy(rows, {label: {"New": 1} for label in "abc"})
    other = toy([rows[0], (4, "x", 0.0)], {"a": {"DepthU": 64}})
    for result in (merge_edit(other, swept, old), merge_edit(swept, other, old)):
        assert table(result.logic) == table(other)
        assert (values(result.logic, "New"), values(result.logic, "DepthU")) == (
            {"a": 1, "x": None},
            {"a": 64, "x": None},
        )
        assert "changes New in most kernels" in result.notes[0]
    with pytest.raises(InputError, match="size 2x2x1x2"):  # the sweep may be a fix that the other kernel needs too
        merge_edit(toy([rows[0], (2, "x", 0.0)]), swept, old)


def test_an_edit_of_one_kernel_conflicts_with_the_removal_of_its_size():
    old, edited = toy(ROWS), toy(ROWS, {"a": {}, "b": {"DepthU": 32}})
    with pytest.raises(InputError, match="size 3x3x1x3: the base has no row"):
        merge_edit(toy(ROWS[:2]), edited, old)


def test_a_second_copy_that_the_edit_adds_keeps_its_spelling():
    twin = {"Label": "a", "SolutionNameMin": "other", "DirectToVgprA": False}
    old, edited = toy(ROWS), toy([*ROWS, (4, "twin", 4.0)], {"a": {}, "b": {}, "twin": twin})
    assert kernels_of(edited)[0].is_same(kernels_of(edited)[2])
    assert dumps(merged(old, edited, old)) == dumps(edited)
    assert dumps(merged(edited, old, edited)) == dumps(old)
    assert dumps(merged(edited, edited, old)) == dumps(edited)


def test_a_stale_figure_never_brings_an_edited_kernel_back():
    old, edited = toy(ROWS, {"a": {"DepthU": 16}}), toy(ROWS, {"a": {"DepthU": 32}})
    base = toy([(1, "fixed", 1.0), *ROWS[1:]], {"a": {"DepthU": 16}})
    assert table(merged(base, edited, old)) == table(base)


def test_names_and_types_come_along():
    old, edited = toy(ROWS, {"a": {"SourceSwap": 1}}), toy(ROWS, {"a": {"SourceSwap": True, "SolutionNameMin": "new"}})
    result = merged(toy([*ROWS, (4, "a", 4.0)], {"a": {"SourceSwap": 1}}), edited, old)
    assert (result.solutions[0].params["SourceSwap"] is True, result.solutions[0].name) == (True, "new")


def test_unused_solutions_follow_the_edit_and_are_otherwise_left():
    old = toy(ROWS, {"spare": {}, "kept": {}})
    assert sorted(labels(merged(old, toy(ROWS, {"kept": {}, "new": {}}), old))) == ["a", "b", "kept", "new"]


def test_a_kernel_goes_when_the_two_sides_take_its_last_rows():
    assert labels(merged(toy(ROWS[1:]), toy([ROWS[0], ROWS[2]]), toy(ROWS))) == ["b"]


def free(names, **kernels):
    return toy(kernels={name: kernels.get(name, {}) for name in names}, header=FREE)


def test_solutions_of_a_file_with_no_table_keep_their_order():
    assert labels(merged(free("abcx"), free("yac"), free("abc"))) == list("yacx")
    assert labels(merged(free("abcx"), free("cab"), free("abc"))) == list("cabx")
    assert values(merged(free("abcx"), free("yac"), free("abc")), "SolutionIndex") == {"y": 0, "a": 1, "c": 2, "x": 3}
    with pytest.raises(InputError, match="the order of the solutions"):
        merge_edit(free("bac"), free("cab"), free("abc"))


def test_a_solution_that_one_side_edits_and_the_other_removes_is_a_conflict():
    changed = free("ab", a={"DepthU": 64})
    with pytest.raises(InputError, match="the base has removed it"):
        merge_edit(free("b"), changed, free("ab"))
    assert values(merged(free("b"), changed, free("ab"), on_conflict="edited"), "DepthU") == {"a": 64, "b": None}
    assert labels(merged(changed, free("b"), free("ab"), on_conflict="edited")) == ["b"]


def test_header_edits_of_both_sides_are_merged():
    old = toy(ROWS, header=replace(CLASSIC, devices=("Device 1", "Device 2")))
    base = toy(ROWS, header=replace(CLASSIC, devices=("Device 1", "Device 3"), version="4.100.0", cu_count=80))
    edited = toy(
        ROWS,
        header=replace(CLASSIC, devices=(*old.header.devices, "Device 4"), version="4.99.0", metric="CUEfficiency"),
    )
    expected = replace(base.header, devices=("Device 1", "Device 3", "Device 4"), metric="CUEfficiency")
    assert merged(base, edited, old).header == expected
    assert merged(edited, base, old).header.version == "4.100.0"
    with pytest.raises(InputError, match="the header's cu_count: the base has 80, and the edit has 64"):
        merge_edit(base, toy(ROWS, header=replace(old.header, cu_count=64)), old)


def test_new_kernels_follow_the_other_sides_edit_of_the_problem_type():
    def typed(header, rows):
        return toy(rows, {label: {"ProblemType": header.problem} for _, label, _ in rows}, header)

    changed = typed(replace(LITE, problem=LITE.problem | {"UseScaleCD": True}), ROWS)
    more, old = typed(LITE, [*ROWS, (4, "c", 4.0)]), typed(LITE, ROWS)
    for result in (merged(more, changed, old), merged(changed, more, old)):
        assert (result.header, table(result), foreign_solutions(result)) == (changed.header, table(more), [])


def test_new_kernels_follow_a_problem_type_whose_true_becomes_1():
    def typed(value, rows):
        header = replace(LITE, problem=LITE.problem | {"UseScaleAlphaVec": value})
        return toy(rows, {label: {"ProblemType": header.problem} for _, label, _ in rows}, header)

    more = [*ROWS, (4, "c", 4.0)]
    assert dumps(merged(typed(1, ROWS), typed(True, more), typed(True, ROWS))) == dumps(typed(1, more))


@pytest.mark.parametrize(
    "other", [made.header(TransposeA=True), made.header("gfx90a"), made.header(kind="GridBased"), FREE]
)
def test_kernels_never_cross_to_another_problem(other):
    base, edited = toy([] if other is FREE else ROWS, header=other), toy([*ROWS, (4, "c", 4.0)])
    for sides in ((base, edited), (edited, base)):
        with pytest.raises(InputError, match="the whole file"):
            merge_edit(*sides, toy(ROWS))
    assert merged(toy(ROWS), base, toy(ROWS)).header == other


def test_range_rules_and_tile_selection_follow_their_kernels():
    old = toy(ROWS, tile_selection=[0])
    base = toy([(9, "z", 9.0), *ROWS], tile_selection=[1])
    edited = toy(ROWS, {"t": {}}, tile_selection=[0], range_rules=[[-1, [[5, 2], [-1, 0]]]])
    result = merged(base, edited, old)
    assert labels(result) == ["z", "a", "b", "t"]
    assert (result.tile_selection, result.range_rules) == ((3,), ((-1, ((5, 2), (-1, 3))),))
    with pytest.raises(InputError, match="the tile selection"):
        merge_edit(toy(ROWS, tile_selection=[1]), edited, old)


def forest(names, target, **kernels):
    header = replace(CLASSIC, format="dict", kind="DecisionTree", index_order=None)
    model = [{"trees": [{"solution": names.index(target), "tree": []}]}]
    return toy(kernels={name: kernels.get(name, {}) for name in names}, header=header, model=model)


def test_a_model_comes_with_its_solutions():
    old, edited = forest("ab", "a"), forest("cba", "b")
    result = merged(forest("ab", "a", b={"DepthU": 64}), edited, old)
    assert (result.model, values(result, "DepthU")) == (edited.model, {"c": None, "b": 64, "a": None})
    assert labels(result) == list("cba")
    with pytest.raises(InputError, match="the model"):
        merge_edit(forest("ab", "b"), edited, old)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_unknown_keys_and_the_licence_are_merged(newline):
    def version(rows, more, top=""):
        return loads((top + dumps(toy(rows, header=DICT)).decode() + more).replace("\n", newline).encode())

    old, base = version(ROWS, "Gone: 1\nBoth: {x: 1}\n"), version(ROWS[:1], "Gone: 1\nBoth: {x: 2}\n")
    result = merged(base, version(ROWS, "Both: {x: 1, y: 1}\nNew: 5  # why\n", "# Licence\n"), old)
    assert {key: result.origin.fields.get(key) for key in ("Gone", "Both", "New")} == {
        "Gone": None,
        "Both": {"x": 2, "y": 1},
        "New": 5,
    }
    assert dumps(result).startswith(f"# Licence{newline}".encode()) and b"# why" in dumps(result)
    with pytest.raises(InputError, match="the key Both x: the base has 2, and the edit has 3"):
        merge_edit(base, version(ROWS, "Both: {x: 3}\n"), old)


def test_a_comment_that_is_left_behind_is_named():
    result = merge_edit(toy(ROWS[:2]), with_text(toy(ROWS), "[0, 20.0]", "[0, 20.0] # checked"), toy(ROWS))
    assert "'# checked'" in result.notes[0]


def test_a_new_format_and_new_defaults_keep_every_kernels_meaning():
    kernels = {"a": {"StaggerU": 4}, "b": {"StaggerU": 4}}
    old, more = toy(ROWS, kernels, LITE), toy([*ROWS, (4, "c", 4.0)], kernels, LITE)
    converted = toy(ROWS, header=DICT, defaults=freeze({"StaggerU": 4}))
    for result in (merged(more, converted, old), merged(converted, more, old)):
        assert (result.header.format, table(result)) == ("dict", table(more))
        assert [kernel.id for kernel in kernels_of(result)] == [kernel.id for kernel in kernels_of(more)]


def test_logic_that_states_no_kind():
    def kindless(rows):
        return with_text(toy(rows, header=LITE), f"- {LITE.kind}\n", "")

    old, more = kindless(ROWS), kindless([*ROWS, (4, "c", 4.0)])
    assert dumps(merged(old, more, old)) == dumps(more)
    assert dumps(merged(more, toy(ROWS, header=LITE), old)) == dumps(toy(table(more), header=LITE))
    stated = toy(ROWS, header=LITE)
    with pytest.raises(InputError, match="has lost its last line"):
        merge_edit(stated, old, stated)
    assert dumps(merged(stated, old, stated, on_conflict="edited")) == dumps(old)


def test_a_removed_key_goes_however_often_it_stands():
    old = with_text(toy(ROWS, {"a": {"Odd": 1}}), "    Odd: 1\n", "    Odd: 1\n    Odd: 1\n")
    assert dumps(merged(old, toy(ROWS), old)) == dumps(toy(ROWS))


def test_a_new_kind_that_is_taken_keeps_the_bases_rows():
    base, edited = toy([*ROWS, (4, "c", 4.0)]), toy(ROWS, header=made.header(kind="GridBased"))
    result = merged(base, edited, toy(ROWS), on_conflict="edited")
    assert (result.header.kind, table(result)) == ("GridBased", table(base))


def test_logic_that_has_its_rounding_flag_where_the_kind_now_stands():
    header = replace(CLASSIC, fp16_alt=True, fp16_alt_round=True)
    moved = toy(ROWS, header=header)
    old, more = (
        with_text(toy(rows, header=header), "- null\n- Fp16AltImplR", "- Fp16AltImplR") for rows in (ROWS, ROWS[:2])
    )
    assert dumps(merged(more, moved, old)) == dumps(toy(ROWS[:2], header=header))


def test_a_held_size_keeps_its_row_and_its_kernel():
    old, edited = toy(ROWS, {"a": {"DepthU": 16}}), toy(ROWS, {"a": {"DepthU": 32}})
    result = merge_versions(ThreeVersions(old, edited, old), MergeSettings(), "stop", "", {cube(1): "why"})
    assert [result.logic.solutions[row.position].params["DepthU"] for row in result.logic.rows[:2]] == [16, 32]
    assert result.ledger[0].reason == "held back: why"


def test_the_policy_never_keeps_a_repeat_that_the_edit_removes():
    old = toy([(1, "a", 10.0), (1, "b", 20.0)])
    with pytest.raises(InputError, match="size 1x1x1x1"):
        merge_edit(toy([(1, "a", 10.0), (1, "m", 30.0)]), toy([(1, "e", 40.0)]), old)


def test_a_new_row_finds_the_kernel_that_the_base_has_made_by_an_edit():
    old, base = toy(ROWS, {"a": {"DepthU": 16}}), toy(ROWS, {"a": {"DepthU": 32}})
    edited = toy([*ROWS, (4, "c", 4.0)], {"a": {"DepthU": 16}, "c": {"DepthU": 32, "Label": "a"}})
    assert labels(merged(base, edited, old)) == ["a", "b"]


def test_a_key_that_the_edit_removes_does_not_take_the_bases_new_default():
    old, edited = toy(ROWS, {"a": {"StaggerU": 4}}, DICT), toy(ROWS, header=DICT)
    base = toy(ROWS, {"b": {"StaggerU": 32}}, DICT, defaults=freeze({"StaggerU": 4}))
    assert values(merged(base, edited, old), "StaggerU") == {"a": 32, "b": 32}
