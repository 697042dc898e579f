"""Finding the faults that lie between logic files. Their headers are enough for that."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from tunemerge.checks.findings import Code, Finding
from tunemerge.compiler import branches
from tunemerge.compiler.clashes import fused_problems, mixed_revisions
from tunemerge.compiler.outputs import Member, part_name
from tunemerge.gemm.problem import problem_differences, problem_key
from tunemerge.library.nodes import NodeType
from tunemerge.logic.tree import LogicFile
from tunemerge.targets.base import MALFORMED, NotCompilableError, Target
from tunemerge.targets.evidence import weigh_evidence
from tunemerge.targets.names import AUTO
from tunemerge.util.errors import InputError


def check_tree(
    tree: Sequence[LogicFile], target_name: str = AUTO, checkout_version: str | None = None
) -> list[Finding]:
    try:
        target = weigh_evidence(target_name, {file.path: file.header for file in tree}, checkout_version).target
    except InputError as error:
        return [Finding(tree[0].path, Code.MIXED_DIALECTS, str(error))]
    built = [
        replace(file, location=file.path)
        for file in tree
        if not target.reason_to_leave_out(file.path, file.header, "lazy")
    ]
    fused = [Finding(file.path, Code.FUSED_PROBLEMS, message) for file, message in fused_problems(built, target)]
    revisions = [Finding(file.path, Code.MIXED_REVISIONS, message) for file, message in mixed_revisions(built)]
    harmful = {finding.path for finding in fused}
    outputs = [
        finding
        for finding in _output_findings(built, target)
        if finding.code != Code.SHARED_OUTPUT or finding.path not in harmful
    ]
    return [*_sibling_findings(built, target), *revisions, *fused, *outputs]


def repeated_uids(uids: Iterable[tuple[str, int, str]]) -> list[Finding]:
    """The SolutionUIDs that stand twice. `uids` has the path, the position and the UID of solutions."""
    firsts: dict[str, str] = {}
    repeats = defaultdict(list)
    for path, position, uid in sorted(uids):
        if uid in firsts:
            repeats[path].append(f"solution {position} has the SolutionUID of {firsts[uid]}. Remove it from one.")
        firsts.setdefault(uid, f"solution {position} of {path}")
    return [Finding(path, Code.DUPLICATE_UID, own[0], len(own)) for path, own in repeats.items()]


def _sibling_findings(tree: Sequence[LogicFile], target: Target) -> Iterator[Finding]:
    """Follows `find_sibling_device_names_violations` in tensilelite/TensileLogic/ValidCorpusConsistency.py."""
    siblings = defaultdict(list)
    for file in tree:
        header = file.header
        hardware = (header.revision, header.cu_count, header.is_apu, _variant_folder(file))
        siblings[posixpath.basename(file.path), hardware].append(file)
    for first, *others in siblings.values():
        for other in others:
            if set(other.header.devices) != set(first.header.devices):
                message = f"lists other devices than {first.path}. Give both the same list."
                yield Finding(other.path, Code.SIBLING_DEVICES, message, is_harmful=target.requires_consistent_tree)


def _variant_folder(file: LogicFile) -> str | None:
    """The folder, such as gfx950_id75a3, that sets a file apart for some chips. The nearest one counts."""
    if not file.header.chip_ids:
        return None
    for folder in reversed(file.path.split("/")[:-1]):
        if folder == file.header.architecture:
            break
        if folder.startswith(f"{file.header.architecture}_"):
            return folder
    return None


def _output_findings(tree: Sequence[LogicFile], target: Target) -> Iterator[Finding]:
    roots: dict[str, branches.Branch] = defaultdict(lambda: branches.Branch(NodeType.HARDWARE))
    owners: dict[tuple[str, str], LogicFile] = {}
    for file in tree:
        header = file.header
        try:
            part, route = part_name(file, target), target.route(header, True)
        except InputError as error:
            yield Finding(file.path, Code.NOT_COMPILABLE, str(error).removeprefix(f"{file.path}: "))
            continue
        except (NotCompilableError, *MALFORMED):
            continue  # translating the file says what is wrong with it
        try:
            roots[header.revision].add(route, branches.placeholder(Member(file, [], part)))
        except InputError as error:
            yield Finding(file.path, Code.COLLISION, str(error))
            continue
        owner = owners.setdefault((header.revision, part), file)
        if problem_key(owner.header.problem, header.dialect) != problem_key(header.problem, header.dialect):
            keys = ", ".join(problem_differences(header.problem, owner.header.problem, header.dialect))
            message = f"shares the output {part} with {owner.path}, whose problem type differs in {keys}"
            yield Finding(file.path, Code.SHARED_OUTPUT, message + "; each keeps its own calls")
