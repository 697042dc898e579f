"""An installed library as later releases change it. Each change edits one decoded file."""

import csv
import io
import re
import shutil
import zlib

import index_results as written
import msgspec

from helpers import ledger_of
from tunemerge.library import file_names, nodes, reader


def edit(library, change):
    for name, location in reader.list_library(library).items():
        if not file_names.is_mapping(name):
            root = msgspec.msgpack.decode(reader.read_packed(location))
            change(root)
            data = msgspec.msgpack.encode(root)
            (library / name).write_bytes(zlib.compress(data) if file_names.is_compressed(name) else data)


def renaming(pattern, replacement):
    def change(root):
        for record in root["solutions"]:
            for key in record.keys() & {"name", "kernelName"}:
                record[key] = re.sub(pattern, replacement, record[key], count=1)

    return change


def type_conditions(value):
    """Each list of conditions that has the types, on a route or in a record."""
    if isinstance(value, dict):
        members = value.get("value") if value.get("type") == "And" else None
        if members and any(each["type"] == "TypesEqual" for each in members):
            yield members
        else:
            for key in value.keys() & {"library", "solutions", "rows", "predicate", "problemPredicate"}:
                yield from type_conditions(value[key])
            yield from type_conditions(list(value.get("map", {}).values()))
    elif isinstance(value, list):
        for each in value:
            yield from type_conditions(each)


def with_features(**values):
    def change(root):
        for conditions in type_conditions(root):
            conditions[:] = [each for each in conditions if each["type"] != "FusedGemmA2A"]
            conditions += [{"type": tag, "value": value} for tag, value in values.items()]
        for record in root["solutions"]:
            record["problemType"].pop("fusedGemmA2A", None)
            record["problemType"] |= {re.sub("^(MX|.)", lambda m: m[0].lower(), tag): values[tag] for tag in values}

    return change


def with_new_keys(root):
    for number, record in enumerate(root["solutions"]):
        record["newKey"] = record["sizeMapping"]["newEstimate"] = number


def with_a_mesh(root):
    rows = root["library"].get("rows", [])
    if grid := next((row["library"] for row in rows if nodes.kind_of(row["library"]) == "GridBased"), None):
        rows.insert(-1, {"predicate": {"type": "MeshBasedMatching"}, "library": grid | {"distance": "MeshBased"}})


def in_a_folder_each(library):
    """As the wheels have it: hipBLASLt's files are compressed, and shared files are repeated."""
    names = [path.name for path in library.iterdir()]
    is_hipblaslt = any(map(file_names.is_mapping, names))
    for architecture in (root.architecture for root in map(file_names.as_root, names) if root):
        (library / architecture).mkdir()
        for name in (name for name in names if file_names.is_needed_on(architecture, name)):
            if is_hipblaslt and file_names.is_library_file(name):
                data = (library / name).read_bytes()
                if file_names.is_mapping(name):
                    runs = reader.read_mapping(library / name).items()
                    data = msgspec.msgpack.encode({at: part for at, part in runs if part.endswith(architecture)})
                    name = f"{file_names.mapping_stem(architecture)}.dat"
                (library / architecture / f"{name}.zlib").write_bytes(zlib.compress(data))
            else:
                shutil.copyfile(library / name, library / architecture / name)
    for name in names:
        (library / name).unlink()


CHANGES = {
    "stream-K in names": renaming("_SK0_(SKFTR0_)?", r"_SK0_SKFDPO0_\1"),
    "an unknown token": renaming("_SIA", "_QZ7_SIA"),
    "FusedA2A": with_features(FusedA2A=False),
    "MXBlockFree": with_features(MXBlockFreeA=1, MXBlockFreeB=1),
    "an unknown feature": with_features(UseNewThing=False),
    "unknown keys": with_new_keys,
    "MeshBased": with_a_mesh,
}


def tune(cli, library, folder, architecture, index, partial):
    """Goes from a workload to a tuned folder, with a result by index and a partial. Both must be for fp16 TN."""
    size, gpu = (1536, 1280, 1, 2304), ["--architecture", architecture, "--cu-count", 96]
    (folder / "calls.csv").write_text("m,n,batch,k,transposes,types\n1536,1280,1,2304,TN,HHS\n")

    def covered(where):
        printed = cli("coverage", where, folder / "calls.csv", *gpu, "--csv")
        (line,) = csv.DictReader(io.StringIO(printed[printed.index("m,n,") :].partition("note:")[0]))
        return line["match"], line["index"]

    match, before = covered(library)
    assert match != "exact"
    assert before not in ("", str(index))
    cli("plan", library, folder / "calls.csv", folder / "plan", *gpu, "--shards", 1)
    assert "1536" in (folder / "plan/tasks.csv").read_text()
    is_rocblas = not any(library.rglob("*Mapping*"))
    text = (
        written.gemm_tune([(size, -11 - index, 9.0)])
        if is_rocblas
        else written.aiter([(size, index, 9.0)], architecture)
    )
    (folder / "result.csv").write_text(text)
    cli("apply", library, folder / "result.csv", partial, folder / "tuned", *gpu, "--efficiency-scale", 1)
    assert covered(folder / "tuned") == ("exact", str(index))
    assert set(ledger_of(folder / "tuned")["library"]) == {"live"}
    cli("verify", folder / "tuned")
