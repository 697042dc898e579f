from tunemerge.util import cache
from tunemerge.util.cache import Cache, Key


class Numbered(Key, frozen=True):
    number: int


class Other(Numbered, frozen=True):
    pass


def test_the_cache_ignores_damage_and_stays_within_its_bound(tmp_path):
    store = Cache.at(tmp_path)
    for number in range(10):
        store.put(Numbered(number), bytes(10_000))
    first, second, *_ = tmp_path.glob("*/*")
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:-1])
    assert sum(store.get(Numbered(number), bytes) is None for number in range(10)) == 2
    (first.parent / "notes.txt").write_bytes(bytes(50_000))
    store.trim(35_000)
    assert len(list(tmp_path.glob("*/*"))) == 3 + 1
    assert (first.parent / "notes.txt").exists()


def test_an_entry_is_for_one_sort_of_key_and_one_version_of_each_library(tmp_path, monkeypatch):
    Cache.at(tmp_path).put(Numbered(1), "value")
    assert [Cache.at(tmp_path).get(key, str) for key in (Numbered(1), Other(1))] == ["value", None]
    upgraded = cache.versions() | {"ryaml": "99"}
    monkeypatch.setattr(cache, "versions", lambda: upgraded)
    assert Cache.at(tmp_path).get(Numbered(1), str) is None
