"""The manual's examples run, and its links lead somewhere."""

import re

import pytest
import yaml
from manual import blocks, run_shell

from helpers import ROOT
from tunemerge.config.reader import read_config
from tunemerge.util.errors import Faults

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_commands_and_the_api_example_run(tmp_path):
    (tmp_path / "config").symlink_to(ROOT / "config")
    script = "\n".join(["tunemerge run --cores 2", *blocks(ROOT / "docs/commands.md", "sh"), "python example.py"])
    (tmp_path / "example.py").write_text(*blocks(ROOT / "docs/python-api.md", "python"))
    assert "replaced faster" in run_shell(script, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_configs_are_valid_and_links_resolve(page):
    faults = Faults()
    for text in blocks(page, "yaml"):
        read_config(yaml.safe_load(text), page.name, faults)
    assert faults.messages == []
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(rb"^#+ (.*)", (page.parent / (name or page.name)).read_bytes(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h.decode().lower()).replace(" ", "-") for h in headings]
