"""The gather stage: read every header, pair each partial with its base file, and share out the work."""

from collections import defaultdict

from tunemerge.config import plain_architecture
from tunemerge.errors import Faults, InputError
from tunemerge.library.build import Compiler
from tunemerge.logic.model import Header
from tunemerge.logic.problem import resolve
from tunemerge.night.plan import Night
from tunemerge.night.state import Item, Remarks, Share
from tunemerge.pairing import Incoming, pair
from tunemerge.parallel import share_out
from tunemerge.sizes import read_calls
from tunemerge.tree import LogicFile, identify, may_be_logic


def gather(night: Night) -> list[Share]:
    config, bad_input, fatal = night.config, Faults(), Faults()
    notes = list(night.notes)
    base: list[LogicFile] = []
    candidates = [file for file in night.base if may_be_logic(file.path)]
    for file in candidates:
        with bad_input.collect():
            base += filter(None, [identify(file, night.cache)])
    incoming = _incoming(night, bad_input, notes)
    pairs, homeless = pair(base, incoming, {file.path for file in candidates} - {file.path for file in base})
    bad_input.messages += [fault for faults in homeless.values() for fault in faults]
    items = {file.path: Item(file.path, file, file) for file in base}
    for each in pairs:
        items.setdefault(each.path, Item(each.path, None, None)).partials = each.partials
    everything = base + [each.partials[0].file for each in pairs if each.base is None]
    compiler = None
    with fatal.collect():
        if not everything and not bad_input.messages:
            raise InputError(f"{config.base}: holds no logic files (*.yaml). Check `base` in the config.")
        settings = config.compile
        compiler = Compiler.for_tree(
            everything,
            night.cache,
            target=settings.target,
            layout=settings.layout,
            architectures=config.chosen_architectures,
            compress=settings.compress,
            custom_kernels=night.custom_kernels,
        )
        compiler.choose(everything)
    present = sorted({file.header.architecture for file in everything})
    for name in config.overrides:
        if plain_architecture(name) not in present and everything:
            fatal.messages.append(f"overrides.{name}: there is no logic for it. Use some of {', '.join(present)}.")
    with fatal.collect():
        if config.workload:
            read_calls(config.workload)
    remarks = Remarks(bad_input.messages, fatal.messages, notes)
    shares = _share_by_family(list(items.values()), night.shares["update"])
    return [Share(own, None if fatal.messages else compiler, remarks) for own in shares]


def _incoming(night: Night, bad_input: Faults, notes: list[str]) -> list[Incoming]:
    sources = night.config.sources
    incoming = []
    unwanted: dict[str, int] = defaultdict(int)
    for file, source in night.partials:
        with bad_input.collect():
            partial = identify(file, night.cache)
            if partial and night.config.includes(partial.header.architecture):
                incoming.append(Incoming.of(partial, sources[source]))
            elif partial:
                unwanted[partial.header.architecture] += 1
    notes += [
        f"{count} partials for {name} were not merged, since `architectures` leaves it out."
        for name, count in unwanted.items()
    ]
    return incoming


def _family_key(header: Header) -> tuple[object, ...]:
    """The same for files that could be derived from one another."""
    problem = resolve(header.problem, header.dialect)
    return header.architecture, header.cu_count, header.kind, bool(problem["TransposeA"]), bool(problem["TransposeB"])


def _share_by_family(items: list[Item], shares: int) -> list[list[Item]]:
    families = defaultdict(list)
    for item in items:
        families[_family_key((item.base or item.partials[0].file).header)].append(item)

    def weight(item: Item) -> int:
        own = item.base.size if item.base else 0
        return own + sum(each.file.size for each in item.partials) if item.partials else own // 100

    groups = list(families.values())
    weights = [sum(map(weight, group)) for group in groups]
    return [
        sorted((item for group in own for item in group), key=lambda item: item.path)
        for own in share_out(groups, weights, shares)
    ]
