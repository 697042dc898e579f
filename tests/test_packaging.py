import subprocess
import sys
import tomllib

from helpers import ROOT


def test_every_subpackage_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(("tunemerge", *path.parent.relative_to(ROOT / "lib").parts))
        for path in ROOT.glob("lib/**/__init__.py")
    }
    assert set(listed) == found | {"tunemerge", "tunemerge.bundle"}


def test_the_commands_import_nothing_heavy():
    modules = ", ".join(
        f"tunemerge.cli.{name}" for name in "merge prune convert compile extract retune diff show verify".split()
    )
    slow = {"pandas", "snakemake", "numpy", "matplotlib"}
    script = f"import sys, tunemerge.api, {modules}; print(*{slow} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
