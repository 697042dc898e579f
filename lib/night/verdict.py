"""What `reports` tells `publish`."""

from msgspec import Struct


class Verdict(Struct):
    failed_gates: list[str]
    headline: list[str]  # for the terminal
