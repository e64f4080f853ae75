import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest

from stocktune.market import cache
from stocktune.market.cache import cached

ARRAYS = {
    "numbers": np.arange(12, dtype=np.float32).reshape(3, 4).T,
    "codes": np.array(["浦发", "b"]),
    "days": np.array(["2019-01-07"], "datetime64[D]"),
    "flags": np.array([True, False, True]),
    "none": np.empty((0, 3)),
    "scalar": np.array("text"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("STOCKTUNE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def was_built(key, arrays=ARRAYS):
    """Whether `key` had to be built. Either way the arrays must come back whole and read-only."""
    calls = []
    found = cached(key, lambda: calls.append(key) or arrays)
    assert list(found) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)
        assert not found[name].flags.writeable and found[name].flags.aligned
    return bool(calls)


def test_each_key_is_built_once():
    assert [was_built(key) for key in "abab"] == [True, True, False, False]
    assert ARRAYS["flags"].flags.writeable


@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:-9], lambda content: content[:5] + b"\xff" + content[6:]],
)
def test_damage_is_rebuilt(folder, damage):
    was_built("a")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [was_built("a"), was_built("a")] == [True, False]


def test_other_code_does_not_share_entries(monkeypatch):
    was_built("a")
    monkeypatch.setattr(cache, "_source_digest", lambda: "another version")
    assert was_built("a")


def test_the_least_recently_used_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 20_000)
    arrays = {"values": np.zeros(1000)}
    was_built("a", arrays)
    was_built("b", arrays)
    (folder / "notes.arrays").write_bytes(bytes(30_000))
    for path in folder.iterdir():
        os.utime(path, (1, 1))
    assert [was_built(key, arrays) for key in "acab"] == [False, True, False, True]
    assert [was_built("huge", {"values": np.zeros(3000)}) for _ in range(2)] == [True, True]
    assert len(list(folder.iterdir())) == 3


def test_an_unusable_folder_means_no_caching(folder):
    folder.write_text("a file is in the way")
    assert [was_built("a"), was_built("a")] == [True, True]


def test_a_failed_write_leaves_nothing_behind(folder):
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        built = was_built("a")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert built and not list(folder.iterdir())


def test_objects_are_refused():
    with pytest.raises(TypeError, match="Python objects"):
        cached("a", lambda: {"values": np.array([{}])})


def test_two_processes_may_race(folder):
    script = (
        "import numpy as np; from stocktune.market import cache\n"
        "cache.MAX_BYTES = 300_000\n"
        "for n in [0, 1, 2, 3, 4] * 30:\n"
        "    assert (cache.cached(str(n), lambda: {'a': np.full(10_000, n)})['a'] == n).all()"
    )
    racers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert {path.suffix for path in folder.iterdir()} == {".arrays"}
