"""An edit keeps a file's own layout and comments."""

import textwrap

import pytest
import yaml
from msgspec.structs import replace

from helpers import CLASSIC, LITE, cube, labels, table, toy
from tunemerge.api import dumps, loads, merge, prune, remove_sizes, trim

ROWS = [(1, "a", 1.5), (2, "b", 2.5), (3, "c", 3.5)]
KERNELS = {label: {"WorkGroup": [16, 16, 1]} for label in "abcde"}
HEADERS = {"list": CLASSIC, "nested": replace(CLASSIC, format="dict"), "dict": replace(LITE, format="dict")}


class Indented(yaml.SafeDumper):
    def increase_indent(self, flow=False, indentless=False):
        return super().increase_indent(flow, False)


def restyled(text, **options):
    return yaml.dump(yaml.safe_load(text), default_flow_style=None, sort_keys=False, **options)


STYLES = {
    "three": lambda text: restyled(text, indent=3),
    "four": lambda text: restyled(text, indent=4),
    "four, lists too": lambda text: restyled(text, indent=4, Dumper=Indented),
    "with a margin": lambda text: textwrap.indent(text, "  "),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", HEADERS)
def test_an_edit_in_any_indent_gives_what_that_style_would_write(name, style):
    def edit(text):
        partial = toy([(2, "d", 3.0), (4, "e", 1.0)], KERNELS, header=HEADERS[name])
        return dumps(prune(merge(remove_sizes(loads(text.encode()), {cube(1)}), partial).logic)).decode()

    usual = dumps(toy(ROWS, KERNELS, header=HEADERS[name])).decode()
    assert edit(STYLES[style](usual)) == STYLES[style](edit(usual))


def test_comments_follow_a_renumbered_solution_and_its_rows():
    text = dumps(toy([*ROWS, (3, "c", 0.5)])).decode()
    text = text.replace("  - Label: b", "  # about b\n  - Label: b")
    text = text.replace("  - Label: c", "    # the end of b\n  # about c\n  - # inside c\n    Label: c")
    text = text.replace("SolutionIndex: 2", "SolutionIndex: 2  # don't rely on it")
    text = text.replace("  - - [2, 2, 1, 2]", "  # about row 2\n  - - [2, 2, 1, 2]")
    text = text.replace("    - [2, 3.5]", '    # between\n    - [2, 3.50] # "fast"')
    text = text.replace("[2, 0.5]", "[2, 0.5] # the repeat")
    pruned = dumps(prune(remove_sizes(loads(text.encode()), {cube(1)})))
    assert table(loads(pruned)) == [*ROWS[1:], (3, "c", 0.5)]
    for part in (
        b"  # about c\n  - # inside c\n    Label: c\n    SolutionIndex: 0  # don't rely on it\n",
        b"  # about b\n  - Label: b\n",
        b"name_b\n    # the end of b\n",
        b"  # about row 2\n  - - [2, 2, 1, 2]\n",
        b'    # between\n    - [0, 3.50] # "fast"\n',
        b"[0, 0.5] # the repeat\n",
    ):
        assert part in pruned
    assert pruned.count(b"#") == text.count("#")


def test_a_trimmed_row_keeps_its_comments():
    text = dumps(toy([((1, 1, 1, 1, 9, 9, 9, 9), "a", 1.5)])).replace(b"9]", b"9] # x").replace(b"1.5]", b"1.5] # y")
    assert b"[1, 1, 1, 1] # x\n    - [0, 1.5] # y\n" in dumps(trim(loads(text)))


def test_a_row_on_one_line_stays_on_one_line():
    text = dumps(toy(ROWS)).replace(b"- [3, 3, 1, 3]\n    - [2, 3.5]", b"[[3, 3, 1, 3], [2, 3.5]]")
    assert b"  - [[3, 3, 1, 3], [0, 3.5]]\n" in dumps(prune(remove_sizes(loads(text), {cube(1)})))


def test_a_file_in_flow_style_is_rewritten_with_its_unknown_keys():
    document = yaml.safe_load(dumps(toy(ROWS, header=HEADERS["dict"]))) | {"Owner": "us"}
    logic = loads(yaml.safe_dump(document, default_flow_style=True).encode())
    pruned = dumps(prune(remove_sizes(logic, {cube(1)})))
    assert (yaml.safe_load(pruned)["Owner"], labels(loads(pruned))) == ("us", ["c", "b"])
