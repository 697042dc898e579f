"""A solution as a target would write it, with every parameter spelt, to compare it with installed records."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import msgspec

from tunemerge.compiler.names import split_names
from tunemerge.compiler.unit import problem_of
from tunemerge.gemm.contraction import Problem
from tunemerge.logic.headers import header_as_tuned
from tunemerge.logic.kernels import Kernel
from tunemerge.logic.model import Header, Logic
from tunemerge.targets.base import Target
from tunemerge.targets.custom_kernels import CustomKernels
from tunemerge.targets.tensilelite.naming import LAUNCH_SETTINGS
from tunemerge.util.packing import pack


class Name(NamedTuple):
    stem: str
    tokens: dict[str, str]  # by parameter, in order. A custom kernel has none.

    def spelling(self, keys: Collection[str]) -> str:
        """The name that a build gives if it spells these parameters."""
        return self.stem + "".join(token for key, token in self.tokens.items() if key in keys)

    def keys_spelt_in(self, name: str) -> list[str] | None:
        """The parameters that an installed name spells, if it spells each as this name does."""
        text, at, keys = name + "_", len(self.stem), []
        for key, token in self.tokens.items():
            if text.startswith(token + "_", at):
                at += len(token)
                keys.append(key)
            elif "@" in key:  # such a token is absent only where the kernel is another, as without a split
                return None
        return keys if at == len(name) and name.startswith(self.stem) else None


class Written(NamedTuple):
    kernel: Kernel
    values: Mapping[str, Any]  # the parameters, as the build derives them
    fields: dict[str, Any]  # of the record
    name: Name
    symbol: Name  # of the kernel in its code object
    input_bytes: float


def launch_keys(target: Target) -> frozenset[str]:
    """The parameters that are passed at launch. Tensile builds them into the kernel."""
    return LAUNCH_SETTINGS if target.dialect == "tensilelite" else frozenset()


class Writer:
    def __init__(self, target: Target, custom_kernels: CustomKernels) -> None:
        self._target, self._custom_kernels = target, custom_kernels
        self._problems: dict[Header, Problem] = {}

    def write(self, kernel: Kernel) -> Written:
        """Raises one of `SOLUTION_ERRORS` for a solution that does not compile."""
        target = self._target
        header = header_as_tuned(Logic(header=kernel.header, solutions=(kernel.solution,)))
        if header not in self._problems:
            self._problems[header] = problem_of(header, target, header.schedule)
        problem = self._problems[header]
        translation = target.translate(kernel.solution.params, header, problem, self._custom_kernels)
        parts, _ = split_names([translation], target)
        in_name, in_symbol = {}, {}
        for column, tokens in zip(target.name_columns, parts.tokens, strict=False):
            token = tokens if isinstance(tokens, str) else tokens[0]
            if token and column.in_name and not translation.whole_names[0]:
                in_name[column.key] = token
            if token and column.in_kernel_name and not translation.whole_names[-1]:
                in_symbol[column.key] = token
        return Written(
            kernel,
            translation.state,
            msgspec.msgpack.decode(pack(translation.fields)),
            Name(translation.stems[0], in_name),
            Name(translation.stems[-1], in_symbol),
            problem.input_bytes,
        )
