"""The rule `link`: write a share of the library, or fit an installed one."""

import shutil
from pathlib import Path

from msgspec import Struct

from tunemerge.compiler.names import varying_keys
from tunemerge.compiler.outputs import Output
from tunemerge.merging.ledger import Fitted
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.rules.ban import bans_for
from tunemerge.night.state import Build
from tunemerge.util import files
from tunemerge.util.errors import Faults
from tunemerge.util.parallel import share_out


class Linked(Struct):
    digests: dict[str, str] = {}  # by path in library/
    fitted: list[Fitted] | None = None


def link_share(night: Night, build: Build, number: int, folder: Path) -> Linked:
    compiler, linked, faults = build.compiler, Linked(), Faults()
    if compiler is None or build.remarks.blocking(night):
        return linked
    if night.config.compile.fit:
        from tunemerge.fit.fit import fit

        bans = {
            item.path: bans_for(night, item.path, item.header.architecture).knowing(item.banned)
            for item in build.items
            if item.is_changed
        }
        with faults.collect():
            installed = night.config.compile.fit
            linked.fitted, linked.digests = fit(installed, build.base_tree, build.tree, compiler, folder, bans)
            for file in night.other_inputs["installed_library"]:
                file.require(files.file_digest(file.location))
    else:
        compiler.require_sure_target()
        outputs = compiler.plan(build.built_files(compiler, build.tree), build.summaries)
        varying = varying_keys(build.variations())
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
