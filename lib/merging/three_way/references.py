"""The merge of the parts besides the table that point at solutions: range rules, tile selection and models."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from tunemerge.gemm.kind import Kind
from tunemerge.logic.model import Logic
from tunemerge.logic.references import other_references, renumber
from tunemerge.merging.three_way.conflicts import Conflicts, Versions
from tunemerge.merging.three_way.lineage import Copy, Version

_NAMES = {"range_rules": "the range rules", "tile_selection": "the tile selection"}


class References:
    """The range rules and the tile selection. Each is taken whole from the side that changed it."""

    def __init__(self, versions: Versions[Version], conflicts: Conflicts) -> None:
        self._owners = {}
        for attribute, name in _NAMES.items():
            by_lineage = Versions(*(_renumbered(version, attribute, version.lineages) for version in versions))
            self._owners[attribute] = _owner(name, versions, by_lineage, conflicts)

    def used(self) -> set[Copy]:
        return {
            owner.copies[position]
            for attribute, owner in self._owners.items()
            for position in other_references(_only(owner, attribute))
        }

    def renumbered(self, positions: Mapping[Copy, int]) -> dict[str, Any]:
        """As attributes of `Logic`."""
        return {
            attribute: _renumbered(owner, attribute, [positions.get(copy, -1) for copy in owner.copies])
            for attribute, owner in self._owners.items()
        }


def _only(version: Version, attribute: str) -> Logic:
    header = replace(version.logic.header, kind=Kind.EUCLIDEAN)  # a kind with no model
    return Logic(header=header, **{attribute: getattr(version.logic, attribute)})


def _renumbered(version: Version, attribute: str, numbers: list[int]) -> Any:
    return getattr(renumber(_only(version, attribute), numbers), attribute)


def owner_of_model(versions: Versions[Version], conflicts: Conflicts) -> Version:
    """A model was trained on its list of solutions, so the two go together."""
    return _owner("the model", versions, versions.map(lambda each: (each.logic.model, each.lineages)), conflicts)


def _owner(name: str, versions: Versions[Version], values: Versions[Any], conflicts: Conflicts) -> Version:
    if values.edited in (values.old, values.base):
        return versions.base
    if values.base == values.old:
        return versions.edited
    conflicts.add(name, "changed it", "changed it in another way")
    return conflicts.side(versions)
