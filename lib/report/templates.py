"""What the pages' templates share."""

from pathlib import Path

import jinja2
from markupsafe import Markup

from tunemerge.util.wording import counted, split_code


def prose(text: str) -> Markup:
    """A sentence, with what it has in backticks as code. All else is escaped."""
    parts = (Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(split_code(text)))
    return Markup().join(parts)


def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    made.filters |= {"counted": counted, "prose": prose}
    made.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return made
