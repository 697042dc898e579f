"""What `reports` tells `publish`."""

from msgspec import Struct

VERDICT = "verdict.msgpack"  # in the work folder


class Verdict(Struct):
    failed_gates: list[str]
    headline: list[str]  # for the terminal
