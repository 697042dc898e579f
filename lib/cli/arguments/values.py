"""The kinds of value that options take, and the help that several commands share."""

import argparse
import math
import re

LOGIC_HELP = "a logic file, or a folder that is searched in depth"
OUTPUT_HELP = "a folder, which may be the input; for a single file, also a .yaml path"
OVERWRITE_HELP = "also replace files in OUTPUT that tunemerge did not write"


def words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,;]+", text))


def truth(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0", "none"):
        raise argparse.ArgumentTypeError(f"{text!r} is not understood; write true or false")
    return text.lower() in ("true", "1")


def fraction(text: str) -> float:
    if not 0 <= _number(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a fraction from 0 to 1; write 0.02 for 2%")
    return float(text)


def positive(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def byte_count(text: str) -> int:
    found = re.fullmatch(r"(\d{1,20}) ?(?:([KMG])(?:iB)?)?", text, re.IGNORECASE)
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is no number of bytes; write one such as 0, 65536, 32M or 1GiB")
    return int(found[1]) << {"": 0, "K": 10, "M": 20, "G": 30}[(found[2] or "").upper()]


def count_or_any(text: str) -> int | str:
    return "any" if text.lower() == "any" else count(text)


def truth_or_any(text: str) -> bool | str:
    return "any" if text.lower() == "any" else truth(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def add_merge_options(command: argparse.ArgumentParser) -> None:
    """For each command that merges partials."""
    add = command.add_argument
    add(
        "--force_merge",
        "--force-merge",
        type=truth,
        default=False,
        metavar="true|false",
        help="replace rows even with slower ones (default: false)",
    )
    add(
        "--unproven",
        choices=("take", "keep"),
        default="take",
        help="where the base's row is unmeasured: take the new row (default), or keep the base's",
    )
    add(
        "--min-gain",
        type=fraction,
        default=0.0,
        metavar="FRACTION",
        help="the gain that a replacement must exceed; 0.02 is 2%%",
    )
    add(
        "--reuse-within",
        type=fraction,
        default=0.0,
        metavar="FRACTION",
        help="prefer a kernel that is there anyway, if the same benchmark run shows it this close",
    )
    add = command.add_argument_group("what the partials' headers fail to say").add_argument
    add("--cu-count", type=count_or_any, metavar="N|any", help="the CU count that they were tuned for")
    add("--apu", type=truth_or_any, metavar="true|false|any", help="whether they were tuned for an APU")
    add("--chip-ids", type=words, metavar="LIST|any", help="their gfx950 chip ids, such as 75a3,75a2")
    add("--kind", choices=("Equality", "GridBased", "Euclidean"), help="the kind of table that they are for")
    add("--efficiency-scale", type=positive, metavar="FACTOR", help="turns their efficiencies into the base's units")
