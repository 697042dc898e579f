"""Tiny code objects. They hold symbols and no code."""

import struct
import zlib
from collections import defaultdict
from pathlib import Path

import zstandard

from tunemerge.gemm.hardware import architectures_in
from tunemerge.library import file_names, reader
from tunemerge.library.code_objects import ARCHITECTURE_CODES
from tunemerge.library.symbols import CodeObjects

WRAPPINGS = ("elf", "bundle", *(f"{method}-{version}" for method in ("zlib", "zstd") for version in (1, 2, 3)))


def elf(kernels, architecture="gfx942", padding=0):
    """As a linker lays it out: the symbols, their names, `padding` bytes in place of code, and the sections."""
    names, symbols = bytearray(1), bytearray(24)
    for kernel in kernels:
        for name in (kernel, f"{kernel}.kd"):
            symbols += struct.pack("<IBBHQQ", len(names), 0x11, 0, 1, 0, 0)
            names += name.encode() + b"\0"
    names_offset = 64 + len(symbols)
    sections = [
        bytes(64),
        struct.pack("<IIQQQQIIQQ", 0, 11, 2, 0, 64, len(symbols), 2, 1, 8, 24),
        struct.pack("<IIQQQQIIQQ", 0, 3, 2, 0, names_offset, len(names), 0, 0, 1, 0),
    ]
    flags = {name: code for code, name in ARCHITECTURE_CODES.items()}.get(architecture, 0)
    sections_offset = names_offset + len(names) + padding
    header = struct.pack("<HHIQQQIHHHHHH", 3, 224, 1, 0, 0, sections_offset, flags, 64, 56, 0, 64, 3, 0)
    return b"".join([b"\x7fELF\x02\x01\x01\x40".ljust(16, b"\0"), header, symbols, names, bytes(padding), *sections])


def bundle(images):
    """`images` maps a target, such as gfx90a:xnack-, to its ELF file."""
    entries = {b"host-x86_64-unknown-linux--": b""}
    entries |= {f"hipv4-amdgcn-amd-amdhsa--{target}".encode(): image for target, image in images.items()}
    header = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    offset = len(header) + sum(24 + len(name) for name in entries)
    for name, image in entries.items():
        header += struct.pack("<QQQ", offset, len(image), len(name)) + name
        offset += len(image)
    return header + b"".join(entries.values())


def compressed(data, method="zstd", version=2, size=None):
    """`size` is what the header says that it unpacks to."""
    packed, size = {"zlib": zlib, "zstd": zstandard}[method].compress(data), size or len(data)
    if version == 1:
        sizes = struct.pack("<I", size)
    elif version == 2:
        sizes = struct.pack("<II", 24 + len(packed), size)
    else:
        sizes = struct.pack("<QQ", 32 + len(packed), size)
    return b"CCOB" + struct.pack("<HH", version, method == "zstd") + sizes + bytes(8) + packed


def code_object(kernels, architecture="gfx942", wrapping="elf", padding=0):
    image = elf(kernels, architecture, padding)
    if wrapping == "elf":
        return image
    if wrapping == "bundle":
        return bundle({architecture: image})
    method, version = wrapping.split("-")
    return compressed(bundle({architecture: image}), method, int(version))


def write_code_object(path, kernels, architecture=None, wrapping="elf"):
    """The architecture is by default the one in the file's name."""
    architecture = architecture or architectures_in(Path(path).name)[-1]
    Path(path).write_bytes(code_object(sorted(kernels), architecture, wrapping))
    return path


def add_code_objects(folder, wrapping="elf", without=()):
    """Gives a compiled library the code objects of a real build, less the kernels in `without`.

    Returns the kernels of each, by its path.
    """
    paths = [Path(path) for name, path in reader.list_library(folder).items() if not file_names.is_mapping(name)]
    libraries = {path: reader.read_library(path) for path in paths}
    kernels = defaultdict(set)
    for path, library in libraries.items():
        if file_names.as_root(path.name):
            for architecture in architectures_in(f"{path.name} {library.tree}"):
                helpers = path.parent / file_names.helper_object(architecture)
                kernels[write_code_object(helpers, ["Cijk_S"], wrapping=wrapping)].add("Cijk_S")
    for path, library in libraries.items():
        for need, names in CodeObjects(path.parent).needs(library).items():
            own = path.parent / need.code_object
            kernels[own] |= names - set(without)
            write_code_object(own, kernels[own], need.architecture, wrapping)
    return dict(kernels)
