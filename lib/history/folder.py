"""The files of a history, and what their names say. Nothing here reads one."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from tunemerge.gemm.datatypes import TENSILE, TENSILELITE
from tunemerge.gemm.problem import problem_key, resolve
from tunemerge.logic.identity import canonical
from tunemerge.logic.model import DEFAULT_METRIC, Header
from tunemerge.util import files
from tunemerge.util.errors import InputError
from tunemerge.util.wording import listed

_NAME = re.compile(r"\w+-\w+-\w+-[0-9a-f]{16}\.parquet", re.ASCII)
_NAMES_SHOWN = 3


class Topic(NamedTuple):
    """The columns that say which logic file a measurement is for, whatever that file is called."""

    hardware: str
    problem: str
    table: str

    @classmethod
    def of(cls, header: Header) -> "Topic":
        details = [f"{header.cu_count}cu" if header.cu_count else "", "apu" if header.is_apu else ""]
        hardware = "_".join(filter(None, [header.revision, *details, *header.real_chips]))
        table = header.kind if header.metric == DEFAULT_METRIC else f"{header.kind}_{header.metric}"
        return cls(*(re.sub(r"\W", "_", text, flags=re.ASCII) for text in (hardware, _problem_name(header), table)))

    def __str__(self) -> str:
        return "-".join(self)

    def file_name(self, run: str) -> str:
        return f"{self}-{run}.parquet"


def _problem_name(header: Header) -> str:
    """Such as NT_HHS_1f2e3d4c. The digits stand for all that tells one problem type from another."""
    problem = resolve(header.problem, header.dialect)
    transposes = "".join("T" if problem[key] else "N" for key in ("TransposeA", "TransposeB"))
    known = TENSILE if header.dialect == "tensile" else TENSILELITE
    types = "".join(known[problem[key]].letter for key in ("DataType", "DestDataType", "ComputeDataType"))
    settings = canonical(dict(problem_key(header.problem, header.dialect)))
    whole = msgspec.json.encode([header.dialect, header.fp16_alt, header.fp16_alt_round, settings])
    return f"{transposes}_{types}_{files.digest(whole)[:8]}"


def run_name(digests: Iterable[str]) -> str:
    """From those of a partial and its benchmark data. So a run has one name, wherever and whenever it is merged."""
    return files.digest("".join(digests).encode())[:16]


def topic_in(file_name: str) -> str:
    return file_name.rpartition("-")[0]


def run_in(file_name: str) -> str:
    return file_name.rpartition("-")[2].removesuffix(".parquet")


class Listing(NamedTuple):
    locations: dict[str, str]  # by the file's name. One that lies in two subfolders counts once
    notes: list[str]


def list_history(folder: str) -> Listing:
    """A history that is not there yet is empty."""
    if not os.path.lexists(folder):
        return Listing({}, [])
    if not os.path.isdir(folder):
        raise InputError(f"{folder}: is not a folder. Give a folder as the history.")
    locations: dict[str, str] = {}
    strays = []
    for path, location in files.list_files(folder).items():
        if _NAME.fullmatch(name := os.path.basename(path)):
            locations.setdefault(name, location)
        elif name.endswith(".parquet"):
            strays.append(path)
    note = f"Passed over files in the history that lack the name that tunemerge gave: {listed(strays, _NAMES_SHOWN)}."
    return Listing(dict(sorted(locations.items())), [note] if strays else [])


def add_to(folder: str, new_files: Iterable[Path]) -> None:
    """Copies the files whose names the history lacks. It needs no lock."""
    known = list_history(folder).locations
    for path in new_files:
        if path.name not in known:
            files.write_atomically(Path(folder, path.name), path.read_bytes(), durable=True)
