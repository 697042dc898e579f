"""Damaged input ends in a result or an InputError. TUNEMERGE_FUZZ=100 runs a hundred times as many rounds."""

import json
import math
import os
import random
import zlib
from contextlib import suppress

import msgspec
import pytest
import yaml
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, cube, put
from tunemerge.api import InputError, dumps, loads, merge, prune, remove_sizes
from tunemerge.cli import main
from tunemerge.compiler.unit import translate
from tunemerge.formats.calls import read_workload
from tunemerge.formats.cells import MAX_DIMENSION
from tunemerge.formats.tables import read_table
from tunemerge.logic.text import read
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.registry import choose_target
from tunemerge.util.cache import Cache
from tunemerge.util.frozen import freeze
from tunemerge.util.packing import pack

SCALE = int(os.environ.get("TUNEMERGE_FUZZ", "1"))
SEED = os.environ.get("TUNEMERGE_FUZZ_SEED", "")
VALUES = [None, True, False, 0, 1, -1, 3, 2**31, 2**63, -1.5, 1e300, math.nan, math.inf, "", "x", "0", "Range", "\0"]
VALUES += [[], [0], [[]], [-1, 0], ["x"], [None], {}, {0: 1}, {"x": []}, {"type": "And"}, [[1, [[2, 0]]]]]
MARKS = [*"-:#[]{},&*!|>'\"?%\t\n\r \0\x85\u2028\ufeff", "- ", ": ", "\n  ", "\n- ", " # x", "\n# x\n", "\n...\n"]
MARKS += ["&a ", "*a", "<<: ", "|\n    x", "null", ".nan", "1e5", "2020-01-01", "!!set {x}", "!!binary aGk=", "-1"]
MARKS += ["0", "9" * 25, "9" * 5000, "\N{SUPERSCRIPT TWO}", "..", ";", "\\ud800", "\n---\n", "e-5", "e5"]


def chances(name, rounds):
    """Each round has its own seed, which a failure shows, so that it can be run again alone."""
    for number in range(rounds * SCALE):
        seed = f"{name}{SEED}-{number}"
        yield seed, random.Random(seed)


def damaged_value(value, chance):
    """A copy with one part replaced, removed or repeated."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.08:
        return chance.choice(VALUES)
    copy = value.copy()
    keys = list(copy) if isinstance(copy, dict) else range(len(copy))
    key = chance.choices(keys, [4 if isinstance(copy[key], dict | list) else 1 for key in keys])[0]
    roll = chance.random()
    if roll < 0.08:
        del copy[key]
    elif roll < 0.12 and isinstance(copy, list):
        copy.insert(key, copy[key])
    else:
        copy[key] = damaged_value(copy[key], chance)
    return copy


def damaged_text(text, chance):
    lines = text.splitlines(keepends=True) or [""]
    # The ends of a logic file hold most of its structure.
    at = chance.choice([chance.randrange(len(lines)), -chance.randrange(min(len(lines), 16)) - 1])
    line = lines[at]
    cut = chance.randrange(len(line) + 1)
    mark = chance.choice(MARKS)
    lines[at] = chance.choice(
        [
            "",
            line * 2,
            " " + line,
            line[1:],
            chance.choice(lines) + line,
            line[:cut] + mark + line[cut:],
            line[:cut] + mark + "\n",
            line.rstrip() + mark + "\n",
            line.partition(": ")[0] + ": " + mark + "\n",
        ]
    )
    text = "".join(lines)
    return text[: chance.randrange(len(text) + 1)] if chance.random() < 0.03 else text


def sample(header, *depths, **parts):
    kernels = [made.kernel(header, DepthU=depth) for depth in depths]
    length = 2 if header.kind == "Range" else 1
    rows = [(cube(depth) * length, at, float(depth)) for at, depth in enumerate(depths)]
    return replace(made.logic(header, kernels, rows if header.kind != "FreeSize" else ()), **parts)


SAMPLES = {
    "tensile": sample(CLASSIC, 16, 32, range_rules=((8, ((-1, 1),)),), tile_selection=(1,)),
    "tensile-dict": sample(replace(CLASSIC, format="dict", cu_count=80), 16, 32),
    "lite": sample(replace(LITE, kind="GridBased"), 16, 32),
    "lite-free": sample(replace(LITE, kind="FreeSize"), 16, 32),
    "lite-dict": sample(replace(LITE, format="dict", kind="Range"), 16, 32, defaults=freeze({"StaggerU": 32})),
}


def damaged_logic(text, document, chance):
    roll = chance.random()
    if roll < 0.15:
        return json.dumps(damaged_value(document, chance)), "x.json"
    if roll < 0.5:
        options = {"indent": chance.choice([2, 2, 4]), "default_flow_style": None, "sort_keys": False}
        text = yaml.dump(damaged_value(document, chance), Dumper=yaml.CSafeDumper, **options)
    for _ in range(chance.randrange(roll >= 0.5, 3)):
        text = damaged_text(text, chance)
    return text, "x.yaml"


def meaning(logic):
    """As text, in which NaN equals itself and true is not 1."""
    solutions = [sorted(each.params.items()) for each in logic.solutions]
    return repr((logic.header, solutions, logic.rows, logic.range_rules, logic.tile_selection))


def outcome(data, name, cache=None):
    try:
        return meaning(loads(data, name, cache=cache))
    except InputError as error:
        assert str(error).startswith(name)
        return None


class WholeReader(read._Reader):
    """Leaves every value to the YAML parser."""

    def __init__(self, data, path):
        super().__init__(data, path)
        if not self.is_json:
            self.parse_whole()
            self.blocks = {}


def check_logic(data, name, partial):
    with suppress(InputError):
        read.peek(data, name)
    piecewise = outcome(data, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(read, "_Reader", WholeReader)
        assert outcome(data, name) == piecewise
    cache = Cache.for_commands()
    assert outcome(data, name, cache) == outcome(data, name, cache) == piecewise  # cold, and then warm
    if piecewise is None:
        return
    logic = loads(data, name)
    assert read.peek(data, name) == logic.header or "nan" in repr(logic.header)
    assert dumps(logic) == dumps(loads(data, name, cache=cache)) == data
    for edit in (
        lambda: remove_sizes(logic, {cube(16), cube(16) * 2}),
        lambda: merge(logic, partial).logic,
        lambda: merge(partial, logic).logic,
    ):
        try:
            edited = prune(edit())
        except InputError:
            continue
        assert meaning(loads(dumps(edited), edited.path)) == meaning(edited)
    with suppress(InputError):
        pack(logic.header)
        pack(translate(logic, choose_target("auto", {name: logic.header}), CustomKernels.find(None, name)))


@pytest.mark.parametrize("name", SAMPLES)
def test_logic(all_files_are_large, name):
    text = dumps(SAMPLES[name]).decode()
    document, partial = yaml.safe_load(text), loads(dumps(sample(SAMPLES[name].header, 64)))
    for seed, chance in chances(name, 60):
        damaged, path = damaged_logic(text, document, chance)
        try:
            check_logic(damaged.encode(), path, partial)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.parametrize("name", SAMPLES)
def test_logic_in_commands(cli, tmp_path, name):
    good, bad = put(SAMPLES[name], tmp_path / "good.yaml"), tmp_path / "bad.yaml"
    document = yaml.safe_load(good.read_text())
    for seed, chance in chances(name, 8):
        bad.write_text(yaml.dump(damaged_value(document, chance), Dumper=yaml.CSafeDumper, sort_keys=False))
        for words in (["compile", bad, tmp_path / "out"], ["diff", good, bad], ["show", bad, "--solutions"]):
            status = main(list(map(str, words)))
            assert status == 0 or "error: " in cli.capsys.readouterr().err, seed


CLEAN = dumps(SAMPLES["tensile"]).decode()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[16, 16, 1, 16]", "[16, 16\n, 1, 16]"),
        ("\n- [2, 3, 0, 1]", "\u2028- [2, 3, 0, 1]"),
        ("ComputeDataType: 0", "ComputeDataType: " + "9" * 25),
        ("4.33.0", "4.33." + "9" * 5000),
        ("      DataType: 4", "      DataType: x\n      0: 1"),
    ],
    ids=["flow at the margin", "another line break", "a huge number", "a huge version", "a bad own type"],
)
def test_what_fuzzing_found_in_logic(old, new):
    assert old in CLEAN
    check_logic(CLEAN.replace(old, new).encode(), "x.yaml", loads(dumps(sample(CLASSIC, 64))))


def test_a_default_whose_name_is_not_text_is_refused():
    with pytest.raises(InputError, match="DefaultSolution has a parameter whose name is not text"):
        loads(dumps(SAMPLES["lite-dict"]).replace(b"StaggerU: 32", b"0: 1"))


@pytest.mark.parametrize("metric", ["a\0b", "a/../../b", "a" * 300])
def test_a_header_that_makes_no_file_name_is_refused(cli, tmp_path, metric):
    path = put(sample(replace(CLASSIC, metric=metric), 16), tmp_path / "x.yaml")
    assert f"{path}: its header gives" in cli("compile", path, tmp_path / "out", status=1)


SIZE_LISTS = [
    'title\nm,n,batch,k,note\n1,2,3,4,"a\nb"\n# c\n"1,024",2.0,3,4,\n1..5,2,3,4,x\n',
    "M;N;K;note\r\n1;2;3;x\r\n4;5;6;y\r\n",
    "1 2 3 4\n5 6 7 8\n",
    "./rocblas-bench -f gemm --transposeA T -m 1 -n 2 -k 3\nhipblaslt-bench -m 4 -n 5 -k 6 --batch_count 7\n",
    "- { rocblas_function: \"rocblas_sgemm\", transA: 'N', transB: 'N', M: 8, N: 9, K: 10 }\n",
]


@pytest.mark.slow
def test_size_lists(tmp_path):
    path = tmp_path / "sizes.csv"
    for seed, chance in chances("sizes", 1500):
        text = chance.choice(SIZE_LISTS)
        for _ in range(chance.randrange(1, 4)):
            text = damaged_text(text, chance)
        path.write_bytes(text.encode())
        for read_sizes in (lambda path: read_workload(path).calls, lambda path: read_table(path, ["note"])):
            try:
                sizes = [each[0] for each in read_sizes(path)]
            except InputError as error:
                assert str(error).startswith(str(path)), seed
            else:
                assert all(len(size) == 4 and 0 <= min(size) <= max(size) <= MAX_DIMENSION for size in sizes), seed


def damaged_library(data, is_compressed, chance):
    if chance.random() < 0.85:
        value = msgspec.msgpack.decode(zlib.decompress(data) if is_compressed else data)
        data = pack(damaged_value(value, chance))
        return zlib.compress(data) if is_compressed else data
    at = chance.randrange(len(data))
    return data[:at] + chance.randbytes(chance.randrange(3)) + data[at + chance.choice([0, 1, 1, len(data)]) :]


@pytest.mark.parametrize(
    ("header", "options"),
    [
        (CLASSIC, ["--layout", "merged"]),
        (replace(LITE, kind="GridBased"), []),
        (made.header("gfx950", dialect="tensilelite"), []),
    ],
    ids=["merged", "lazy", "compressed"],
)
def test_libraries(cli, tmp_path, header, options):
    old, new, good, bad = (tmp_path / name for name in ("old", "new", "good", "bad"))
    logic = sample(header, 16, 32)
    problem = put(logic, old / "x.yaml")
    more = [made.kernel(header, DepthU=16, WorkGroupMapping=2), made.kernel(header, DepthU=128)]
    put(merge(logic, made.logic(header, more, [(cube(8), 0, 1.0), (cube(9), 1, 1.0)])).logic, new / "x.yaml")
    sizes = tmp_path / "sizes.csv"
    sizes.write_text("m,n,batch,k\n16,16,1,16\n100,200,3,400\n")
    cli("compile", old, good, *options)
    cli("compile", old, bad, *options)
    commands = [
        ["show", bad, "--solutions"],
        ["diff", good, bad],
        ["select", bad, "--problem", problem, "--sizes", sizes, "--explain"],
        ["compile", new, tmp_path / "out", "--fit", bad, "--fit-logic", old],
    ]
    for words in commands:
        cli(*words)
    paths = sorted(bad.rglob("*.dat*"))
    for seed, chance in chances(header.kind, 20):
        path = chance.choice(paths)
        data = path.read_bytes()
        path.write_bytes(damaged_library(data, path.suffix == ".zlib", chance))
        for words in commands:
            status = main(list(map(str, words)))
            errors = cli.capsys.readouterr().err
            assert status == 0 or (errors.startswith("error: ") and str(bad) in errors), (seed, errors)
        path.write_bytes(data)
