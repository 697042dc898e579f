"""Which base file a partial belongs to, and what the user is told where it has no place."""

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE
from tunemerge.merging.pairing import pair

GRID = replace(LITE, kind="GridBased")
BIAS = made.header(dialect="tensilelite", UseBias=1)


@pytest.fixture
def place(listed, incoming):
    """Takes the base and the partials as path -> header. Returns the partials of each file, and the faults."""

    def run(base, partials, other_paths=(), **settings):
        pairs, faults = pair(
            [listed(*each) for each in base.items()],
            [incoming(*each, **settings) for each in partials.items()],
            other_paths,
        )
        return {each.path: [partial.file.path for partial in each.partials] for each in pairs}, faults

    return run


def test_pairs_come_in_order_of_path_with_their_header_and_their_bytes(listed, incoming):
    base = listed("b.yaml", LITE, size=100)
    newer = replace(LITE, version="9.0.0")
    partials = [incoming("1.yaml", newer, size=20), incoming("a.yaml", GRID, size=7), incoming("2.yaml", newer, size=3)]
    pairs, faults = pair([base, listed("untouched.yaml", BIAS)], partials)
    assert [(each.path, each.base, each.header, each.size) for each in pairs] == [
        ("a.yaml", None, GRID, 7),
        ("b.yaml", base, LITE, 123),
    ]
    assert faults == {}


@pytest.mark.parametrize(
    ("paths", "partial", "owner"),
    [
        (["a/x.yaml", "b/y.yaml"], "b/x.yaml", "a/x.yaml"),
        (["x.yaml", "y.yaml"], "y.json", "y.yaml"),
        (["a/x.yaml", "b/y.yaml"], "night/b/z.yaml", "b/y.yaml"),
        (["a/c/x.yaml", "b/c/x.yaml"], "night/b/c/x.yaml", "b/c/x.yaml"),
        (["a/c/x.yaml", "b/d/x.yaml"], "a/d/x.yaml", "b/d/x.yaml"),
        (["old/a/x.yaml", "a/x.yaml"], "a/x.yaml", "a/x.yaml"),
        (["old/x.yaml", "x.yaml"], "x.yaml", "x.yaml"),
    ],
)
def test_the_name_decides_and_then_the_folders_from_the_innermost_out(place, paths, partial, owner):
    assert place(dict.fromkeys(paths, LITE), {partial: LITE}) == ({owner: [partial]}, {})


def test_an_ambiguous_partial_is_told_some_of_its_candidates_and_the_others_go_on(place):
    base = {f"{folder}/x.yaml": LITE for folder in "abcde"} | {"a/y.yaml": LITE}
    pairs, faults = place(base, {"x.yaml": LITE, "y.yaml": LITE})
    assert pairs == {"a/y.yaml": ["y.yaml"]}
    assert faults == {
        "x.yaml": [
            "night/x.yaml: fits 5 base files with the same header (a/x.yaml, b/x.yaml, c/x.yaml, d/x.yaml). "
            "Give it the name and the folder of the one it is for."
        ]
    }


def test_partials_with_one_header_make_one_new_yaml_file_in_any_order(place):
    partials = {"1/y.yaml": replace(CLASSIC, schedule="aqua"), "2/x.json": CLASSIC}
    assert place({}, partials) == ({"aqua/x.yaml": ["1/y.yaml", "2/x.json"]}, {})
    assert place({}, dict(reversed(partials.items()))) == ({"aqua/x.yaml": ["2/x.json", "1/y.yaml"]}, {})


def test_a_place_is_taken_whatever_its_letter_case(place):
    pairs, faults = place({"Xy.yaml": LITE}, {"1/xY.yaml": GRID, "2/xY.yaml": GRID})
    assert (pairs, list(faults)) == ({}, ["1/xY.yaml", "2/xY.yaml"])
    assert faults["1/xY.yaml"] == [
        "night/1/xY.yaml: belongs to no base file, and its place xY.yaml is taken by a file with another header "
        "(kind GridBased against Equality). If the two are meant to be merged, correct the header or state `kind` "
        "for its source; if not, rename the partial."
    ]


def test_of_two_new_files_for_one_place_the_same_one_gets_it_in_any_order(place):
    partials = {"1/x.yaml": LITE, "2/x.yaml": BIAS}
    pairs, faults = place({}, partials)
    assert sorted([*pairs["gfx942/Equality/x.yaml"], *faults]) == list(partials)
    assert "its place gfx942/Equality/x.yaml is taken" in str(faults)
    assert place({}, dict(reversed(partials.items()))) == (pairs, faults)


def test_a_partial_waits_for_an_unreadable_base_file_of_its_name(place):
    pairs, faults = place({}, {"x.yaml": LITE, "y.yaml": GRID}, ["notes.yaml", "aqua/x.yaml"])
    assert pairs == {"gfx942/GridBased/y.yaml": ["y.yaml"]}
    assert faults == {
        "x.yaml": ["night/x.yaml: may belong to aqua/x.yaml, which is not readable logic. Mend that file first."]
    }


def test_every_partial_without_a_place_is_named(place):
    partials = {"a.yaml": CLASSIC, "b.yaml": GRID, "c.yaml": BIAS, "d.yaml": replace(LITE, kind="Range")}
    pairs, faults = place({"b.yaml": LITE, "d.yaml": LITE}, partials, ["c.yaml"])
    assert (pairs, list(faults)) == ({}, list(partials))


def test_a_new_file_needs_a_base_with_some_logic_of_its_dialect(place):
    assert place({"a.yaml": LITE}, {"x.yaml": CLASSIC})[1] == {
        "x.yaml": [
            "night/x.yaml: is tensile logic, and the base is tensilelite logic. "
            "Merge it into the tree of its own library."
        ]
    }
    assert place({"a.yaml": LITE, "b.yaml": CLASSIC}, {"x.yaml": GRID}) == ({"x.yaml": ["x.yaml"]}, {})
