"""The compile stage: translate each file once, then link the library or fit it to an installed one."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from tunemerge.analysis.review import Fitted
from tunemerge.compiler.build import Compiler
from tunemerge.compiler.names import Variation, condense, varying_keys
from tunemerge.compiler.outputs import Output
from tunemerge.compiler.unit import Summary
from tunemerge.logic.tree import LogicFile
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Build, Remarks, Translated
from tunemerge.util import files
from tunemerge.util.errors import Faults
from tunemerge.util.parallel import share_out


class Linked(Struct):
    digests: dict[str, str] = {}  # by path in library/
    fitted: list[Fitted] | None = None


def translate_share(night: Night, build: Build, number: int) -> Translated:
    compiler, faults = build.compiler, Faults()
    summaries: dict[str, Summary] = {}
    variations: dict[str, list[Variation]] = {"changed": [], "unchanged": []}
    chosen, notes = compiler.choose(build.tree) if compiler else ([], [])
    changed = {item.path for item in build.items if item.is_changed}
    if compiler and not night.config.compile.fit:
        for file in share_out(chosen, [file.size for file in chosen], night.shares.translate)[number]:
            with faults.collect():
                summary = compiler.summary(file)
                summaries[file.path] = Summary(summary.stored_indices, {})
                variations["changed" if file.path in changed else "unchanged"].append(summary.variation)
        notes += filter(None, [compiler.target.caveat])
    say(f"{len(summaries)} files are translated.", *faults.messages)
    condensed = {group: [condense(own)] for group, own in variations.items()}
    return Translated(summaries, condensed, Remarks(faults.messages, [], notes))


def built_files(build: Build, compiler: Compiler, tree: Iterable[LogicFile]) -> list[LogicFile]:
    """The files of a tree that go into the library, without those that were skipped as bad input."""
    summaries = build.summaries
    return [file for file in compiler.choose(list(tree))[0] if file.path in summaries]


def link_share(night: Night, build: Build, number: int, folder: Path) -> Linked:
    compiler, linked, faults = build.compiler, Linked(), Faults()
    if compiler is None or build.remarks.blocking(night):
        return linked
    if night.config.compile.fit:
        from tunemerge.fit.fit import fit

        with faults.collect():
            linked.fitted, linked.digests = fit(night.config.compile.fit, build.base_tree, build.tree, compiler, folder)
            for file in night.other_inputs["installed_library"]:
                file.require(files.file_digest(file.location))
    else:
        outputs = compiler.plan(built_files(build, compiler, build.tree), build.summaries)
        varying = varying_keys(build.variations("changed", "unchanged"))
        paths = {output.path for output in outputs}
        for output in share_out(outputs, [output.weight + 1 for output in outputs], night.shares.link)[number]:
            with faults.collect():
                key = compiler.output_key(output, varying)
                digest = _reuse(night, output, night.cache.get(key, str), folder)
                if digest is None:
                    digest = compiler.write(folder, varying, paths, output)
                    night.cache.put(key, digest)
                linked.digests[output.path] = digest
    faults.raise_any()
    say(f"{len(linked.digests)} files are written.")
    return linked


def _reuse(night: Night, output: Output, digest: str | None, folder: Path) -> str | None:
    """Copies the file from the current release, if that has the very bytes that these inputs are known to give."""
    previous, target = night.output.current / "library" / output.path, folder / output.path
    if digest is None or not previous.is_file():
        return None
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(previous, target)
    return digest if files.file_digest(target) == digest else None
