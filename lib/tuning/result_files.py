"""Reading the files of results by index that some sources hold."""

import os
from collections.abc import Collection, Mapping

from tunemerge.formats.calls import read_workload
from tunemerge.formats.index_results import IndexResult
from tunemerge.logic.tree import is_json_logic
from tunemerge.util import files
from tunemerge.util.errors import Faults, InputError

_ENDINGS = (".csv", ".txt", ".log", ".out")


def may_hold_results(location: str) -> bool:
    """For a file that is found in a folder or by a glob. One that is named outright may have any name."""
    return location.lower().endswith(_ENDINGS)


def is_named_as_logic(location: str) -> bool:
    return files.is_yaml(location) or is_json_logic(location) or location.lower().endswith(".json")


def read_results(
    locations: Mapping[str, str], named_outright: Collection[str], faults: Faults, notes: list[str]
) -> dict[str, list[IndexResult]]:
    """By label. A folder may also hold logs and lists of sizes, which are passed over."""
    results = {}
    required = set(map(os.path.normpath, named_outright))
    for label, location in locations.items():
        try:
            workload = read_workload(location)
        except InputError as error:
            if location in required or not os.access(location, os.R_OK):
                faults.messages += error.faults
            continue
        if workload.results:
            results[label] = workload.results
            notes += workload.unread
        elif location in required:
            faults.messages.append(
                f"{location}: has calls, and no result that names a solution. Give what the tuning tool wrote; "
                "hipblaslt-bench prints the solution under --print_kernel_info."
            )
    return results
