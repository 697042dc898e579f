"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil

import pytest
import yaml
from manual import blocks, run_shell

from helpers import ROOT, contents
from tunemerge.config.reader import read_config
from tunemerge.util.errors import Faults

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "benchmarks/README.md"])
EXAMPLE = ROOT / "config/example"
GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
COMMIT_ALL = "git init -b develop; git add .; git -c user.name=a -c user.email=a@example.com commit -m first"


@pytest.mark.slow
def test_the_commands_and_the_api_example_run(tmp_path):
    (tmp_path / "config").symlink_to(ROOT / "config")
    script = "\n".join(["tunemerge run --cores 2", *blocks(ROOT / "docs/commands.md", "sh"), "python example.py"])
    (tmp_path / "example.py").write_text(*blocks(ROOT / "docs/python-api.md", "python"))
    assert "replaced faster" in run_shell(script, tmp_path)


@pytest.mark.slow
def test_the_guide_to_a_night_leads_to_a_patched_checkout(tmp_path):
    guide = ROOT / "docs/night.md"
    init, *steps = blocks(guide, "sh")
    config = blocks(guide, "yaml")[0]
    base = shutil.copytree(EXAMPLE / "logic", tmp_path / yaml.safe_load(config)["base"])
    shutil.copytree(EXAMPLE / "tuning", tmp_path / "tuning")
    run_shell(f"{init}cd rocBLAS; {COMMIT_ALL}", tmp_path, **GIT)
    (tmp_path / "tunemerge.yaml").write_text(config)
    run_shell("".join(steps), tmp_path, **GIT)
    assert contents(base) == contents(tmp_path / "results/current/logic") != contents(EXAMPLE / "logic")


def test_the_guide_to_git_runs(tmp_path):
    for name in ("Logic", "before", "after", "release"):
        shutil.copytree(EXAMPLE / "logic", tmp_path / name)
    printed = run_shell("\n".join([COMMIT_ALL, *blocks(ROOT / "docs/git.md", "sh")]), tmp_path, **GIT)
    assert re.search(r"1024x1024x1x4096 .* added +first", printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_configs_are_valid_and_links_resolve(page):
    faults = Faults()
    for text in blocks(page, "yaml"):
        read_config(yaml.safe_load(text), page.name, faults)
    assert faults.messages == []
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(rb"^#+ (.*)", (page.parent / (name or page.name)).read_bytes(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.decode().lower()).replace(" ", "-") for h in headings]
