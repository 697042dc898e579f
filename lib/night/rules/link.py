"""The rule `link`: write a share of the library, or fit an installed one."""

from pathlib import Path

from msgspec import Struct

from tunemerge.compiler.names import varying_keys
from tunemerge.merging.ledger import Fitted
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.rules.ban import bans_for
from tunemerge.night.state import Build
from tunemerge.release.sharing import LIBRARY, Inspection
from tunemerge.util import files
from tunemerge.util.errors import Faults
from tunemerge.util.parallel import share_out
from tunemerge.util.wording import counted


class Linked(Struct):
    digests: dict[str, str] = {}  # by path in library/
    fitted: list[Fitted] | None = None


def link_share(night: Night, build: Build, number: int, folder: Path) -> Linked:
    compiler, linked, faults = build.compiler, Linked(), Faults()
    if compiler is None or build.remarks.blocking(night):
        return linked
    current = Inspection.load(night.folder)
    if night.config.compile.fit:
        from tunemerge.installed.fit import fit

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
            for path, fitted_digest in linked.digests.items():
                current.share_in_place_of(f"{LIBRARY}/{path}", fitted_digest, folder / path)
    else:
        compiler.require_sure_target()
        outputs = compiler.plan(compiler.choose(build.tree)[0], build.summaries)
        varying = varying_keys(build.variations())
        paths = {output.path for output in outputs}
        for output in share_out(outputs, [output.weight + 1 for output in outputs], night.shares.link)[number]:
            with faults.collect():
                key = compiler.output_key(output, varying)
                in_release, target = f"{LIBRARY}/{output.path}", folder / output.path
                target.parent.mkdir(parents=True, exist_ok=True)
                digest = night.cache.get(key, str)  # of the bytes that these inputs are known to give
                if digest is None or not current.share(in_release, digest, target):
                    digest = compiler.write(folder, varying, paths, output)
                    night.cache.put(key, digest)
                    current.share_in_place_of(in_release, digest, target)
                linked.digests[output.path] = digest
    faults.raise_any()
    say(f"Wrote {counted(len(linked.digests), 'file')}.")
    return linked
