"""The kinds of value that options take, and the groups of options."""

import argparse
import math
import re

from tunemerge.gemm.datatypes import Types, parse_types
from tunemerge.gemm.hardware import REAL_CHIP_IDS, architectures_in, plain_architecture, plain_chip_id
from tunemerge.gemm.shape import LARGEST_SIDE, SIDES
from tunemerge.targets.rocblas_defaults import RocblasDefaults, defaults_in_rocm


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


def duration(text: str) -> float:
    """In seconds."""
    units = {"h": 3600, "m": 60, "s": 1}
    if re.fullmatch(r"(\s*\d*\.?\d+ ?(h|hours?|m|min|minutes?|s|sec|seconds?))+\s*", text.lower()):
        parts = re.findall(r"([\d.]+) ?([hms])", text.lower())
        if seconds := sum(float(number) * units[unit] for number, unit in parts):
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is no time; write one with its unit, such as 90s, 30m or 1h30m")


def devices(text: str) -> list[int]:
    if not words(text) or not all(word.isdecimal() for word in words(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no list of devices; write their numbers, such as 0,1")
    return list(dict.fromkeys(map(int, words(text))))


def spread(text: str) -> tuple[int, tuple[int, int] | None]:
    """A side, and the limits of its values."""
    found = re.fullmatch(r"(m|n|batch|k)(?:=(\d{0,10})(\.\.)(\d{0,10}))?", text.lower().replace(" ", ""))
    if found:
        lowest, highest = int(found[2] or 1), int(found[4] or LARGEST_SIDE)
        if lowest < highest <= LARGEST_SIDE:
            return SIDES.index(found[1]), (lowest, highest) if found[3] else None
    raise argparse.ArgumentTypeError(f"{text!r} is not understood; write a side such as n, or n=1..8192, or n=1..")


def count_or_any(text: str) -> int | str:
    return "any" if text.lower() == "any" else count(text)


def truth_or_any(text: str) -> bool | str:
    return "any" if text.lower() == "any" else truth(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def size(text: str) -> tuple[int, ...]:
    numbers = re.split(r"\s*[xX,]\s*", text.strip().strip("[]()"))
    if len(numbers) < 3 or not all(re.fullmatch(r"-?[0-9]{1,19}", number) for number in numbers):
        raise argparse.ArgumentTypeError(f"{text!r} is no size; write M, N, batch and K, as in 1024x512x1x64")
    return tuple(map(int, numbers))


def _architecture(text: str) -> str:
    name = plain_architecture(text)
    if architectures_in(name) != [name]:
        raise argparse.ArgumentTypeError(f"{text!r} is no architecture; write one such as gfx942")
    return name


def _rocm(text: str) -> RocblasDefaults:
    found = re.fullmatch(r"(?:rocm[- ]?)?(\d{1,3})(?:\.\d+)*", text.strip().lower())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is no release of ROCm; write its number, such as 7.2")
    return defaults_in_rocm(int(found[1]))


def _chip_id(text: str) -> str:
    if plain_chip_id(text) not in REAL_CHIP_IDS:
        raise argparse.ArgumentTypeError(f"{text!r} is no chip of gfx950; write one of {', '.join(REAL_CHIP_IDS)}")
    return plain_chip_id(text)


def _types(text: str) -> Types:
    try:
        return parse_types(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _one_type(text: str) -> str:
    types = _types(text)
    if types.output:
        raise argparse.ArgumentTypeError(f"{text!r} is more than one type; write one such as f32")
    return types.a


def _transposes(text: str) -> str:
    found = re.fullmatch(r"([NTC])[ ,]*([NTC])", text.strip().upper())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not understood; write N, T or C for each of A and B, such as TN")
    return found[1] + found[2]


def add_merge_options(command: argparse.ArgumentParser) -> None:
    """Adds the options of a command that merges partials."""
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


def add_call(command: argparse.ArgumentParser) -> None:
    """Adds all that describes a call, for a command that asks a library about a workload. `gpu_request` reads it."""
    add = command.add_argument_group("the GPU").add_argument
    add(
        "--architecture",
        type=_architecture,
        metavar="GFX",
        help="such as gfx942 (default: this machine's, else the library's only one)",
    )
    add("--cu-count", type=count, metavar="N", help="default: this machine's, else one without tables of its own")
    add("--apu", action="store_true", default=None, help="the GPU is an APU")
    add("--chip-id", type=_chip_id, metavar="ID", help="on gfx950, such as 75a3 (default: 75a0)")
    command.add_argument("--leading-number", choices=("count", "rank"), help="what a number before a log's line is")
    add_program(command)
    add = command.add_argument_group("calls that do not state their own").add_argument
    add("--types", type=_types, help="input, output and compute types: letters such as HHS, or names such as bf16")
    add("--transposes", type=_transposes, metavar="AB", help="such as TN")
    add("--pointer-batch", action="store_true", help="a batch is an array of pointers, as in rocBLAS's gemm_batched")
    add("--in-place", action=argparse.BooleanOptionalAction, help="whether C and D are one matrix, as in PyTorch")
    _add_epilogue(command)


def add_program(command: argparse.ArgumentParser) -> None:
    """Adds the part of `add_call` that no result and no logic states. `stated_program` reads it."""
    add = command.add_argument_group("the program that makes the calls").add_argument
    add(
        "--workspace",
        type=byte_count,
        metavar="BYTES",
        help="such as 0 or 32M (default: a plan's, or rocBLAS's own; for hipBLASLt 76M when tuning, else no limit)",
    )
    add("--rocm", type=_rocm, metavar="RELEASE", help="such as 7.2, for rocBLAS's defaults (default: the install's)")
    add(
        "--atomics",
        action=argparse.BooleanOptionalAction,
        help="whether it lets rocBLAS add with atomics (default: as its log says, else as the release does)",
    )


def _add_epilogue(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("hipBLASLt's epilogue").add_argument
    add("--bias", action="store_true", help="add a bias")
    add("--bias-type", type=_one_type, metavar="TYPE", help="implies --bias (default: f32)")
    add("--bias-gradient", type=str.upper, choices=("A", "B", "D"), help="the bias is the gradient of this matrix")
    add(
        "--bias-length",
        choices=("m", "source"),
        help="M elements, or N where the bias is a gradient of B (default: source, but m with --problem)",
    )
    add("--activation", type=str.lower, choices=("none", "relu", "gelu", "silu", "swish", "clamp", "dgelu", "drelu"))
    add("--aux", action="store_true", help="also write the matrix E")
    add("--scale-ab", type=str.lower, choices=("scalar", "vector"), help="scale A and B")
    add("--scale-cd", action="store_true", help="scale C and D")
    add("--scale-alpha-vector", action="store_true", help="alpha has a value for each row")
    add("--amax", action="store_true", help="also find the largest magnitude in D")
    add("--compute-input", type=_one_type, metavar="TYPE", help="multiply A and B as this type, such as bf16")
