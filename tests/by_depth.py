"""Logic that compiles, with kernels that are told apart by their DepthU."""

import example_data as made
from helpers import CLASSIC, NAME, cube
from tunemerge.api import load
from tunemerge.families.convert import Conversion
from tunemerge.families.table import MemberTypes, families_for
from tunemerge.logic.kernels import kernels_of

GOOD, BAD, OTHER = ({"DepthU": depth} for depth in (64, 32, 16))
TN = made.header(TransposeA=True)
BY_VALUE = [{"where": BAD, "reason": "wrong results"}]
BF16 = NAME.replace("HHS", "BBS")


def logic_by_params(*rows, header=CLASSIC, spare=()):
    """A row is (side, parameters, efficiency)."""
    kernels = []
    for params in (*(row[1] for row in rows), *spare):
        kernels += [] if params in kernels else [params]
    table = [(cube(side), kernels.index(params), speed) for side, params, speed in rows]
    return made.logic(header, [made.kernel(header, **params) for params in kernels], table)


def kernel(params, header=CLASSIC):
    return kernels_of(logic_by_params((1, params, 1), header=header))[0]


def depths(path):
    return sorted(solution.params["DepthU"] for solution in load(path).solutions)


def as_bf16(reference):
    family = next(each for each in families_for("tensile", ()) if {"HHS", "BBS"} <= set(each.members))
    return Conversion(reference.header, MemberTypes("B", "B", "S")).apply(reference, family)
