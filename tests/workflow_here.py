"""Runs the workflow's own scripts in this process, as its .smk files order and connect them.

Snakemake takes seconds to start a night. This reads only what those files use: named inputs and outputs, a script,
and the wildcard `share`. A rule stands after those that it needs, since it refers to their outputs.
"""

import re
from contextlib import nullcontext
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from tunemerge.night.run import WorkflowRun

# The mutation tests run in a copy that lies within the clone, and that has no workflow.
SNAKEFILE = next(path for folder in Path(__file__).parents if (path := folder / "Snakefile").exists())
_INCLUDE = re.compile(r'^include: "(.+)"', re.MULTILINE)
_DIRECTIVE = re.compile(r"^(rule )?(\w+):\n((?: {4}.*\n)+)", re.MULTILINE)
_SECTION = re.compile(r"^ {4}(\w+):\n((?: {8}.*\n)+)", re.MULTILINE)


def run_rules(night):
    rules = _rules(night)
    needed = {path for rule in rules for path in _paths(rule.input)}
    # A job would turn an exception into an exit status.
    with mock.patch("tunemerge.night.job.job", lambda *_, **__: nullcontext(night)):
        for rule in rules:
            for share in _shares(rule, needed):
                inputs, outputs = _for_share(rule.input, share), _for_share(rule.output, share)
                for path in _paths(outputs):
                    Path(path).parent.mkdir(parents=True, exist_ok=True)
                wildcards = SimpleNamespace(share=str(share))
                snakemake = SimpleNamespace(input=inputs, output=outputs, wildcards=wildcards, threads=1)
                exec(rule.script, {"snakemake": snakemake})


def _rules(night):
    tonight = object.__new__(WorkflowRun)  # the night is planned already
    tonight.night, tonight.folder = night, night.folder
    rules = SimpleNamespace()
    names = {"tonight": tonight, "rules": rules, "directory": str, "SimpleNamespace": SimpleNamespace}
    for plain_python, definitions in _rule_files():
        exec(plain_python, names)
        for name, (files, script) in definitions.items():
            inputs, outputs = eval(files, names)
            setattr(rules, name, SimpleNamespace(input=inputs, output=outputs, script=script))
    return list(vars(rules).values())


@cache
def _rule_files():
    """For each included file: its code outside the rules, and by rule the code of its files and of its script."""
    found = []
    for name in _INCLUDE.findall(SNAKEFILE.read_text()):
        path = SNAKEFILE.parent / name
        text, definitions = path.read_text(), {}
        for is_rule, rule, body in _DIRECTIVE.findall(text):
            if is_rule:
                sections = dict(_SECTION.findall(body))
                files = f"SimpleNamespace({sections['input']}), SimpleNamespace({sections['output']})"
                script = path.parent / sections["script"].strip().strip('"')
                definitions[rule] = compile(files, path, "eval"), compile(script.read_text(), script, "exec")
        found.append((compile(_DIRECTIVE.sub("", text), path, "exec"), definitions))
    return found


def _shares(rule, needed):
    """A rule with the wildcard runs for each share whose output another rule needs."""
    if not any("{share}" in path for path in _paths(rule.output)):
        return [0]
    return takewhile(lambda share: needed.intersection(_paths(_for_share(rule.output, share))), count())


def _for_share(files, share):
    def filled(value):
        return list(map(filled, value)) if isinstance(value, list) else str(value).replace("{share}", str(share))

    # A function gives the user's own inputs, which a script takes from the plan.
    return SimpleNamespace(**{name: filled(value) for name, value in vars(files).items() if not callable(value)})


def _paths(files):
    return [str(path) for value in vars(files).values() for path in (value if isinstance(value, list) else [value])]
