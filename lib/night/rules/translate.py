"""The rule `translate`: each logic file that the cache has not seen, as records for the target."""

from tunemerge.compiler.names import Variation, condense
from tunemerge.compiler.unit import Summary, empty_table_note
from tunemerge.night.job import say
from tunemerge.night.plan import Night
from tunemerge.night.state import Build, Remarks, TranslatedShare
from tunemerge.util.errors import Faults
from tunemerge.util.parallel import share_out
from tunemerge.util.wording import counted


def translate_share(night: Night, build: Build, number: int) -> TranslatedShare:
    compiler, faults = build.compiler, Faults()
    summaries: dict[str, Summary] = {}
    variations: dict[str, Variation] = {}
    questions: list[str] = []
    changed = {item.path for item in build.items if item.is_changed}
    # That experimental logic stays out is true of every night, and is news only for a file that tonight changes.
    worth_a_note = [file for file in build.tree if file.path in changed or file.header.quoted_architecture]
    chosen, notes = (compiler.choose(build.tree)[0], compiler.choose(worth_a_note)[1]) if compiler else ([], [])
    if compiler and not night.config.compile.fit:
        for file in share_out(chosen, [file.size for file in chosen], night.shares.translate)[number]:
            with faults.collect():
                summary = compiler.summary(file)
                summaries[file.path], variations[file.path] = Summary(summary.stored_indices, {}), summary.variation
                if summary.is_empty:
                    notes.append(empty_table_note(file.path))
        notes += [compiler.warning] if compiler.warning else []
        if compiler.question and faults.messages:
            questions.append(compiler.question)  # the faults may only come of the wrong target
    say(f"Translated {counted(len(summaries), 'file')}.", *faults.messages)
    return TranslatedShare(
        summaries=summaries,
        changed=condense(variation for path, variation in variations.items() if path in changed),
        unchanged=condense(variation for path, variation in variations.items() if path not in changed),
        remarks=Remarks(fatal=questions, notes=notes, bad_base=faults.messages),
    )
