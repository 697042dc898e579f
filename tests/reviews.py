"""Made-up reviews, for tests of the reports."""

from msgspec.structs import replace

from helpers import cube
from tunemerge.merging.ledger import Entry, FileChange, Proof, Remark


def change(entries, path="a.yaml", kind="Equality", **more):
    return FileChange(
        path=path,
        architecture="gfx942",
        kind=kind,
        status="changed",
        entries=entries,
        rows=(1, 1),
        solutions=(1, 1),
        **more,
    )


def entry(size, outcome="added", old=None, new=50, source="node1/x.yaml", reason="why", **more):
    """`size` may be the side of a cube."""
    proof = None if old is None or outcome == "derived" else Proof.of(False, old, new)
    size = cube(size) if isinstance(size, int) else size
    return replace(
        Entry(size, outcome, None, source, old, new, "kold", "knew", proof).remarking(Remark.SUCCESSOR, reason), **more
    )
