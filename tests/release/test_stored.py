"""What users stored with a released version still opens. The files in stored/ are never written again."""

import pytest
import yaml

from helpers import NAME, ROOT, ledger_of
from tunemerge.api import load
from tunemerge.config.reader import read_config
from tunemerge.planning.extract import positions_for
from tunemerge.util.errors import Faults


@pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/stored/format-*")), ids=lambda folder: folder.name)
def test_a_stored_config_release_and_ledger_open(cli, tmp_path, folder):
    faults = Faults()
    config = read_config(yaml.safe_load((folder / "tunemerge.yaml").read_text()), "tunemerge.yaml", faults)
    assert faults.messages == []
    assert config.for_architecture("gfx942").merge.min_gain == 0.02
    assert "is whole" in cli("verify", folder / "release")
    assert "1 moved to another kernel" in cli("diff", folder / "base", folder / "release/logic")
    listing = cli("show", folder / "release/logic", "--solutions")
    replaced = ledger_of(folder / "release").iloc[0]
    for position, stored_id in enumerate((replaced["old_kernel"], replaced["new_kernel"])):
        assert stored_id in listing
        assert positions_for(load(folder / "release/logic" / NAME), stored_id) == [position]
    assert "1 Euclidean" in cli("show", folder / "release/library")
    assert "for 1 row" in cli("retune", folder / "release", tmp_path, "--outcome", "replaced")
    open_rows = "0 rows" if folder.name == "format-1" else "1 row"
    assert f"for {open_rows}" in cli("retune", folder / "release", tmp_path / "open")
