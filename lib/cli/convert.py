"""`tunemerge convert`."""

from argparse import Namespace
from collections import defaultdict
from enum import Enum, auto
from functools import cache, partial
from pathlib import Path

from tunemerge.cli.messages import scan_logic, tell
from tunemerge.cli.staging import Output, Staging
from tunemerge.families.convert import RefusedError
from tunemerge.families.derive import ConvertSettings, Derivation, derivations, same_tuning
from tunemerge.families.members import Following, derive
from tunemerge.logic.headers import header_key
from tunemerge.logic.model import Logic
from tunemerge.logic.text.read import load
from tunemerge.logic.tree import LogicFile
from tunemerge.util.errors import Faults, InputError
from tunemerge.util.parallel import run_each
from tunemerge.util.wording import counted


class _Fate(Enum):
    WRITTEN = auto()
    KEPT = auto()
    REFUSED = auto()


def run(args: Namespace) -> int:
    is_all = not args.members or [name.lower() for name in args.members] == ["all"]
    settings = ConvertSettings(create="all" if is_all else args.members)
    wanted, faults = settings.wanted(), Faults()
    refusals: list[str] = []
    with Output(args.output, args.logic) as output:
        logic_files = scan_logic(args.logic, faults)
        paths = {file.path for file in logic_files}
        by_reference = defaultdict(list)
        for each in derivations(logic_files, paths, settings, refusals, is_lone_file=len(paths) == 1):
            if str(each.to) in wanted:
                by_reference[each.reference.path].append(each)
        groups = list(by_reference.values())
        weight = sum(each.reference.size for group in groups for each in group)
        work = partial(_convert_group, output.draft(), output.path)
        results = [result for _, own in run_each(work, groups, weight, "converting", faults) for result in own]
        faults.raise_any()
        output.commit(logic_files)
    tell("note", settings.without_effect({each.to for group in groups for each in group}, refusals))
    lines = {fate: list(dict.fromkeys(line for own, line in results if own is fate)) for fate in _Fate}
    written, kept, refused = lines[_Fate.WRITTEN], lines[_Fate.KEPT], lines[_Fate.REFUSED] + refusals
    for line in written:
        print(line)
    tell("kept", kept)
    tell("refused", refused)
    print(f"{counted(len(written), 'member')} written, {len(kept)} kept for their own tuning, {len(refused)} refused")
    return 1 if refused and not written and not is_all else 0


def _convert_group(draft: Staging, output: Path, group: list[Derivation]) -> list[tuple[_Fate, str]]:
    load_reference = cache(LogicFile.load)
    results = []
    for each in group:
        try:
            derived = derive(each, Following(each.existing, each.reference) if each.existing else None, load_reference)
        except RefusedError as reason:
            results.append((_Fate.REFUSED, each.refusal(reason)))
            continue
        if derived is None:
            results.append((_Fate.KEPT, _kept(each.path)))
        elif (output / each.path).exists() and not _holds_the_same(output / each.path, derived.new.logic):
            results.append((_Fate.KEPT, _kept(output / each.path)))
        else:
            if not (output / each.path).exists():
                draft.save(each.path, derived.new.logic)
            results.append((_Fate.WRITTEN, f"{each.path}: from {each.reference.path}"))
    return results


def _kept(path: object) -> str:
    return f"{path} has tuning of its own. Remove it to have it derived."


def _holds_the_same(path: Path, derived: Logic) -> bool:
    try:
        there = load(path)
    except InputError:
        return False
    return header_key(there.header) == header_key(derived.header) and same_tuning(there, derived)
