"""The solutions of a large file stay text. That changes what the work costs, and nothing else."""

import os
import random

import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, NAME, contents, cube, put, tuned
from tunemerge.api import InputError, dumps, loads, merge, prune
from tunemerge.checks.logic import check_logic
from tunemerge.compiler.names import join_names
from tunemerge.compiler.unit import translate
from tunemerge.logic import tree
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.text import batches
from tunemerge.logic.text.layout import has_anchors
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import target_for
from tunemerge.util import digests, files
from tunemerge.util.cache import Cache
from tunemerge.util.errors import Faults
from tunemerge.util.frozen import freeze

pytestmark = pytest.mark.usefixtures("all_files_are_large")


def many(count=9, header=CLASSIC, **parts):
    kernels = [made.kernel(header, WorkGroupMapping=1 + at, NonTemporalC=at // 4) for at in range(count)]
    return replace(made.logic(header, kernels, [(cube(64 + 64 * at), at, 50.0) for at in range(count)]), **parts)


TEXT = dumps(many()).decode()
LAYOUTS = {
    "list": TEXT,
    "dict": dumps(many(header=replace(LITE, format="dict"), defaults=freeze({"StaggerU": 32, "New": 1}))).decode(),
    "comments": "\ufeff# \u00a9 R&D\n" + TEXT.replace("\n  - ", "\n  # \u00b5 *x\n  - ", 5),
    "returns": TEXT.replace("\n", "\r\n"),
    "margin": "".join(f"  {line}" for line in TEXT.splitlines(keepends=True)),
    "anchors": TEXT.replace("WorkGroup: [", "WorkGroup: &a [", 1),
    "repeated key": TEXT.replace("    WorkGroupMapping: 5", "    WorkGroupMapping: 77\n    WorkGroupMapping: 5"),
    "mixed types": TEXT.replace("NonTemporalC: 1", "NonTemporalC: true\n    AssertOld: 0", 1),
    "cannot compile": TEXT.replace("NonTemporalC: 2", "NonTemporalC: 2\n    AssertNew: 1"),
}


@pytest.fixture
def parsed(monkeypatch):
    """The texts of the solutions that are parsed in batches."""
    texts, parse = [], batches.parse_solutions
    monkeypatch.setattr(batches, "parse_solutions", lambda own, *rest: texts.extend(own) or parse(own, *rest))
    return texts


def compiled(logic, target=None):
    target = target or target_for(logic.header)
    try:
        unit, summary = translate(logic, target, CustomKernels())
    except InputError as error:
        return error.faults
    names = join_names(unit.names, target, [column.key for column in target.name_columns])
    return replace(unit, names=names), summary


def all_that_follows(data, cache):
    logic = loads(data, NAME, cache=cache)
    keys = {key for each in loads(data).solutions for key in each.params} | {"Absent"}
    looked_up = [{key: each.params.get(key) for key in keys} for each in logic.solutions]
    ids = [kernel.ids for kernel in kernels_of(logic)]
    merged = prune(merge(logic, tuned(128, 4096, header=logic.header, speed=60.0, DepthU=64)).logic)
    return looked_up, ids, compiled(logic), check_logic(logic, NAME), dumps(logic), dumps(merged), compiled(merged)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_all_that_follows_from_a_file_is_the_same_with_no_cache_a_cold_one_and_a_warm_one(layout):
    data, cache = LAYOUTS[layout].encode(), Cache.for_commands()
    expected = all_that_follows(data, None)
    assert all_that_follows(data, cache) == expected
    assert all_that_follows(data, cache) == expected


def test_only_the_batch_that_has_changed_is_parsed(parsed):
    def use(text):
        logic = loads(text.encode(), cache=Cache.for_commands())
        return [kernel.id for kernel in kernels_of(logic)], compiled(logic), check_logic(logic, NAME)

    before = use(TEXT)
    assert len(parsed) == 9
    assert use(TEXT) == before and len(parsed) == 9
    assert use(TEXT.replace("WorkGroupMapping: 3", "WorkGroupMapping: 33")) != before
    assert len(parsed) == 9 + 2


@pytest.mark.parametrize(("old", "new"), [("New: 1", "New: 2"), ("gfx942", "gfx90a")], ids=["default", "header"])
def test_the_same_solutions_are_worked_out_again_where_they_mean_something_else(old, new):
    cache = Cache.for_commands()
    all_that_follows(LAYOUTS["dict"].encode(), cache)
    changed = LAYOUTS["dict"].replace(old, new).encode()
    assert all_that_follows(changed, cache) == all_that_follows(changed, None)


def test_a_damaged_solution_is_refused_though_the_rest_of_its_file_is_known():
    cache = Cache.for_commands()
    loads(TEXT.encode(), cache=cache)
    for _ in range(2):
        with pytest.raises(InputError, match="unreadable YAML"):
            loads(TEXT.replace("WorkGroupMapping: 5", "WorkGroupMapping: [5").encode(), cache=cache)


@pytest.mark.parametrize("seed", range(3))
def test_merge_writes_what_the_api_does_night_after_night(cli, tmp_path, seed):
    chance, base = random.Random(seed), put(many(), tmp_path / "base" / NAME)
    for night in range(4):
        sides = [64 * each for each in chance.sample(range(1, 13), 3)]
        partial = put(tuned(*sides, speed=55.0 + night, WorkGroupMapping=chance.randrange(1, 14)), tmp_path / NAME)
        expected = dumps(prune(merge(loads(base.read_bytes()), loads(partial.read_bytes())).logic))
        cli("merge", base.parent, partial, base.parent)
        assert contents(base.parent) == {NAME: expected}


def test_a_scan_reads_only_the_files_that_have_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLED_NS", -(10**9))
    paths = [put(tuned(64), tmp_path / name) for name in ("a.yaml", "b.yaml")]
    tree.scan(tmp_path, Faults(), tree.cache_for(tmp_path))
    status = paths[1].stat()
    put(tuned(32), paths[1])
    os.utime(paths[1], ns=(status.st_atime_ns, status.st_mtime_ns))
    read, read_bytes = [], files.read_bytes
    monkeypatch.setattr(files, "read_bytes", lambda path: read.append(path) or read_bytes(path))
    found = tree.scan(tmp_path, Faults(), tree.cache_for(tmp_path))
    assert read == [str(paths[1])]
    assert [file.digest for file in found] == list(map(files.file_digest, paths))


@pytest.mark.parametrize("line", ["a: 1  # *x, &y", "# - &a", "a: R&D * 2", "a: 'x, *y'", 'a: ["&x", "\\", *y"]'])
def test_a_mark_in_a_comment_or_a_string_is_no_anchor(line):
    assert not has_anchors(line)
    text = TEXT.replace("    WorkGroupMapping: 9", f"    {line}\n    WorkGroupMapping: 9")
    logic = loads(text.encode())
    assert logic.origin.regular
    assert line in dumps(prune(replace(logic, rows=logic.rows[1:]))).decode()


@pytest.mark.parametrize(
    "line", ["a: &x 1", "- *x", "a: [1,*x]", "a: !!int &x 1", "  &x 1", "a: {it's: &x 1, b: it's}"]
)
def test_an_anchor_or_an_alias_is_found_wherever_a_value_may_start(line):
    assert has_anchors(f"# &\n{line}\nb: 1")
