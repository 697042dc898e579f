"""The part of `tunemerge log` that shows a history's measurements."""

import os
from argparse import Namespace
from collections import defaultdict
from statistics import median
from typing import TYPE_CHECKING

from tunemerge.cli.messages import tell
from tunemerge.cli.tables import print_table
from tunemerge.config.choice import choose_config
from tunemerge.config.schema import Config
from tunemerge.history.folder import list_history
from tunemerge.logic.kernels import kernels_of
from tunemerge.logic.model import is_measured
from tunemerge.logic.text.read import load
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.locations import DEFAULT_CONFIG

if TYPE_CHECKING:
    from tunemerge.history.table import Measurement

_COLUMNS = ("size", "kernel", "median", "figure", "value", "unit", "run", "source")


def measurements(args: Namespace) -> list[tuple[str, ...]]:
    """The lines of the table, each size's fastest kernel first. There are none without a history."""
    config = _config_here()
    folder = args.history or (config and config.history)
    if not folder:
        return []
    if args.history and not os.path.lexists(folder):
        raise InputError(f"{folder}: no such folder of measurements. Check the path.")
    from tunemerge.history.look_up import look_up  # PyArrow is slow to import

    history, faults = list_history(folder), Faults()
    groups: dict[tuple[str, str], list[Measurement]] = defaultdict(list)
    with faults.collect():  # git may know a file that is gone
        logic = load(args.file)
        kernel = next((each.id for each in kernels_of(logic) if args.kernel in each.ids), args.kernel)
        for known in look_up(history, logic.header, args.size, kernel, faults):
            groups[known.size, known.kernel].append(known)
    tell("warning", faults.messages)
    tell("note", history.notes if groups else [*history.notes, f"{folder}: has no measurement of this."])
    holds = [each for each in config.hold if each.source] if config and groups else []
    path = os.path.abspath(args.file)

    def is_held(known: "Measurement") -> bool:
        size, length = tuple(map(int, known.size.split("x"))), logic.header.size_length
        fitting = (each for each in holds if each.fits_file(path, logic.header.architecture))
        return any(each.fits_source(known.source) and each.fits_size(size, length) for each in fitting)

    lines = []
    for (size, kernel), own in groups.items():
        counted = {each.value: each.figure for each in own if not is_held(each)}
        middle = median([figure for figure in counted.values() if is_measured(figure)] or [0])
        for each in own:
            source = f"{each.source} (held)" if is_held(each) else each.source
            cells = (size, kernel, *map(_spell, (middle, each.figure, each.value)), each.unit, each.run, source)
            lines.append(((tuple(map(int, size.split("x"))), -middle, kernel, each.source), cells))
    return [cells for _, cells in sorted(lines)]


def print_measurements(lines: list[tuple[str, ...]]) -> None:
    print_table(_COLUMNS, lines, right=("median", "figure", "value"))


def _config_here() -> Config | None:
    """Its faults are for `tunemerge run` to tell."""
    with Faults().collect():
        return choose_config({}, [], Faults()) if os.path.exists(DEFAULT_CONFIG) else None
    return None


def _spell(number: float) -> str:
    return f"{number:.7g}" if is_measured(number) else "-"
