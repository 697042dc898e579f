import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from helpers import ROOT

LINES = (ROOT / "constraints.txt").read_text().splitlines()


def pins():
    return [Requirement(line) for line in LINES if not line.startswith("#")]


def test_the_pins_are_exact_and_name_no_index_or_host():
    assert not any("://" in line or line.startswith("-") for line in LINES)
    assert all([each.operator for each in pin.specifier] == ["=="] for pin in pins())


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
def test_each_dependency_has_one_pin_that_satisfies_it(python):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = [settings["project"]["dependencies"], *settings["dependency-groups"].values()]
    environment = {"python_version": python, "python_full_version": f"{python}.0"}
    applying = [pin for pin in pins() if not pin.marker or pin.marker.evaluate(environment)]
    for wanted in (Requirement(line) for group in groups for line in group):
        (pin,) = (pin for pin in applying if pin.name == canonicalize_name(wanted.name))
        (exact,) = pin.specifier
        assert exact.version in wanted.specifier, f"{wanted} excludes {pin}. Run `make pins`."


@pytest.mark.parametrize(
    ("environment", "expected"),
    [({}, "file:///of-config"), ({"PIP_INDEX_URL": "file:///a"}, "file:///a"), ({"UV_DEFAULT_INDEX": "own"}, "own")],
)
def test_uv_is_given_the_index_of_pip_unless_it_has_its_own(tmp_path, environment, expected):
    pytest.importorskip("pip")
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name, command in {"python": f'"{sys.executable}" "$@"', "uv": 'echo "$UV_DEFAULT_INDEX"'}.items():
        (tmp_path / ".venv/bin" / name).write_text(f"#!/bin/sh\n{command}\n")
        (tmp_path / ".venv/bin" / name).chmod(0o755)
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = file:///of-config\n")
    environment = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), **environment}
    assert subprocess.check_output([tmp_path / ".ci/uv"], env=environment, text=True).strip() == expected
