"""What a file's folders, its schedule and its solutions say about it, where the header says otherwise."""

import re
from collections.abc import Iterator

from tunemerge.analysis.findings import Code, Finding
from tunemerge.gemm.hardware import FALLBACK, architectures_in, plain_architecture, without_revision
from tunemerge.logic.model import Header, Logic
from tunemerge.merging.folders import folder_kind
from tunemerge.targets.base import Target
from tunemerge.targets.derivation import isa_numbers

# Follows `architectureMap` in Tensile/Common.py, of both Tensile and TensileLite.
_CODE_NAMES = {
    "r9nano": "gfx803",
    "vega10": "gfx900",
    "vega20": "gfx906",
    "arcturus": "gfx908",
    "aldebaran": "gfx90a",
    "aquavanjaram": "gfx940 gfx941 gfx942",
    "aquavanjaram941": "gfx941",
    "aquavanjaram942": "gfx942",
    "navi10": "gfx1010",
    "navi12": "gfx1011",
    "navi14": "gfx1012",
    "navi21": "gfx1030",
    "navi22": "gfx1031",
    "navi23": "gfx1032",
    "navi24": "gfx1034",
    "rembrandt": "gfx1035",
    "navi31": "gfx1100",
    "navi32": "gfx1101",
    "navi33": "gfx1102",
}


def label_findings(path: str, header: Header, target: Target) -> Iterator[Finding]:
    yield from _folder_findings(path, header)
    meant = _CODE_NAMES.get(header.schedule.lower(), "").split() or architectures_in(header.schedule)
    own = without_revision(plain_architecture(header.architecture))
    if meant and header.architecture != FALLBACK and own not in map(without_revision, meant):
        message = (
            f"the schedule {header.schedule} is that of {' or '.join(meant)}, and the architecture, which counts, "
            f"is {header.architecture}. Correct the one that is wrong."
        )
        yield Finding(path, Code.FOREIGN_SCHEDULE, message)
    if said := _revision_of_folders(path, header):
        message = f"its folders say {said}, and its schedule, which counts, says {header.revision}. Move the file."
        yield Finding(path, Code.FOLDER_HARDWARE, message, is_harmful=target.requires_consistent_tree)


def _folder_findings(path: str, header: Header) -> Iterator[Finding]:
    for folder in path.split("/")[:-1]:
        claims: list[tuple[Code, str, str]] = []  # what the folder says, and what the header does
        if kind := folder_kind(folder):
            claims.append((Code.FOLDER_KIND, kind, header.kind))
        if folder.startswith("gfx") and (named := architectures_in(folder)):
            claims.append((Code.FOLDER_HARDWARE, without_revision(named[0]), without_revision(header.architecture)))
        if cus := re.search(r"(?:^|_)(\d+)cu$", folder, re.IGNORECASE):
            claims.append((Code.FOLDER_HARDWARE, f"{cus[1]} CUs", f"{header.cu_count or 'any number of'} CUs"))
        chip = re.search(r"_id([0-9a-f]{4})$", folder)
        if chip and header.chip_ids and chip[1] not in header.chip_ids:
            claims.append((Code.FOLDER_HARDWARE, f"the chip {chip[1]}", ", ".join(header.chip_ids)))
        for code, said, actual in claims:
            if said != actual:
                message = f"the folder {folder} says {said}, and the header, which counts, says {actual}"
                yield Finding(path, code, message)


def _revision_of_folders(path: str, header: Header) -> str | None:
    """The silicon revision that the folders name, if it is not the file's.

    Follows `find_gfx1250v0_overlay_violations` in tensilelite/TensileLogic/ValidCorpusConsistency.py.
    """
    named = [name for name in path.split("/")[:-1] if re.fullmatch(rf"{re.escape(header.architecture)}(v\d+)?", name)]
    most_exact = max(named, key=len, default=header.revision)
    return None if most_exact == header.revision else most_exact


def stale_isa(logic: Logic) -> dict[int, tuple[int, int, int]]:
    """The position of each assembly kernel that states another ISA than its file's, with the file's."""
    if not architectures_in(logic.header.architecture):
        return {}
    isa = isa_numbers(plain_architecture(logic.header.architecture))
    return {
        position: isa
        for position, solution in enumerate(logic.solutions)
        if solution.params.get("KernelLanguage") == "Assembly" and solution.params.get("ISA", isa) != isa
    }
