"""Results that must not go live: those of another build, and winners that were slower, wrong, untimed or too greedy."""

import shutil

import index_results as written
import pytest
from installs import DEEP, SHALLOW, Site, logic

import example_data as made
from helpers import REAL, ledger_of, needs_real_data, night_here
from tunemerge.formats import calls
from tunemerge.targets.versions import LibraryVersion
from tunemerge.util.errors import InputError

GRID = made.header(dialect="tensilelite", kind="GridBased", TransposeA=True)
ROCBLAS = made.header(TransposeA=True)
ROWS = [(64, DEEP, 50.0), (1024, {}, 50.0), (4096, SHALLOW, 50.0), (256, {"GlobalSplitU": 2, "DepthU": 16}, 50.0)]
DEEP_ONE, PRESENT, SHALLOW_ONE, SPLIT_ONE = range(4)
SIZE = (900, 800, 1, 700)
LARGE = (3500, 3500, 1, 1024)  # a split in two needs 98 MB of workspace here
ROCM_71 = {"HIP_VERSION": "701", "HIPBLASLT_VERSION": "100100-aaaaaaaa"}


@pytest.fixture
def site(cli, tmp_path):
    site = Site(cli, tmp_path)
    site.install(logic(GRID, *ROWS))
    return site


def tunableop(number, microseconds=5.0, size=SIZE, **versions):
    return written.tunableop([(size, number, microseconds)], "gfx942", **versions)


@pytest.mark.parametrize(
    ("dialect", "text", "rocm", "words"),
    [
        ("tensilelite", "0.6.0-592518e7", "", "hipBLASLt 0.6.0-592518e7 (ROCm 6.0)"),
        ("tensilelite", "100201-5b515cf1bc", "604", "hipBLASLt 1.2.1-5b515cf1bc (ROCm 7.2)"),
        ("tensilelite", "1201-aa", "", "hipBLASLt 0.12.1-aa (ROCm 6.4)"),
        ("tensilelite", "", "6.2.0.0-66-d3f1a4c", "hipBLASLt 0.8 (ROCm 6.2)"),
        ("tensile", "4.0.0-88df9726-dirty", "", "rocBLAS 4.0.0-88df9726 (ROCm 6.0)"),
        ("tensile", "5.2.0.5b515cf1bc", "", "rocBLAS 5.2.0-5b515cf1bc (ROCm 7.2)"),
        ("tensile", "", "701", "rocBLAS 5.1 (ROCm 7.1)"),
        ("tensile", "", "", ""),
    ],
)
def test_versions_are_read_as_each_release_states_them(dialect, text, rocm, words):
    version = LibraryVersion.parse(dialect, text, rocm=rocm)
    assert (str(version), LibraryVersion.from_words(dialect, words)) == (words, version)


@pytest.mark.parametrize("versions", [{"HIPBLASLT_VERSION": "800-aa"}, {"ROCM_VERSION": "6.2.0.0-66"}])
def test_results_of_another_release_get_one_error_that_names_both(site, versions):
    rows = [((900, 800 + at, 1, 700), 999 if at else DEEP_ONE, 5.0) for at in range(20)]
    printed = site.apply_files(written.tunableop(rows, "gfx942", **versions), status=1)
    assert printed.count("error:") == 1
    assert "(ROCm 6.2)" in printed
    assert "(ROCm 7.1)" in printed


def test_the_runtime_beside_a_library_tells_its_release(site):
    site.library = site.folder / "lib/rocblas/library"
    shutil.rmtree(site.folder / "source")
    site.install(logic(ROCBLAS, *ROWS[:2]))
    text = written.tunableop(
        [(SIZE, -11 - site.index(ROCBLAS, 64), 5.0)], "gfx942", "Rocblas", ROCBLAS_VERSION="5.2.0.bb"
    )
    site.apply_files(text)
    (site.folder / "lib/librocblas.so.4.4.60401").touch()
    assert "from rocBLAS 4.4 (ROCm 6.4)" in site.apply_files(text, status=1)


def test_two_builds_of_one_release_do_not_mix(site):
    other = tunableop(DEEP_ONE, size=LARGE, HIPBLASLT_VERSION="100100-bbbbbbbb")
    assert "cannot have given both" in site.apply_files(tunableop(DEEP_ONE, **ROCM_71), other, status=1)
    site.apply_files(tunableop(DEEP_ONE, **ROCM_71))
    assert "which is applied already" in site.apply_files(other, is_fresh=False, status=1)


def test_a_file_that_was_applied_before_an_update_is_not_read_in_the_new_build(site):
    site.apply_files(tunableop(DEEP_ONE))
    old = shutil.copytree(site.library, site.folder / "old")
    site.update(logic(GRID, *ROWS[::-1]))
    site.cli("apply", site.library, site.output)
    assert "was applied to another build" in site.apply_files(tunableop(DEEP_ONE), status=1)
    site.apply_files(tunableop(DEEP_ONE), options=["--from", old])
    assert site.depths(GRID, SIZE) == [128]


def test_a_result_that_names_its_kernel_needs_no_old_library(site):
    old = Site(site.cli, site.folder / "old")
    old.install(logic(GRID, *ROWS[::-1]))
    (record,) = old.records(GRID, 64, library=old.library)
    site.apply_files(written.search(SIZE, [(record["index"], 5.0, None, record["name"])]))
    assert (site.depths(GRID, SIZE), site.rows("proof")) == ([128], [("none",)])
    gone = record["name"].replace("x128_", "x512_")
    assert "To tune again: 1 size" in site.apply_files(written.search(SIZE, [(DEEP_ONE, 5.0, None, gone)]))
    assert site.depths(GRID, SIZE) == [64]


def test_the_default_competes_with_its_time(site):
    site.apply_files(tunableop(None, 150), tunableop(None, 151), tunableop(DEEP_ONE, 310))
    assert site.rows("outcome", "reason") == [("rejected", "slower than the library's default in 0.csv")]
    assert site.depths(GRID, SIZE) == [64]
    site.apply_files(tunableop(None, 150), tunableop(DEEP_ONE, 100))
    assert site.rows("outcome", "delta_percent") == [("added", 50.0)]
    site.apply_files(tunableop(None, 150).replace(",0.15", ""), tunableop(DEEP_ONE, 100))
    assert site.rows("outcome") == [("undecided",)]


@pytest.mark.parametrize(("microseconds", "depth"), [(305, 128), (150, 64)])
def test_a_later_default_takes_a_tuned_size_back_only_with_a_clear_lead(site, microseconds, depth):
    site.apply_files(tunableop(DEEP_ONE, 310))
    site.apply_files(tunableop(None, microseconds), is_fresh=False)
    assert site.depths(GRID, SIZE) == [depth]


def test_a_night_takes_no_false_result_either(site):
    def night(*texts):
        for number, text in enumerate(texts):
            (site.folder / f"{number}.csv").write_text(text)
        partials = [{"path": "*.csv", "library": "installed"}]
        night_here(site.folder, base="source", partials=partials, compile={"target": "tensilelite-7.1"})
        return list(ledger_of(site.folder / "results/current")["m"])

    assert night(tunableop(None, 150), tunableop(DEEP_ONE, 310), tunableop(SPLIT_ONE, size=LARGE)) == []
    assert night(tunableop(None, 450)) == [900]
    with pytest.raises(InputError, match=r"ROCm 6\.2"):
        night(tunableop(DEEP_ONE, HIPBLASLT_VERSION="800-aa"))


@pytest.mark.parametrize(
    "text",
    [
        written.search(SIZE, [(DEEP_ONE, 0)]),
        written.search(SIZE, [(DEEP_ONE, 0), (PRESENT, 0)]),
        tunableop(DEEP_ONE).replace("0.005", "inf"),
        tunableop(DEEP_ONE).replace("0.005", "0"),
    ],
)
def test_a_search_that_timed_nothing_has_no_winner(site, text):
    assert "whose search timed nothing" in site.apply_files(text, status=1)


@pytest.mark.parametrize("error", ["nan", "-nan", "inf", "0.02"])
def test_a_kernel_with_a_bad_norm_gives_way_to_the_next(site, error):
    assert "failed verification" in site.apply_files(written.search(SIZE, [(DEEP_ONE, 5.0, error)]), status=1)
    site.apply_files(written.search(SIZE, [(PRESENT, 9.0, 1e-4), (DEEP_ONE, 5.0, error), (SHALLOW_ONE, 6.0, 0.009)]))
    assert site.depths(GRID, SIZE) == [32]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: "", "is empty"),
        (lambda text: "\0" * len(text), "is not UTF-8 text"),
        (lambda text: text[: text.index("Winner")], "did not finish"),
        (lambda text: text[:-1], "did not finish"),
        (lambda text: text[: text.index("[0]")], "has no GEMM call"),
        (lambda text: text[: text.index("f16_r")], "is cut off"),
    ],
)
def test_a_damaged_result_in_a_folder_is_named(site, damage, words):
    site.apply_files(tunableop(DEEP_ONE))
    text = written.search(LARGE, [(PRESENT, 9.0), (DEEP_ONE, 5.0)], version=100100)
    (site.folder / "results/bad.txt").write_text(damage(text))
    (site.folder / "results/notes.txt").write_text("anything")
    printed = site.cli("apply", site.library, site.folder / "results", site.output)
    assert "Check before signing off" in printed
    assert any(line.startswith("skipped: bad.txt") and words in line for line in printed.splitlines())
    assert "1 file with no result: notes.txt" in printed
    assert site.rows("m") == [(900,)]


def test_the_fastest_candidate_that_fits_pytorchs_workspace_is_taken(site):
    text = written.search(LARGE, [(SHALLOW_ONE, 9.0), (SPLIT_ONE, 5.0), (DEEP_ONE, 6.0)])
    site.apply_files(text)
    assert site.depths(GRID, LARGE) == [128]
    assert "needs more workspace" in site.rows("reason")[0][0]
    site.apply_files(text, options=["--workspace", "128M"])
    site.cli("apply", site.library, site.output)
    assert (site.depths(GRID, LARGE), site.rows("served")) == ([16], [("yes",)])


def test_a_winner_that_does_not_fit_is_rejected_and_beats_no_other(site):
    site.apply_files(tunableop(SPLIT_ONE, 5.0, LARGE), tunableop(DEEP_ONE, 6.0, LARGE))
    assert sorted(site.rows("outcome", "library")) == [("added", "live"), ("rejected", "")]
    assert site.depths(GRID, LARGE) == [128]


def test_a_row_of_logic_that_does_not_fit_is_not_live(site):
    site.apply(logic(GRID, (LARGE, ROWS[3][1], 5.0)))
    assert site.rows("library", "served") == [("", "no")]


def test_the_present_kernels_time_gives_a_before_and_a_least_gain(site):
    text = written.search(SIZE, [(PRESENT, 10.4), (DEEP_ONE, 10.0)])
    site.apply_files(text)
    ((proof, old, new, delta),) = site.rows("proof", "old_efficiency", "new_efficiency", "delta_percent")
    assert (proof, round(delta, 2), round(new / old, 3)) == ("same-run", 4.0, 1.04)
    assert "no effect" not in site.apply_files(text, options=["--min-gain", 0.05])
    assert (site.rows("outcome"), site.depths(GRID, SIZE)) == ([("rejected",)], [64])


def test_the_present_kernel_is_the_tuned_one(site):
    site.apply_files(tunableop(SHALLOW_ONE))
    text = written.search(SIZE, [(PRESENT, 20.0), (SHALLOW_ONE, 10.4), (DEEP_ONE, 10.0)])
    site.apply_files(text, options=["--min-gain", 0.05], is_fresh=False)
    assert site.depths(GRID, SIZE) == [32]


def test_a_line_past_the_limit_is_refused_unread(site, monkeypatch):
    monkeypatch.setattr(calls, "MAX_LINE_CHARACTERS", 1 << 20)
    with open(path := site.folder / "huge.txt", "wb") as stream:
        stream.truncate(8 << 30)
    for command in (["apply", site.library, path, site.output], ["coverage", site.library, path]):
        assert "huge.txt: line 1 is past the limit of 1 MiB" in site.cli(*command, status=1)


@needs_real_data
def test_the_field_cases_give_their_right_results(cli, tmp_path, monkeypatch):
    gpu = ["--architecture", "gfx942", "--cu-count", 304]
    for name in ("default-was-faster", "results-of-another-release"):
        cli("compile", REAL / "field-cases" / name / "base", tmp_path / name)
    monkeypatch.chdir(REAL / "field-cases/default-was-faster")
    cli("apply", tmp_path / "default-was-faster", "results", tmp_path / "tuned", *gpu)
    ledger = ledger_of(tmp_path / "tuned")
    assert (list(ledger["outcome"]), "default" in ledger["reason"][0]) == (["rejected"], True)
    assert all(path.is_symlink() for path in (tmp_path / "tuned").glob("*.dat"))
    monkeypatch.chdir(REAL / "field-cases/results-of-another-release")
    library = tmp_path / "results-of-another-release"
    for results in (["rocm72.csv"], ["rocm72.csv", "rocm64.csv"], ["rocm72-many.csv"]):
        printed = cli("apply", library, *results, tmp_path / "refused", *gpu, status=1)
        assert (printed.count("error:"), "ROCm 7.2" in printed, "ROCm 6.4" in printed) == (1, True, True)
    cli("apply", library, "rocm64.csv", tmp_path / "taken", *gpu)
