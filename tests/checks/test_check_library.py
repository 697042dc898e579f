"""`check` on compiled libraries with their code objects."""

import shutil

import msgspec
import pytest

import example_data as made
from code_objects import WRAPPINGS, add_code_objects, bundle, elf, write_code_object
from helpers import put, tuned
from tunemerge.library import nodes, reader, symbols

PART = "TensileLibrary_Type_HH_HPA_Contraction_l_Ailk_Bljk_Cijk_Dijk"
HELPERS = "Kernels.so-000-gfx90a.hsaco"
MAPPING = "TensileLiteLibrary_lazy_Mapping.dat"


@pytest.fixture
def build(cli, tmp_path):
    def run(headers, *options, name="library"):
        for number, header in enumerate(headers):
            kernels = [made.kernel(header, DepthU=depth) for depth in (32, 64)]
            logic = made.logic(header, kernels, [((64, 64, 1, 64), 0, 50.0), ((128, 128, 1, 128), 1, 50.0)])
            put(logic, tmp_path / f"{name}-logic" / f"{number}.yaml")
        cli("compile", tmp_path / f"{name}-logic", tmp_path / name, *options)
        return tmp_path / name

    return run


@pytest.fixture
def rocblas(build):
    def run(layout="lazy"):
        headers = [made.header("gfx90a"), made.header("gfx942"), made.header("fallback")]
        return build(headers, "--layout", layout, "--architecture", "gfx90a,gfx942")

    return run


@pytest.fixture
def hipblaslt(build):
    def run(target="tensilelite-7.1", name="library"):
        kinds = [("gfx90a", {}), ("gfx942", {}), ("gfx942", {"DestDataType": 0})]
        headers = [made.header(architecture, dialect="tensilelite", **more) for architecture, more in kinds]
        return build(headers, "--target", target, name=name)

    return run


def edit(path, change):
    content = msgspec.msgpack.decode(path.read_bytes())
    change(content)
    path.write_bytes(msgspec.msgpack.encode(content))


def faults(cli, folder):
    return [line for line in cli("check", folder, status=1).splitlines() if line.startswith("error: ")]


def test_the_code_objects_of_each_layout_have_a_real_builds_names(cli, rocblas):
    helpers = {HELPERS, "Kernels.so-000-gfx942.hsaco"}
    whole = {"TensileLibrary_gfx90a.co", "TensileLibrary_gfx942.co"}
    lazy = {f"{PART}_{end}" for end in ("gfx90a.co", "gfx942.co", "fallback_gfx90a.hsaco", "fallback_gfx942.hsaco")}
    for layout, names in (("lazy", lazy), ("per-arch", whole), ("merged", whole)):
        library = rocblas(layout)
        kernels = {path.name: own for path, own in add_code_objects(library).items()}
        assert kernels.keys() == names | helpers
        assert (len(kernels[HELPERS]) > 1) == (names == whole)
        assert "note" not in cli("check", library, "--strict")
        shutil.rmtree(library)


def test_a_folder_without_code_objects_says_so(cli, rocblas):
    library = rocblas()
    assert f"note: {library}: has no code objects" in cli("check", library, "--strict")
    assert not symbols.has_code_objects(library)
    (library / f"{PART}_gfx90a.co").symlink_to("gone")
    assert symbols.has_code_objects(library)


@pytest.mark.parametrize("layout", ["lazy", "per-arch", "merged"])
def test_each_kernel_that_is_taken_out_is_named(cli, rocblas, layout):
    library = rocblas(layout)
    for path, kernels in add_code_objects(library).items():
        for kernel in kernels - {"Cijk_S"}:
            write_code_object(path, kernels - {kernel})
            (fault,) = faults(cli, library)
            assert f"[missing-kernel] {path.name} lacks 1 kernel that its tables name: {kernel}." in fault
        write_code_object(path, kernels)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_swapped_code_objects_are_named(cli, hipblaslt, wrapping):
    library = hipblaslt()
    add_code_objects(library, wrapping)
    one, other = sorted(library.glob("*gfx942.co"))
    contents = one.read_bytes(), other.read_bytes()
    other.write_bytes(contents[0])
    one.write_bytes(contents[1])
    first, second = faults(cli, library)
    assert f"{one.name} lacks 2 kernels" in first and f"{other.name} lacks 2 kernels" in second


def test_the_same_kernels_for_another_gpu_do_not_serve(cli, rocblas):
    library = rocblas()
    add_code_objects(library)
    shutil.copy(library / f"{PART}_fallback_gfx942.hsaco", library / f"{PART}_fallback_gfx90a.hsaco")
    (fault,) = faults(cli, library)
    assert f"[wrong-code-object] {PART}_fallback_gfx90a.hsaco is built for gfx942, and not for gfx90a" in fault


def test_absent_and_damaged_code_objects_are_named(cli, rocblas):
    library = rocblas()
    add_code_objects(library)
    (library / f"{PART}_gfx90a.co").unlink()
    (library / f"{PART}_gfx942.co").write_bytes(b"CCOB")
    absent, damaged = faults(cli, library)
    assert f"[missing-code-object] {PART}_gfx90a.co is not beside it, and should hold 2 kernels" in absent
    assert f"{PART}_gfx942.co: cannot be read as a code object: it is cut off" in damaged


def test_the_helper_kernels_are_needed_where_k_is_split(cli, rocblas):
    library = rocblas()
    add_code_objects(library)
    (library / HELPERS).unlink()
    assert f"[missing-helpers] {HELPERS}" in cli("check", library)
    edit(library / f"{PART}_gfx90a.dat", lambda part: part["solutions"][1]["sizeMapping"].update(globalSplitU=2))
    assert f"[missing-helpers] {HELPERS}" in faults(cli, library)[0]


def test_an_empty_table_that_the_runtime_passes_over_is_only_untidy(cli, rocblas):
    library = rocblas()
    edit(library / f"{PART}_gfx90a.dat", lambda part: nodes.leaves(part["library"])[0]["table"].clear())
    assert "[empty-table] its Euclidean table is empty" in cli("check", library)


@pytest.mark.parametrize(("layout", "name"), [("lazy", f"{PART}_fallback_gfx90a.hsaco"), ("merged", HELPERS)])
def test_each_xnack_mode_that_was_built_needs_every_kernel(cli, rocblas, layout, name):
    library = rocblas(layout)
    kernels = add_code_objects(library)[library / name]
    (library / name).rename(library / name.replace(".hsaco", "-xnack-.hsaco"))
    cli("check", library, "--strict")
    other = write_code_object(library / name.replace(".hsaco", "-xnack+.hsaco"), [])
    (fault,) = faults(cli, library)
    assert f"{other.name} lacks 2 kernels" in fault
    (library / name).write_bytes(bundle({"gfx90a:xnack-": elf(kernels, "gfx90a"), "gfx90a:xnack+": elf([], "gfx90a")}))
    other.unlink()
    (library / name.replace(".hsaco", "-xnack-.hsaco")).unlink()
    assert f"{name} lacks 2 kernels" in faults(cli, library)[0]


def test_a_library_without_parts_loads_every_code_object_of_its_gpu(cli, rocblas):
    library = rocblas("merged")
    add_code_objects(library)
    moved = (library / "TensileLibrary_gfx90a.co").rename(library / "Custom_gfx90a.co")
    cli("check", library, "--strict")
    moved.rename(library / "Experimental_gfx90a.co")
    assert "[missing-code-object] TensileLibrary_gfx90a.co" in faults(cli, library)[0]


def test_the_folder_of_one_architecture_needs_code_objects_if_another_has_them(cli, hipblaslt):
    library = hipblaslt("tensilelite-2026")
    add_code_objects(library)
    cli("check", library, "--strict")
    for path in library.glob("gfx90a/*co"):
        path.unlink()
    (fault,) = faults(cli, library)
    assert fault.startswith("error: gfx90a/") and "[missing-code-object]" in fault
    assert "has no code objects" in cli("check", library / "gfx90a")


def test_only_kernels_that_a_table_names_are_needed(rocblas):
    folder = rocblas()
    library = reader.read_library(folder / f"{PART}_gfx90a.dat")
    kept, dropped = library.kernel_names.values()
    add_code_objects(folder, without=[dropped])
    (missing,) = symbols.CodeObjects(folder).missing_kernels(library)
    assert str(missing) == f"{PART}_gfx90a.co lacks the kernel {dropped}"
    edited = library._replace(
        path=f"elsewhere/{PART}_gfx90a.dat", tree={"type": "Single", "index": min(library.packed)}
    )
    assert kept != dropped and symbols.CodeObjects(folder).missing_kernels(edited) == []


def test_the_mapping_must_lead_to_each_solution(cli, hipblaslt):
    library = hipblaslt()
    mapping = reader.read_mapping(library / MAPPING)
    first, _, last = sorted(mapping)

    def renumber(part):  # as a fit does: a further run of indices, above all others
        part["solutions"].append(part["solutions"][0] | {"index": 100})

    edit(library / f"{mapping[first]}.dat", renumber)
    (fault,) = faults(cli, library)
    assert f"[wrong-mapping] leads to {mapping[last]} for solution 100, which is in {mapping[first]}" in fault
    edit(library / MAPPING, lambda entries: entries.update({100: mapping[first]}))
    cli("check", library, "--strict")
    edit(library / MAPPING, lambda entries: entries.pop(first))
    assert "leads to no part for solution 0" in faults(cli, library)[0]
    (library / MAPPING).unlink()
    assert all("[missing-mapping]" in fault for fault in faults(cli, library))


def test_two_parts_of_a_master_may_not_share_an_index(cli, hipblaslt):
    library = hipblaslt("tensilelite-6.4")
    shutil.copy(*library.glob("*Type*gfx942.dat"))
    assert "[shared-index]" in faults(cli, library)[0]


def test_parts_need_their_master(cli, rocblas):
    library = rocblas()
    shutil.copy(library / f"{PART}_gfx90a.dat", library / "TensileLibrary_Old_gfx90a.dat")
    assert "untidy: TensileLibrary_Old_gfx90a.dat: [unused-part]" in cli("check", library)
    (library / "TensileLibrary_lazy_gfx90a.dat").unlink()
    (fault,) = faults(cli, library)
    assert "[missing-master] TensileLibrary_lazy_gfx90a is not beside it" in fault
    cli("check", library / f"{PART}_gfx90a.dat", "--strict")


def test_a_part_of_another_target_is_named(cli, hipblaslt):
    library, older = hipblaslt(), hipblaslt("tensilelite-6.4", "older")
    part = next(older.glob("*Type*gfx90a.dat"))
    shutil.copy(part, library)
    (fault,) = faults(cli, library)
    assert f"{part.name}: [mixed-targets] its records lack 7 keys" in fault and "taskPredicate" in fault


@pytest.mark.parametrize(("key", "status"), [("depthU", 1), ("magicDivAlg", 0)])
def test_a_record_needs_the_keys_that_the_runtime_requires(cli, hipblaslt, key, status):
    library = hipblaslt()
    edit(next(library.glob("*Type*gfx90a.dat")), lambda part: part["solutions"][1]["sizeMapping"].pop(key))
    assert (key in cli("check", library, status=status)) == bool(status)


def test_files_that_are_no_solution_library_pass_through(cli, tmp_path):
    cli("compile", put(tuned(64), tmp_path / "x.yaml"), tmp_path / "library")
    shutil.copytree(tmp_path / "library", tmp_path / "copy")
    foreign = tmp_path / "library/hipblasltExtOpLibrary.dat"
    foreign.write_bytes(msgspec.msgpack.encode({"gfx942": {"Softmax": {}}}))
    for command in ("check", "show"):
        assert f"{foreign}: passed over" in cli(command, foreign.parent)
        assert f"{foreign}: passed over" in cli(command, foreign)
    assert f"{foreign}: passed over" in cli("diff", foreign.parent, tmp_path / "copy")
    assert "No difference" in cli.out


def test_a_merged_library_needs_a_kernel_only_on_the_gpus_that_reach_it(build):
    library = build([made.header("gfx90a"), made.header("gfx942", "F8SS")], "--layout", "merged")
    kernels = add_code_objects(library)
    assert [len(kernels[library / f"TensileLibrary_{name}.co"]) for name in ("gfx90a", "gfx942")] == [2, 2]


def test_the_helpers_of_the_same_xnack_mode_may_hold_a_parts_kernels(cli, rocblas):
    library = rocblas()
    own = library / f"{PART}_fallback_gfx90a.hsaco"
    kernels = add_code_objects(library)[own]
    own.unlink()
    (library / HELPERS).unlink()
    for mode, helpers in (("-xnack-", kernels), ("-xnack+", [])):
        write_code_object(own.with_stem(own.stem + mode), [])
        write_code_object(library / HELPERS.replace(".hsaco", f"{mode}.hsaco"), helpers)
    (fault,) = faults(cli, library)
    assert "-xnack+.hsaco lacks 2 kernels" in fault


def test_the_mapping_of_one_architecture_answers_only_for_it(cli, hipblaslt, tmp_path):
    (tmp_path / "flat").mkdir()
    for path in hipblaslt("tensilelite-2026").glob("*/*"):
        shutil.copy(path, tmp_path / "flat")
    assert " 0 faults" in cli("check", tmp_path / "flat", "--strict")


def test_a_newer_part_among_older_ones_is_named(cli, hipblaslt):
    library, newer = hipblaslt("tensilelite-6.4"), hipblaslt(name="newer")
    shutil.copy(next(newer.glob("*Type*gfx90a.dat")), library)
    assert "gfx90a.dat: [mixed-targets] its records have 7 keys" in cli("check", library, status=1)


def test_some_keys_are_needed_though_no_record_has_them(cli, build):
    path = build([made.header()], "--layout", "merged") / "TensileLibrary.dat"
    edit(path, lambda library: [record.pop("hardwarePredicate") for record in library["solutions"]])
    assert "hardwarePredicate" in faults(cli, path)[0]
