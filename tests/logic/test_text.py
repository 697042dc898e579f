"""Reading whatever is whole, refusing whatever is not, and keeping the text."""

import difflib
import json
import random
import subprocess

import pytest
import yaml
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, REAL, cube, labels, needs_real_data, table, toy
from tunemerge.api import InputError, dumps, load, loads, merge, prune, remove_sizes
from tunemerge.logic import tree
from tunemerge.review.patch import file_patch
from tunemerge.util import files
from tunemerge.util.frozen import thaw

SHAPE = {"WorkGroup": [16, 16, 1], "ProblemType": CLASSIC.problem}
CLEAN = dumps(toy([(1, "a", 1.5), (2, "b", 2)], {"a": SHAPE, "b": SHAPE})).decode()


class Indented(yaml.SafeDumper):
    def increase_indent(self, flow=False, indentless=False):
        return super().increase_indent(flow, False)


STYLES = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final break": CLEAN.rstrip(),
    "markers and comments": "# title\n\n---\n" + CLEAN.replace("\n- ", "\n# note\n- ") + "...\n",
    "blank lines": CLEAN.replace("\n", "\n\n"),
    "trailing spaces": CLEAN.replace("\n", "  \n"),
    "letter case": CLEAN.replace("false", "False").replace("true", "TRUE"),
    "dashes on their own line": CLEAN.replace("\n- - ", "\n-\n  - "),
    "all block": yaml.safe_dump(yaml.safe_load(CLEAN), default_flow_style=False),
    "indented by four": yaml.dump(yaml.safe_load(CLEAN), Dumper=Indented, indent=4, default_flow_style=None),
    "json": json.dumps(yaml.safe_load(CLEAN), indent=1),
}


def changed_lines(old, new):
    lines = difflib.unified_diff(old.decode().splitlines(), new.decode().splitlines(), n=0, lineterm="")
    return [line for line in list(lines)[2:] if not line.startswith("@@")]


@pytest.mark.parametrize("style", STYLES)
def test_any_way_of_saving_means_the_same_and_survives(style):
    data = STYLES[style].encode()
    logic, clean = loads(data), loads(CLEAN.encode())
    assert (logic.header, logic.rows) == (clean.header, clean.rows)
    assert [each.params for each in logic.solutions] == [each.params for each in clean.solutions]
    assert dumps(logic) == data
    as_base = dumps(prune(merge(logic, toy([(1, "c", 2.0), (3, "c", 1.0)])).logic))
    assert table(loads(as_base)) == [(1, "c", 2.0), (2, "b", 2), (3, "c", 1.0)]
    assert yaml.safe_load(as_base)[5][1] == thaw(clean.solutions[1].params)
    base = toy([(9, "z", 1.0)])
    as_partial = dumps(merge(base, logic).logic)
    assert yaml.safe_load(as_partial) == yaml.safe_load(dumps(merge(base, clean).logic))


def test_a_windows_base_stays_one_and_a_windows_partial_gives_clean_bytes():
    windows, partial = loads(STYLES["windows"].encode()), toy([(3, "c", 1.0)])
    clean = loads(CLEAN.encode())
    assert dumps(merge(windows, partial).logic) == b"\xef\xbb\xbf" + dumps(merge(clean, partial).logic).replace(
        b"\n", b"\r\n"
    )
    assert dumps(merge(partial, windows).logic) == dumps(merge(partial, clean).logic)


def test_a_new_row_adds_only_its_lines_and_comments_stay():
    old = CLEAN.replace("[2, 2, 1, 2]", "[2, 2, 1, 2] # keep me").encode()
    new = dumps(merge(loads(old), toy([(3, "a", 1e-05), (2, "a", 3.0)], {"a": SHAPE})).logic)
    assert b"[2, 2, 1, 2] # keep me\n    - [0, 3.0]" in new
    assert sorted(changed_lines(old, new)) == [
        "+    - [0, 1.0e-05]",
        "+    - [0, 3.0]",
        "+  - - [3, 3, 1, 3]",
        "-    - [1, 2]",
    ]


@pytest.mark.slow
def test_replacing_a_kernel_in_a_large_file_changes_only_it_and_its_row():
    kernels = made.many_kernels(CLASSIC, 850, random.Random(1))
    old = dumps(made.logic(CLASSIC, kernels[1:], [(cube(at + 1), at, 50.0) for at in range(849)]))
    new = dumps(prune(merge(loads(old), made.logic(CLASSIC, kernels[:1], [(cube(300), 0, 60.0)])).logic))
    differing = [a for a, b in zip(old.splitlines(), new.splitlines(), strict=True) if a != b]
    assert len(old) > 4_000_000
    assert 2 <= len(differing) <= 15


def test_an_anchor_outlives_the_solution_that_defined_it():
    text = dumps(
        toy(
            [(1, "a", 1.0), (2, "b", 1.0), (3, "c", 1.0), (4, "d", 1.0)],
            dict(zip("abcd", [{"WorkGroup": [8, 8, 1]}] * 4, strict=True)),
        )
    )
    text = text.replace(b"[8, 8, 1]", b"*id001").replace(b"*id001", b"&id001 [8, 8, 1]", 1)
    pruned = dumps(prune(remove_sizes(loads(text), {cube(1)})))
    assert (pruned.count(b"&id001"), pruned.count(b"*id001")) == (1, 2)
    assert [each["WorkGroup"] for each in yaml.safe_load(pruned)[5]] == [[8, 8, 1]] * 3
    elsewhere = dumps(merge(toy([(9, "z", 1.0)]), remove_sizes(loads(text), {cube(1)})).logic)
    assert [each.get("WorkGroup") for each in yaml.safe_load(elsewhere)[5]] == [None] + [[8, 8, 1]] * 3


def test_an_empty_table_and_an_empty_list_of_solutions_can_be_filled_and_emptied():
    filled = loads(dumps(merge(toy(), toy([(1, "a", 1.0)])).logic))
    assert table(filled) == [(1, "a", 1.0)]
    assert labels(loads(dumps(prune(remove_sizes(filled, {cube(1)}))))) == []


@pytest.mark.parametrize(
    "header", [CLASSIC, LITE, replace(LITE, format="dict"), replace(CLASSIC, format="dict", kind="Equality")]
)
def test_a_file_cut_anywhere_is_refused_or_has_all_its_rows(header):
    whole = toy([(1, "a", 1.5), (2, "b", 22.5)], header=header)
    data, refused = dumps(whole), 0
    for length in range(len(data)):
        try:
            assert table(loads(data[:length], "cut.yaml")) == table(whole)
        except InputError as error:
            assert str(error).startswith("cut.yaml: ")
            refused += 1
    assert refused > len(data) - 40


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("[1, 2]", "[5, 2]"), r"row 2 \(size \[2, 2, 1, 2\]\) points at solution 5.*0 to 1"),
        (CLEAN.replace("[1, 2]", "[-1, 2]"), "points at solution -1"),
        (CLEAN.replace("[1, 2]", "[1, 1e3]"), "row 2 has the efficiency '1e3'"),
        (CLEAN.replace("[1, 2]", "[1, 1.0e3]"), "row 2 has the efficiency '1.0e3'"),
        (CLEAN.replace("[1, 2]", "[1, 1e-03]"), "row 2 has the efficiency '1e-03'"),
        (CLEAN.replace("[2, 2, 1, 2]", "[2, 2]"), "row 2 has the size"),
        (CLEAN.replace("  - Label: b", "\t- Label: b"), "Replace the tab"),
        (CLEAN.replace("Label: b", "Label:\u00a0b"), "no-break space"),
        (CLEAN.replace("Label: b", "Label: [b"), r"unreadable YAML.*line \d+"),
        (CLEAN.replace("- gfx942", "- mi300"), "architecture 'mi300'"),
        (CLEAN + CLEAN, "has 22 items"),
        (dumps(toy(header=replace(LITE, format="dict"))).decode() * 2, "stands twice"),
        ("", "empty"),
        ("[" * 100_000, "nested more than 64"),
        ("- " * 5_000 + "x", "nested more than 64"),
        ("- &a0 [1, 2]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)), "aliases expand"),
        ("- &a [*a]", "nested more than 64"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_input_is_named(text, message):
    with pytest.raises(InputError, match=f"^bad.yaml: .*{message}"):
        loads(text.encode(), "bad.yaml")


def test_other_encodings_and_huge_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="Save the file as UTF-8"):
        loads(CLEAN.encode("utf-16"))
    with open(tmp_path / "huge.yaml", "wb") as huge:
        huge.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        load(tmp_path / "huge.yaml")


def test_git_applies_the_patch_of_any_edit(tmp_path):
    chance, patch, expected = random.Random(3), b"", {}
    for number in range(150):
        old = CLEAN.encode().splitlines(keepends=True)
        new = list(old)
        for _ in range(chance.randrange(1, 6)):
            at = chance.randrange(len(new))
            new[at : at + chance.randrange(4)] = chance.choices([*old, b"x\r\n", b"\n"], k=chance.randrange(4))
        old_data, new_data = (b"".join(lines)[: chance.choice([None, -1])] for lines in (old, new))
        name = chance.choice(["plain", 'with "quote" é']) + f"{number}.yaml"
        if number % 10:
            (tmp_path / name).write_bytes(old_data)
        patch += file_patch(name, old_data if number % 10 else None, new_data)
        expected[name] = new_data
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=tmp_path, check=True)
    assert {name: (tmp_path / name).read_bytes() for name in expected} == expected


@pytest.mark.slow
@needs_real_data
def test_real_files_read_as_pyyaml_reads_them_and_save_unchanged():
    paths = [path for folder in ("compile", "logic-2026", "merge") for path in tree.list_yaml(REAL / folder).values()]
    for path in paths:
        data = files.read_bytes(path)
        logic = loads(data)
        assert dumps(logic) == data
        if len(data) < 120_000:
            document = yaml.load(data, yaml.CSafeLoader)
            stored = document[5] if isinstance(document, list) else document["Solutions"]
            assert [thaw(each.params) for each in logic.solutions] == [thaw(logic.defaults) | each for each in stored]
    assert len(paths) > 70
