"""Logic in JSON, which TensileLite writes under `LogicFormat: json`. It means the same as its twin in YAML."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tunemerge.logic.text.yaml_text import TOO_DEEP, freeze_within_limits
from tunemerge.util.frozen import with_number_keys

_OPENING = re.compile(r"""\s*(?:[\[{"]|[-+.\w]+\s*\Z)""")
_FIRST_INDENT = re.compile(r"\s*[\[{]\r?\n([ \t]*)")
_SURROGATE = re.compile(r"\\u[dD]")
_USUAL_INDENT = "  "


class JsonError(ValueError):
    """The text is not JSON, or is past a limit."""


def is_json_name(path: str | Path) -> bool:
    return str(path).lower().endswith(".json")


def may_be_json(text: str) -> bool:
    return _OPENING.match(text) is not None


def parse_json(text: str) -> Any:
    """Parses JSON.

    YAML's parser would take 1e-05 and NaN for text. Like it, this lets the last of a repeated key count.
    """
    try:
        value = json.loads(text, object_hook=with_number_keys)
        if _SURROGATE.search(text):
            json.dumps(value, ensure_ascii=False).encode()  # half a surrogate pair could never be written
        return freeze_within_limits(value)
    except RecursionError:
        raise JsonError(TOO_DEEP) from None
    except ValueError as error:
        raise JsonError(str(error)) from None


def top_level_keys(text: str) -> list[str]:
    """The keys of a JSON object as they are written, with their repeats."""
    return [key for key, _ in json.loads(text, object_pairs_hook=tuple)]


def mentions_any(text: str, keys: Iterable[str]) -> bool:
    """Whether broken JSON has one of these keys, or ends before its first key could show."""
    start = "".join(text[:200].split()).lstrip("[{")
    return any(key in text or f'"{key}'.startswith(start) for key in keys)


def indent_of(text: str) -> str | None:
    """The indentation of a document, or None where it is all on one line."""
    match = _FIRST_INDENT.match(text)
    return match[1] if match else None


def render_json(value: Any, like: str | None) -> str:
    """A value as JSON, in the indentation of the text `like`, or else as TensileLite writes it."""
    if like is None:
        return json.dumps(value, indent=_USUAL_INDENT)
    ending = "\n" if like.endswith("\n") else ""
    return json.dumps(value, indent=indent_of(like)) + ending
