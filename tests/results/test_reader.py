import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import pytest

from stocktune.errors import InputError
from stocktune.results import load
from stocktune.results.reader import open_run, read_meta
from tests.results.simulated_runs import simulated_run

_CRASH = """
import os, sqlite3, sys
store = sqlite3.connect(sys.argv[1])
store.executescript("PRAGMA journal_mode = WAL; UPDATE trials SET reason = 'committed'")
store.execute("UPDATE trials SET reason = 'half done'")
os._exit(9)
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return simulated_run(tmp_path_factory.mktemp("runs") / "run", trials=14, days=40)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def change(folder, script):
    with closing(sqlite3.connect(folder / "run.sqlite")) as connection:
        connection.executescript(script)


def reasons(location):
    with closing(open_run(location)) as connection:
        return {reason for (reason,) in connection.execute("SELECT reason FROM trials")}


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_reading_leaves_a_run_as_it_was_whatever_its_path(folder, journal):
    change(folder, f"PRAGMA journal_mode = {journal}")
    folder = folder.rename(folder.with_name("沪深 50% #1 ?mode=rw&'x"))
    before = contents(folder)
    for location in (folder, str(folder / "run.sqlite")):
        with closing(open_run(location)) as connection:
            assert read_meta(connection, "state")["status"] == "finished"
            assert read_meta(connection, "absent") is None
            with pytest.raises(sqlite3.OperationalError, match="readonly"):
                connection.execute("DELETE FROM trials")
    assert contents(folder) == before


def test_a_loaded_run_follows_the_writer_and_sees_only_what_is_committed(folder):
    run = load(folder)
    with closing(sqlite3.connect(folder / "run.sqlite", timeout=0)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("UPDATE trials SET reason = 'new'")
        assert "new" not in set(run.top()["reason"])
        writer.commit()
        assert set(run.top()["reason"]) == {"new"}


def test_a_killed_search_is_read_up_to_its_last_commit(folder):
    subprocess.run([sys.executable, "-c", _CRASH, folder / "run.sqlite"], check=False)
    store = (folder / "run.sqlite").read_bytes()
    assert reasons(folder) == {"committed"}
    assert (folder / "run.sqlite").read_bytes() == store


def test_a_killed_search_is_read_where_no_index_can_be_made(folder):
    subprocess.run([sys.executable, "-c", _CRASH, folder / "run.sqlite"], check=False)
    # As in a read-only folder, and for root too, whom permissions do not stop.
    (folder / "run.sqlite-shm").unlink()
    (folder / "run.sqlite-shm").symlink_to(folder / "absent" / "index")
    assert reasons(folder) == {"committed"}


def test_a_uri_is_read_and_its_report_goes_to_the_working_folder(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for uri in (folder.as_uri(), (folder / "run.sqlite").as_uri()):
        assert load(uri).top().equals(load(folder).top())
    assert load(folder.as_uri()).report().resolve() == tmp_path / "report.html"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.unlink(), "holds no run.sqlite"),
        (lambda file: file.write_bytes(b""), "stocktune did not write it"),
        (lambda file: file.write_text("date,code\n" * 100), "not a database"),
        (lambda file: file.write_bytes(file.read_bytes()[:20_000]), "malformed"),
        (lambda file: change(file.parent, "PRAGMA application_id = 7"), "stocktune did not write it"),
        (lambda file: change(file.parent, "PRAGMA user_version = 99"), "format 99.*Upgrade"),
        (lambda file: change(file.parent, "DROP TABLE baselines"), "no such table"),
        (lambda file: change(file.parent, "UPDATE trials SET params = '{'"), "trials table"),
        (lambda file: change(file.parent, "UPDATE meta SET value = '{'"), "spec record"),
    ],
)
def test_a_bad_run_is_named_and_left_untouched(folder, original, spoil, message):
    spoil(folder / "run.sqlite")
    before = contents(folder)
    with pytest.raises(InputError, match=message) as refusal:
        load(folder, original).compare()
    assert str(refusal.value).startswith(f"{folder}:")
    assert contents(folder) == before


def test_a_missing_run_is_not_created(tmp_path):
    with pytest.raises(InputError, match="no such run"):
        load(tmp_path / "absent")
    assert not list(tmp_path.iterdir())


def test_a_damaged_series_is_named(folder):
    change(folder, "UPDATE evaluations SET daily = substr(daily, 1, 300)")
    with pytest.raises(InputError, match="daily series of trial 0"):
        load(folder).daily(0)


def test_any_damaged_page_gives_an_answer_or_a_clear_error(folder):
    file, random = folder / "run.sqlite", np.random.default_rng(0)
    whole, refusals = file.read_bytes(), 0
    for start in range(0, 20 * 4096, 4096):
        file.write_bytes(whole[:start] + random.bytes(4096) + whole[start + 4096 :])
        try:
            load(folder).show(0)
            with closing(open_run(folder)) as connection:
                list(connection.execute("SELECT * FROM baselines"))
        except InputError as error:
            refusals += "not a readable run" in str(error)
        with suppress(InputError):
            load(folder).query("SELECT * FROM steps")
    assert refusals >= 8
