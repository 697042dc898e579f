"""Telling the user that a setting has no effect. Every reason for that is in one table."""

from collections.abc import Mapping
from enum import StrEnum


class Unused(StrEnum):
    """Why a setting has no effect. The values go after "since", with {} for a detail."""

    FORCED = "the policy is forced"
    NO_CHIP_IDS = "the runtime does not select {} by chip id"
    OTHER_KIND = "these partials are {} logic"
    NOTHING_TO_REUSE = "no benchmark data shows another kernel that close to a new one"
    NO_LOGIC = "no result is logic"
    NO_INDEX = "no result names a solution by its index"
    ONLY_RECORDS = "the lines of a record state their own"
    NOTHING_TO_SPREAD = "no result is a winner for one call"
    NO_SEARCH = "--tensile runs no search"
    PRESENT_UNTIMED = "no result has the time of the present kernel"
    NOT_EDITED = "its logic does not differ from its `since`"
    IS_AN_EDIT = "the edited copy is taken as it is"
    NEEDS_OTHER = "{} is not given"
    LEFT_OUT = "`architectures` leaves it out"
    FITTED = "a fitted library keeps the installed form"
    SETTINGS_IN_LOGIC = "rocBLAS logic holds its custom kernels' settings"
    COMPILED = "this is a compiled library"
    STATED_BY_CALLS = "every call states its own"
    NOT_ROCBLAS = "only rocBLAS has defaults that its library does not show"
    ONLY_FOR_A_NIGHT = "it is for a night, and `diff` judges the whole change"
    RUN_NEEDS_OTHER = "a run needs another value to compare its kernels"

    def notes(self, settings: Mapping[str, object], detail: str = "") -> list[str]:
        """A note for each setting, by its name, whose value is true."""
        return [f"{name} has no effect, since {self.format(detail)}." for name, is_set in settings.items() if is_set]
