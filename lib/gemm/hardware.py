"""Names of hardware: architectures, silicon revisions and chip ids."""

import re
from collections.abc import Iterable
from functools import cache

FALLBACK = "fallback"  # in place of an architecture, for logic that serves them all
FALLBACK_CHIP = 0x75A0  # the gfx950 chip whose logic serves the others where they have none
# The chips of gfx950, as in tensilelite/Hardware.py. Upstream's build ignores any other id that logic lists.
REAL_CHIPS = frozenset({FALLBACK_CHIP, 0x75B0, 0x75A2, 0x75B2, 0x75A3, 0x75B3, 0x75A8, 0x75B8})
REAL_CHIP_IDS = tuple(f"{chip:x}" for chip in sorted(REAL_CHIPS))
_SELECTED_BY_CHIP_ID = frozenset({"gfx950"})
# Tensile writes gfx000 where a tuning config names no architecture.
_ARCHITECTURE = re.compile(r"gfx(?!000)[0-9a-f]{3,4}(?:v\d+)?")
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


def is_architecture(name: str) -> bool:
    """Whether a logic file may give this name. It may have features after a colon, as in gfx90a:xnack-."""
    return name in (FALLBACK, "hip") or bool(re.fullmatch(rf"{_ARCHITECTURE.pattern}(:\S+)?", name))


def architectures_in(text: str) -> list[str]:
    """The architectures that a file's name or its text spells."""
    return _ARCHITECTURE.findall(text)


def architectures_of_schedule(schedule: str) -> list[str]:
    """The architectures that a name such as aldebaran or gfx950 stands for."""
    return _CODE_NAMES.get(schedule.lower(), "").split() or architectures_in(schedule)


def plain_architecture(name: str) -> str:
    """The name that logic has, such as gfx90a for GFX90A:xnack-. Both variants share their logic."""
    return re.split(r":|[-_](?:xnack|sramecc)", name.strip().lower())[0]


def without_revision(architecture: str) -> str:
    """The name without its silicon revision, such as gfx1250 for gfx1250v0."""
    return architecture.partition("v")[0]


@cache
def revision(architecture: str, schedule: str) -> str:
    """The silicon revision, such as v0, or nothing. Logic for it has the ScheduleName gfx1250v0 and plain gfx1250."""
    spelt = re.compile(rf"{re.escape(without_revision(plain_architecture(architecture)))}(v\d+)")
    found = spelt.fullmatch(plain_architecture(architecture)) or spelt.fullmatch(schedule.lower())
    return found[1] if found else ""


def is_selected_by_chip(architecture: str) -> bool:
    return architecture in _SELECTED_BY_CHIP_ID


def chip_ids(architecture: str, devices: Iterable[str]) -> tuple[str, ...]:
    """The PCI ids in a list such as `Device 75a0`, on architectures whose runtime selects by them."""
    if not is_selected_by_chip(architecture):
        return ()
    return tuple(sorted(set(map(plain_chip_id, devices))))


def plain_chip_id(device: str) -> str:
    """The bare id, such as 75a0 for `Device 75A0` or 0x75a0."""
    return device.lower().removeprefix("device").strip().removeprefix("0x")


def device_name(chip_id: str) -> str:
    return f"Device {plain_chip_id(chip_id)}"
