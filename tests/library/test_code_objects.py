import os
import random
import struct
import tracemalloc

import pytest

from code_objects import WRAPPINGS, bundle, code_object, compressed, elf
from tunemerge.library import code_objects
from tunemerge.library.code_objects import Image, read_code_object
from tunemerge.util.errors import InputError

KERNELS = ["Cijk_first", "Cijk_second"]


@pytest.fixture
def read(tmp_path):
    def run(data):
        (tmp_path / "x.co").write_bytes(data)
        return read_code_object(tmp_path / "x.co")

    return run


def patched(data, offset, layout, value):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, value)
    return bytes(data)


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize(("count", "padding"), [(0, 0), (2, 0), (9000, 700_000)])
def test_each_wrapping_gives_the_kernels(read, wrapping, count, padding):
    kernels = [f"Cijk_{'long_' * 8}{number}" for number in range(count)]
    assert read(code_object(kernels, "gfx90a", wrapping, padding)) == [Image("gfx90a", frozenset(kernels))]


def test_a_bundle_gives_each_gpu_its_own_kernels(read):
    images = {"gfx908": elf(["a"], "gfx908", padding=600_000), "gfx9-generic": elf(["b"], "gfx9-generic")}
    assert read(compressed(bundle(images))) == [Image("gfx908", {"a"}), Image(None, {"b"})]


def test_a_symbol_that_is_only_referred_to_is_no_kernel(read):
    assert read(patched(elf(KERNELS), 64 + 2 * 24 + 6, "<H", 0))[0].kernels == {"Cijk_second"}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "no 64-bit ELF"),
        (b"version https://git-lfs.github.com/spec/v1", "no 64-bit ELF"),
        (elf(KERNELS)[:-1], "cut off"),
        (patched(elf(KERNELS), 18, "<H", 62), "not for an AMD GPU"),
        (patched(elf(KERNELS), 60, "<H", 1), "dynamic symbols"),
        (patched(bundle({}), 24, "<Q", 65), "64 entries"),
        (compressed(elf(KERNELS))[:-1], "cut off"),
        (compressed(elf(KERNELS), "zlib", 1)[:-30], "less than its header says"),
        (compressed(elf(KERNELS), "zstd", 1)[:-30], "less than its header says"),
        (compressed(elf(KERNELS), size=100), "points past its end"),
        (compressed(elf(KERNELS), version=3, size=5 << 30), "limit of 4 GiB"),
        (patched(compressed(elf(KERNELS)), 4, "<H", 4), "version 4"),
        (patched(compressed(elf(KERNELS)), 6, "<H", 2), "method 2"),
        (patched(compressed(elf(KERNELS)), 6, "<H", 0), "does not unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named_with_the_reason(read, data, reason):
    with pytest.raises(InputError, match=rf"x\.co: .*{reason}.*install it again"):
        read(data)


def test_a_table_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(code_objects, "MAX_TABLE_BYTES", 1000)
    with pytest.raises(InputError, match="a table in it is past the limit"):
        read(elf(["k" * 600]))


def test_names_that_overlap_count_against_the_limit(read, monkeypatch):
    monkeypatch.setattr(code_objects, "MAX_TABLE_BYTES", 1000)
    data = elf(["k" * 300, "a", "b"])
    for symbol in range(3, 7):
        data = patched(data, 64 + symbol * 24, "<I", symbol)
    with pytest.raises(InputError, match="run on"):
        read(data)


@pytest.mark.parametrize("wrapping", ["zlib-2", "zstd-2"])
def test_memory_does_not_follow_the_unpacked_size(tmp_path, wrapping):
    (tmp_path / "x.co").write_bytes(code_object(KERNELS, wrapping=wrapping, padding=32 << 20))
    tracemalloc.start()
    images = read_code_object(tmp_path / "x.co")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert images[0].kernels == set(KERNELS)
    assert peak < 4 << 20


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_random_damage_is_read_or_refused(read, wrapping):
    chance, refused = random.Random(wrapping), 0
    rounds = 300 * int(os.environ.get("TUNEMERGE_FUZZ", "1"))
    for _ in range(rounds):
        is_inside = "-" in wrapping and chance.random() < 0.5  # damage that was there before the file was compressed
        data = bytearray(code_object(KERNELS, wrapping="bundle" if is_inside else wrapping))
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice((1, 1, 8))] = chance.choice((b"\xff" * 8, b"\0", chance.randbytes(1), b""))
        try:
            read(compressed(bytes(data), wrapping[:4], int(wrapping[-1])) if is_inside else data)
        except InputError:
            refused += 1
    assert 0 < refused < rounds
