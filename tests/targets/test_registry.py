"""Telling which target some logic or a library is for."""

import pytest
from msgspec.structs import replace

from helpers import CLASSIC, LITE
from tunemerge.gemm.datatypes import OCP_CODES
from tunemerge.gemm.kind import Kind
from tunemerge.targets.names import AUTO, MODULES
from tunemerge.targets.registry import choose_target, target_for, target_named, target_of_types
from tunemerge.util.errors import InputError

NEWER = replace(LITE, version="5.0.0")


@pytest.mark.parametrize("name", MODULES)
def test_each_listed_module_has_the_target_of_that_name(name):
    target = target_named(name)
    assert target.name == name
    assert MODULES[name].startswith(f"{target.dialect}.")


def test_logic_gets_the_oldest_target_that_knows_it():
    assert target_for(CLASSIC).name == "tensile-4.43"
    assert target_for(LITE).name == "tensilelite-6.4"


@pytest.mark.parametrize(
    "sign",
    [
        {"version": "5.0.0"},
        {"format": "dict"},
        {"kind": Kind.RANGE},
        {"kind": Kind.PREDICTION},
        {"kind": Kind.MLP_CLASSIFICATION},
        {"architecture": "gfx950", "devices": ("Device 75a0",)},
        {"problem": LITE.problem | {"DataType": OCP_CODES.start}},
    ],
    ids=["version", "format", "range", "prediction", "classifier", "chip id", "type code"],
)
def test_one_file_with_a_sign_of_a_later_version_is_built_in_memory_by_the_newest(sign):
    assert target_for(LITE, replace(LITE, **sign), LITE).name == "tensilelite-2026"


def test_auto_goes_by_all_the_files():
    assert choose_target(AUTO, {"a.yaml": LITE}).name == "tensilelite-6.4"
    assert choose_target(AUTO, {"a.yaml": LITE, "b.yaml": NEWER}).name == "tensilelite-2026"
    assert choose_target(AUTO, {}).name == "tensile-4.43"


def test_a_named_target_overrides_the_signs():
    assert choose_target("tensilelite-2026", {"a.yaml": LITE}).name == "tensilelite-2026"
    assert choose_target("tensilelite-6.4", {"a.yaml": NEWER}).name == "tensilelite-6.4"


def test_a_target_of_the_other_library_is_refused():
    with pytest.raises(InputError, match=r"a\.yaml: is tensilelite logic, which the target tensile-4\.43 cannot hold"):
        choose_target("tensile-4.43", {"a.yaml": LITE})


@pytest.mark.parametrize("name", [AUTO, "tensile-4.43"])
def test_a_tree_of_both_libraries_is_refused_with_the_first_file_of_each(name):
    headers = {"a.yaml": LITE, "b.yaml": CLASSIC, "c.yaml": LITE, "d.yaml": CLASSIC}
    with pytest.raises(InputError, match=r"b\.yaml is rocBLAS .* a\.yaml is hipBLASLt"):
        choose_target(name, headers)


@pytest.mark.parametrize(("count", "name"), [(4, "tensile-4.43"), (5, "tensilelite-6.4"), (6, "tensilelite-2026")])
def test_a_library_is_told_by_how_many_types_it_compares(count, name):
    assert target_of_types(["Half"] * count).name == name


@pytest.mark.parametrize("count", [0, 3, 7])
def test_no_target_compares_another_number_of_types(count):
    assert target_of_types(["Half"] * count) is None
