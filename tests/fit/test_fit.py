import shutil

import msgspec
import pytest
from msgspec.structs import replace

import example_data as made
from helpers import CLASSIC, LITE, REAL, contents, cube, needs_real_data, put
from tunemerge.compiler import writer
from tunemerge.library import file_names, nodes, reader
from tunemerge.selection.calls import call_for
from tunemerge.selection.select import Selector

GRID = replace(LITE, kind="GridBased")
NEW = made.header("gfx950", dialect="tensilelite", kind="GridBased")


def logic(header, *rows):
    """A row is a side and its kernel's changes."""
    kernels = [made.kernel(header, **changes) for _, changes in rows]
    return made.logic(header, kernels, [(cube(side), at, 50.0) for at, (side, _) in enumerate(rows)])


class Installation:
    def __init__(self, cli, folder):
        self.cli, self.folder = cli, folder
        self.library, self.fitted = folder / "installed", folder / "fitted"

    def install(self, files, *options):
        for name, each in files.items():
            put(each, self.folder / "old" / name)
        shutil.copytree(self.folder / "old", self.folder / "new")
        self.cli("compile", self.folder / "old", self.library, *options)

    def fit(self, files, status=0):
        for name, each in files.items():
            put(each, self.folder / "new" / name)
        before = contents(self.library)
        printed = self.cli(
            "compile",
            self.folder / "new",
            self.fitted,
            "--fit",
            self.library,
            "--fit-logic",
            self.folder / "old",
            status=status,
        )
        assert contents(self.library) == before
        for name in before if not status else ():
            if not file_names.is_mapping(name):
                old, new = reader.read_library(self.library / name), reader.read_library(self.fitted / name)
                assert set(new.kernel_names.values()) == set(old.kernel_names.values())
                assert all(new.solution(index) == old.solution(index) for index in old.packed)
        return printed

    def records(self, library, header, sides):
        selector = Selector.open(library, header.architecture)
        choices = selector.select(call_for(header, selector.target(header)), list(map(cube, sides)))
        return [choice.library.solution(choice.index) for choice in choices]


@pytest.fixture
def site(cli, tmp_path):
    return Installation(cli, tmp_path)


@needs_real_data
@pytest.mark.parametrize("layout", ["lazy", "per-arch", "merged"])
@pytest.mark.parametrize("name", ["rocblas", "hipblaslt"])
def test_no_change_gives_upstreams_files_back(cli, tmp_path, name, layout):
    folder = REAL / "compile" / name
    cli("compile", folder / "logic", tmp_path, "--fit", folder / "expected" / layout, "--fit-logic", folder / "logic")
    assert contents(tmp_path) == contents(folder / "expected" / layout)


def test_the_order_in_which_the_library_was_built_does_not_matter(site, tmp_path):
    site.install({"a.yaml": logic(GRID, (64, {}), (128, {"DepthU": 32})), "b.yaml": logic(GRID, (256, {}))})
    for tree in ("old", "new"):
        (tmp_path / tree / "a.yaml").rename(tmp_path / tree / "z.yaml")
    site.fit({})
    assert contents(site.fitted) == contents(site.library)


@pytest.mark.parametrize("layout", ["lazy", "per-arch"])
@pytest.mark.parametrize("header", [GRID, NEW])
def test_launch_settings_go_live_and_new_kernels_wait(site, tmp_path, header, layout):
    old = [(64, {}), (1024, {"DepthU": 32})]
    site.install({"a.yaml": logic(header, *old)}, "--layout", layout)
    launch = {"GlobalSplitU": 4, "WorkGroupMapping": 2}
    printed = site.fit({"a.yaml": logic(header, *old, (512, launch), (256, {"DepthU": 128}))})
    assert "1 size live, 1 held" in printed
    live, held = site.records(site.fitted, header, [512, 256])
    assert held == site.records(site.library, header, [256])[0]  # although the live row is now its neighbour
    site.cli("compile", tmp_path / "new", tmp_path / "rebuilt")
    rebuilt = site.records(tmp_path / "rebuilt", header, [512])[0]
    assert (live["sizeMapping"], live["problemPredicate"]) == (rebuilt["sizeMapping"], rebuilt["problemPredicate"])
    assert (live["index"], "_GSU4_" in live["name"]) == (2, True)


def test_pruning_a_duplicate_is_no_new_tuning(site):
    site.install({"a.yaml": logic(CLASSIC, (64, {}), (128, {}))})
    pruned = made.logic(CLASSIC, [made.kernel(CLASSIC)], [(cube(64), 0, 50.0), (cube(128), 0, 50.0)])
    assert "0 sizes live now, 0 waiting" in site.fit({"a.yaml": pruned})


def test_a_siblings_kernel_serves_a_new_file_of_the_same_part(site):
    site.install({"a.yaml": logic(CLASSIC, (64, {}), (1024, {"DepthU": 32}))})
    equality, elsewhere = replace(CLASSIC, kind="Equality"), made.header(TransposeA=True)
    files = {
        "b.yaml": logic(equality, (72, {"DepthU": 32}), (80, {"WorkGroupMapping": 2})),
        "c.yaml": logic(elsewhere, (64, {})),
    }
    assert "1 size live now, 2 waiting" in site.fit(files)  # in rocBLAS the mapping is part of the kernel
    assert [record["sizeMapping"]["depthU"] for record in site.records(site.fitted, CLASSIC, [72, 80])] == [32, 64]


def test_unknown_keys_and_generated_values_pass_through(site):
    site.install({"a.yaml": logic(NEW, (64, {}))})
    (path,) = site.library.rglob("*Contraction*")
    part = msgspec.msgpack.decode(reader.read_packed(path))
    part["future"] = part["solutions"][0]["future"] = part["library"]["rows"][0]["library"]["future"] = [1]
    part["solutions"][0]["sizeMapping"] |= {"CUOccupancy": 3, "future": 7}
    part["solutions"][0]["problemPredicate"]["value"].append({"type": "TruePred", "future": 1})
    path.write_bytes(b"".join(writer.compress([msgspec.msgpack.encode(part)])))
    site.fit({"a.yaml": logic(NEW, (64, {}), (512, {"GlobalSplitU": 2}))})
    fitted = msgspec.msgpack.decode(reader.read_packed(site.fitted / "gfx950" / path.name))
    new = fitted["solutions"][1]
    assert fitted["future"] == new["future"] == fitted["library"]["rows"][0]["library"]["future"] == [1]
    assert [new["sizeMapping"][key] for key in ("CUOccupancy", "future", "globalSplitU")] == [3, 7, 2]
    assert {"type": "TruePred", "future": 1} in new["problemPredicate"]["value"]
    mapping = msgspec.msgpack.decode(reader.read_packed(next(site.fitted.rglob("*Mapping*"))))
    assert mapping == dict.fromkeys((0, 1), file_names.stem(path.name))


def test_free_size_logic_gains_only_installed_kernels(site):
    header = replace(LITE, kind="FreeSize")
    kernels = [made.kernel(header, **changes) for changes in ({}, {"GlobalSplitU": 8}, {"DepthU": 128})]
    site.install({"a.yaml": made.logic(header, kernels[:1])})
    assert "1 kernel wait" in site.fit({"a.yaml": made.logic(header, kernels)})
    (part,) = site.fitted.glob("*Contraction*")
    assert [nodes.indices_in(leaf) for _, leaf in nodes.walk(reader.read_library(part).tree)] == [[0, 1]]


@pytest.mark.parametrize(
    ("claimed", "difference"),
    [
        (
            {"a.yaml": logic(GRID, (64, {"DepthU": 32}), (128, {}))},
            "solution 0 of a.yaml has DepthU 32, against 64 installed",
        ),
        (
            {"a.yaml": logic(GRID, (64, {}), (128, {"ScheduleIterAlg": 2}))},
            "ScheduleIterAlg 2, against 1 in the installed name",
        ),
        ({"a.yaml": logic(GRID, (65, {}))}, "has the row [65, 65, 1, 65] only in the logic"),
        ({"a.yaml": logic(GRID, (64, {}))}, "its solution 1"),
        ({"b.yaml": logic(replace(GRID, cu_count=80), (64, {}))}, "it has no part for b.yaml"),
    ],
)
def test_a_library_of_other_logic_is_refused(site, tmp_path, claimed, difference):
    site.install({"a.yaml": logic(GRID, (64, {}), (128, {"ScheduleIterAlg": 1}))})
    for name, each in claimed.items():
        put(each, tmp_path / "old" / name)
    assert difference in site.fit({}, status=1)
    assert not site.fitted.exists()


def test_the_installed_library_is_never_the_output(site):
    site.install({"a.yaml": logic(GRID, (64, {}))})
    site.fitted = site.library / "new"
    assert "never written to" in site.fit({}, status=1)


@pytest.mark.parametrize("damaged", ["TensileLibrary_lazy_*.dat", "*Contraction*.dat"])
def test_a_damaged_library_is_named(site, damaged):
    site.install({"a.yaml": logic(GRID, (64, {}))})
    (path,) = site.library.glob(damaged)
    root = msgspec.msgpack.decode(path.read_bytes())
    del root["library"]["rows"][0]["library"]
    path.write_bytes(msgspec.msgpack.encode(root))
    assert f"{path}: is not laid out as a solution library" in site.fit({}, status=1)
