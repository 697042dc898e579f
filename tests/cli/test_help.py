import re

from tunemerge.cli.arguments.commands import COMMANDS


def test_the_help_lists_every_command_by_what_the_user_has(cli):
    groups = dict(re.findall(r"^With (.*):\n((?:  .*\n)+)", cli("--help"), re.MULTILINE))
    names = {title: re.findall(r"^  (\S+) +\w", text, re.MULTILINE) for title, text in groups.items()}
    firsts = {"a logic tree": "init", "an installed ROCm": "tune", "a git repository of logic": "diff"}
    assert {title: own[0] for title, own in names.items()} == firsts
    assert set().union(*names.values()) == set(COMMANDS)
