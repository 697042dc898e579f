"""YAML text to frozen values, within limits, and values back to text in upstream's style."""

import re
from itertools import accumulate
from pathlib import Path
from typing import Any

from tunemerge.util.errors import InputError
from tunemerge.util.frozen import FrozenMap, thaw

MAX_DEPTH = 64
MAX_ALIAS_VALUES = 20_000_000
_LINE_WIDTH = 80
_BRACKET_STEP = {"[": 1, "{": 1, "]": -1, "}": -1}
_KERNEL_NAME = re.compile(r"Cijk_\w+", re.ASCII)
_CONTAINERS = frozenset({dict, list, tuple, set})
_STRAY_MARKS = {
    "\t": "Replace the tab there with spaces.",
    "\u00a0": "Replace the no-break space there with a plain space.",
    "```": "Remove the ``` line there.",
    "<<<<<<<": "Resolve the version control conflict there.",
}
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is past the limit"


class YamlError(ValueError):
    """The text is not YAML, or is past a limit."""


def parse(text: str) -> Any:
    import ryaml  # it brings PyYAML, and half of a night's jobs parse nothing

    # The parser's time is quadratic in the depth of brackets, so a long text is measured before it is parsed.
    if len(text) > 2000:
        steps = map(_BRACKET_STEP.__getitem__, re.sub(r"[^][{}]+", "", text))
        if max(accumulate(steps), default=0) > 16 * MAX_DEPTH:
            raise YamlError(TOO_DEEP)
    try:
        value = ryaml.loads(text)
    except Exception as error:  # the parser also lets through the errors of Python's own constructors
        raise YamlError(" ".join(str(error).split())) from None
    return freeze_within_limits(value)


def freeze_within_limits(value: Any) -> Any:
    return _Freezer().freeze(value, 0) if type(value) in _CONTAINERS else value


def parse_file_text(text: str, path: str | Path) -> Any:
    try:
        return parse(text)
    except YamlError as error:
        raise InputError(f"{path}: unreadable YAML: {error}. {_remedy(text, str(error))}") from None


def _remedy(text: str, message: str) -> str:
    """The remedy for a fault in YAML.

    The parser's words do not name a character that the eye misses. It may stop one line after it.
    """
    numbers = map(int, re.findall(r"line (\d+)", message))  # where it stopped, and where that part began
    nearby = "\n".join(line for at in numbers for line in text.split("\n", at)[max(at - 2, 0) : at])
    found = (remedy for mark, remedy in _STRAY_MARKS.items() if mark in nearby)
    return next(found, "Mend the file, or copy it again if it is cut off.")


class _Freezer:
    """Freezes each container once, however many aliases lead to it, and counts what the aliases stand for."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, int]] = {}
        self._values = 0
        self._alias_values = 0

    def freeze(self, node: Any, depth: int) -> Any:
        if id(node) in self._done:
            frozen, count = self._done[id(node)]
            self._values += count
            self._alias_values += count
            if self._alias_values > MAX_ALIAS_VALUES:
                raise YamlError(f"its aliases expand to more than {MAX_ALIAS_VALUES:,} values, which is past the limit")
            return frozen
        if depth > MAX_DEPTH:
            raise YamlError(TOO_DEEP)
        before = self._values
        self._values += len(node) + 1
        if type(node) is dict:
            frozen = FrozenMap({k: self.freeze(v, depth + 1) if type(v) in _CONTAINERS else v for k, v in node.items()})
        else:
            frozen = tuple([self.freeze(v, depth + 1) if type(v) in _CONTAINERS else v for v in node])
        self._done[id(node)] = frozen, self._values - before
        return frozen


def render(value: Any, indent: int = 0) -> str:
    """A block list or mapping whose lines after the first stand at `indent`. There is no final line break."""
    import yaml  # most merges write no new YAML, and the import would be a tenth of their time

    representer = yaml.representer.SafeRepresenter(default_flow_style=None, sort_keys=False)  # type: ignore[arg-type]
    node = representer.represent_data(thaw(value))
    node.flow_style = False  # type: ignore[attr-defined]
    text: str = yaml.serialize(node, Dumper=yaml.CSafeDumper, width=_LINE_WIDTH - indent)
    return text.rstrip("\n").replace("\n", "\n" + " " * indent)


def render_entry(key: Any, value: Any, indent: int = 0) -> str:
    is_plain = type(value) in (int, bool) or (type(value) is str and _KERNEL_NAME.fullmatch(value))
    if is_plain and type(key) is str and key.isidentifier():
        return f"{key}: {str(value).lower() if type(value) is bool else value}"
    return render({key: value}, indent)


def render_number(number: float) -> str:
    text = str(number)  # unlike `repr`, it is plain for NumPy's numbers too
    return text if text[-1].isdigit() and "e" not in text else render([float(number)])[2:]
