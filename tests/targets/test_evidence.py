"""How `auto` settles the runtime that a library is written for."""

import msgspec
import pytest
from msgspec.structs import replace

from helpers import CLASSIC, LITE, night_here, put, tuned
from tunemerge.api import InputError
from tunemerge.compiler.installed_target import installed_target, name_for_fitting
from tunemerge.library import reader
from tunemerge.targets.evidence import checkout_version, weigh_evidence
from tunemerge.targets.names import AUTO, MODULES
from tunemerge.targets.registry import describe_unknown_record, target_of_record

LATER = replace(LITE, version="5.0.0")  # for 7.1, 7.2 or 2026
LATEST = replace(LATER, format="dict")
PROJECT = "project(hipblaslt LANGUAGES CXX)\n"


def make_checkout(folder, version):
    folder.mkdir(exist_ok=True)
    (folder / "CMakeLists.txt").write_text(f'{PROJECT}set(VERSION_STRING "{version}")\n')


def record_in(folder):
    library = reader.read_library(next(folder.rglob("*Contraction*")))
    return library.solution(min(library.packed))


@pytest.fixture
def install(cli, tmp_path):
    def run(name):
        put(tuned(64, header=CLASSIC if name == "tensile-4.43" else LITE), tmp_path / "base/x.yaml")
        cli("compile", tmp_path / "base", tmp_path / "installed", "--target", name)
        return tmp_path / "installed"

    return run


@pytest.mark.parametrize(
    ("text", "version"),
    [
        (f'{PROJECT}set(VERSION_STRING "0.12.1")', "0.12.1"),
        (f'{PROJECT}set(HIPBLASLT_PROJECT_VERSION "1.4.0" CACHE STRING "Semantic version string.")', "1.4.0"),
        ("cmake_minimum_required(VERSION 3.25.2)\nPROJECT(hipBLASLt\n  VERSION 1.1.0 LANGUAGES CXX)", "1.1.0"),
        (f'\ufeff{PROJECT}# set(VERSION_STRING "0.1.0") ©\r\nset( VERSION_STRING 1.1 )\r\n', "1.1"),
        (f"{PROJECT}cmake_minimum_required(VERSION 3.25.2)", None),
        ('project(hipblaslt_test)\nset(VERSION_STRING "1.1.0")', None),
        ('project(rocblas)\nset(VERSION_STRING "4.4.0")', None),
    ],
)
def test_the_version_of_a_checkout(tmp_path, text, version):
    (tmp_path / "CMakeLists.txt").write_text(text)
    assert checkout_version(tmp_path / "library/Logic/x.yaml") == version


def test_a_checkout_is_found_past_other_cmake_files_and_through_a_link(tmp_path):
    make_checkout(tmp_path / "hipblaslt", "1.1.0")
    (tmp_path / "hipblaslt/library/Logic").mkdir(parents=True)
    (tmp_path / "hipblaslt/library/CMakeLists.txt").write_bytes(b"\xff\xfeadd_library(x)")
    (tmp_path / "link").symlink_to("hipblaslt/library/Logic")
    assert checkout_version(tmp_path / "link") == checkout_version(tmp_path / "hipblaslt") == "1.1.0"
    assert checkout_version(tmp_path) is None


@pytest.mark.parametrize(
    ("header", "version", "name"),
    [
        (LITE, "0.10.0", "tensilelite-6.4"),
        (LITE, "0.12.1", "tensilelite-6.4"),
        (LITE, "1.1.0", "tensilelite-7.1"),
        (LATER, "1.1.0", "tensilelite-7.1"),
        (LITE, "1.2.0", "tensilelite-7.2"),
        (LATER, "1.2.2", "tensilelite-7.2"),
        (LATEST, None, "tensilelite-2026"),
        (replace(LATER, architecture="gfx1250"), None, "tensilelite-2026"),
        (replace(LITE, problem=LITE.problem | {"MXBlockA": 0}), None, "tensilelite-2026"),
        (replace(LITE, problem=LITE.problem | {"DataTypeE": 22}), None, "tensilelite-2026"),
        (CLASSIC, "1.1.0", "tensile-4.43"),
        (CLASSIC, None, "tensile-4.43"),
    ],
)
def test_evidence_that_settles_it(header, version, name):
    choice = weigh_evidence(AUTO, {"x.yaml": header}, version)
    assert (choice.target.name, choice.question, choice.warning) == (name, None, None)


@pytest.mark.parametrize(
    ("header", "version", "words"),
    [
        (LATER, None, "x.yaml: is logic from after ROCm 6.4, and lies in no hipBLASLt checkout"),
        (replace(LITE, problem=LITE.problem | {"DataTypeE": 21}), None, "Choose tensilelite-7.1 (ROCm 7.1) or tens"),
        (LATER, "0.12.1", "x.yaml: is logic from after ROCm 6.4, but lies in a checkout of hipBLASLt 0.12.1"),
        (LATEST, "1.1.0", "x.yaml: is logic from after ROCm 7.1"),
        (LITE, "0.15.0", "hipBLASLt 0.15.0, for which there is no target"),
        (LITE, "1.0.0", "hipBLASLt 1.0.0, for which there is no target"),
        (LATEST, "1.2.0", "x.yaml: is logic from after ROCm 7.2"),
        (LATER, None, "or tensilelite-7.2 (ROCm 7.2) or"),
    ],
)
def test_evidence_that_leaves_a_question_which_a_name_answers(header, version, words):
    headers = {"a.yaml": LITE, "x.yaml": header}
    assert words in weigh_evidence(AUTO, headers, version).question
    assert weigh_evidence("tensilelite-7.1", headers, version)[1:] == (None, None)


@pytest.mark.parametrize("version", ["1.3.0", "1.5.0", "1.10.0"])
def test_a_late_checkout_does_not_tell_the_format(version):
    choice = weigh_evidence(AUTO, {"x.yaml": LATER}, version)
    assert (choice.target.name, choice.question) == ("tensilelite-2026", None)
    assert f"here {version}, no longer tells the format" in choice.warning
    assert weigh_evidence("tensilelite-2026", {"x.yaml": LATER}, version).warning is None


def test_old_logic_alone_is_built_for_6_4_and_never_in_silence(cli, tmp_path):
    put(tuned(64, header=LITE), tmp_path / "base/x.yaml")
    (tmp_path / "night").mkdir()
    for printed in (cli("compile", tmp_path / "base", tmp_path / "out"), night_here(tmp_path)):
        assert "for ROCm 6.4" in printed
        assert "crashes on this library: for that, choose tensilelite-7.1" in printed
    assert "crashes" not in night_here(tmp_path, compile={"target": "tensilelite-6.4"})


def test_only_writing_a_library_needs_the_answer(cli, tmp_path):
    put(tuned(64, header=LATER), tmp_path / "base/x.yaml")
    put(tuned(128, header=LATER, DepthU=32), tmp_path / "night/x.yaml")
    cli("merge", tmp_path / "base", tmp_path / "night", tmp_path / "merged")
    assert "note" not in cli(
        "diff", tmp_path / "base", tmp_path / "merged", "--report", tmp_path / "report", status=None
    )
    assert "--target" not in cli("check", tmp_path / "merged")
    assert "Choose tensilelite-7.1" in cli("compile", tmp_path / "merged", tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match=r"Choose tensilelite-7\.1"):
        night_here(tmp_path)
    assert not (tmp_path / "results/current").exists()


def test_the_checkouts_version_chooses_for_a_command_and_renames_a_night(cli, tmp_path):
    put(tuned(64, header=LITE), tmp_path / "base/x.yaml")
    (tmp_path / "night").mkdir()
    releases = set()
    for version, name in (("0.12.1", "tensilelite-6.4"), ("1.1.0", "tensilelite-7.1")):
        make_checkout(tmp_path, version)
        assert f"({name})." in night_here(tmp_path)
        cli("compile", tmp_path / "base", tmp_path / name)
        for library in (tmp_path / "results/current/library", tmp_path / name):
            assert installed_target(library).name == name
        releases.add((tmp_path / "results/current").resolve())
    assert len(releases) == 2


def test_check_holds_logic_to_the_rules_of_its_checkout(cli, tmp_path):
    put(tuned(64, header=LATER, SourceSwap=1), tmp_path / "base/x.yaml")
    assert "wrong-type" in cli("check", tmp_path / "base", status=None)
    make_checkout(tmp_path, "1.1.0")
    assert "wrong-type" not in cli("check", tmp_path / "base")


def test_a_night_that_fits_takes_the_installed_librarys_target(install, tmp_path):
    library = install("tensilelite-7.1")
    make_checkout(tmp_path, "0.12.1")
    put(tuned(128, header=LITE, GlobalSplitU=2), tmp_path / "night/x.yaml")
    printed = night_here(tmp_path, compile={"fit": str(library)})
    assert "The library is for ROCm 7.1 (tensilelite-7.1)." in printed
    assert "Live now, with the installed code objects: 1 size" in printed


@pytest.mark.parametrize("name", MODULES)
def test_a_record_tells_its_target_whatever_keys_it_gains(install, name):
    library = install(name)
    record = record_in(library)
    record["new"] = record["sizeMapping"]["new"] = 1
    assert target_of_record(record).name == name_for_fitting(AUTO, library) == name
    assert name_for_fitting("tensilelite-6.4", library) == "tensilelite-6.4"


@pytest.mark.parametrize(
    ("name", "field", "key", "words"),
    [
        ("tensile-4.43", None, "taskPredicate", "rocBLAS from before ROCm 6.4"),
        ("tensilelite-6.4", "problemType", "swizzleTensorA", "hipBLASLt from before ROCm 6.4"),
        ("tensilelite-7.1", "sizeMapping", "nonTemporalA", "hipBLASLt from between ROCm 6.4 and 7.1"),
    ],
)
def test_a_record_that_lacks_a_key_has_no_target(install, name, field, key, words):
    record = record_in(install(name))
    del (record[field] if field else record)[key]
    assert (target_of_record(record), describe_unknown_record(record)) == (None, words)


@pytest.mark.parametrize("record", [{}, {"sizeMapping": 3, "problemPredicate": {"value": [None, {"type": []}]}}])
def test_a_record_of_any_shape_may_be_asked_about(record):
    assert (target_of_record(record), describe_unknown_record(record)) == (None, "an unknown kind")


def test_an_install_with_no_target_is_refused_by_name(install):
    library = install("tensile-4.43")
    (part,) = library.glob("*Contraction*")
    root = msgspec.msgpack.decode(part.read_bytes())
    del root["solutions"][0]["taskPredicate"], root["solutions"][0]["problemType"]["f32XdlMathOp"]
    part.write_bytes(msgspec.msgpack.encode(root))
    with pytest.raises(InputError, match=r"installed: is a library of rocBLAS from ROCm 5, such as 5\.5\.1"):
        installed_target(library)


def test_a_night_skips_no_file_for_a_fault_that_may_be_the_targets(tmp_path):
    put(tuned(64, header=LATER, StreamK=1), tmp_path / "base/x.yaml")  # 2026 has retired this mode
    (tmp_path / "night").mkdir()
    with pytest.raises(InputError, match=r"Choose tensilelite-7\.1"):
        night_here(tmp_path, on_bad_input="skip")
    assert not list((tmp_path / "results").rglob("logic.json"))
    assert "for ROCm 7.1" in night_here(tmp_path, compile={"target": "tensilelite-7.1"})
