import os
import sqlite3
import time
from contextlib import closing
from unittest.mock import DEFAULT, Mock, patch

import pytest

from stocktune.errors import InputError, SearchError
from stocktune.results import remote
from tests.cluster.s3_server import S3Server
from tests.cluster.testbed import wait_until


@pytest.fixture
def s3(monkeypatch):
    with S3Server() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(params=["file", "s3"])
def uri(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3").uri("runs/first")
    return (tmp_path / "remote" / "runs" / "first").as_uri()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "local #1").mkdir()
    return tmp_path / "local #1"


@pytest.fixture
def store(folder):
    with closing(sqlite3.connect(folder / "run.sqlite")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; CREATE TABLE t (n, pad)")
        yield connection


def add_pair(store):
    with store:
        store.executemany("INSERT INTO t VALUES (?, ?)", [(1, os.urandom(9000)), (-1, None)])


def fetched(uri, tmp_path):
    """The rows at `uri`, and their sum, which is 0 unless a transaction was torn."""
    remote.download(uri, tmp_path / "copy")
    assert [path.name for path in (tmp_path / "copy").iterdir()] == ["run.sqlite"]
    with closing(sqlite3.connect(tmp_path / "copy" / "run.sqlite")) as copy:
        return copy.execute("SELECT count(*), total(n) FROM t").fetchone()


def test_uploads_at_the_start_and_the_end(uri, folder, store, tmp_path):
    assert not remote.exists(uri)
    add_pair(store)
    with remote.Uploader(folder, uri):
        assert remote.exists(uri + "/")
        add_pair(store)
        assert fetched(uri, tmp_path) == (2, 0)
    assert fetched(uri, tmp_path) == (4, 0)


def test_readers_see_whole_transactions_while_the_run_grows(uri, folder, store, tmp_path):
    seen = set()
    with remote.Uploader(folder, uri, interval=0.05):
        deadline = time.monotonic() + 30
        while len(seen) < 5 and time.monotonic() < deadline:
            add_pair(store)
            seen.add(fetched(uri, tmp_path))
    assert len(seen) == 5
    assert all(rows % 2 == 0 and total == 0 for rows, total in seen)


def test_a_read_that_is_refused_while_the_run_is_replaced_is_tried_again(folder, store, tmp_path):
    add_pair(store)
    uri = (tmp_path / "remote").as_uri()
    with remote.Uploader(folder, uri):
        storage, path = remote.filesystem(uri)
    busy = Mock(wraps=storage)
    with patch.object(remote, "filesystem", return_value=(busy, path)):
        busy.open_input_file.side_effect = [OSError("InvalidRange"), DEFAULT]
        assert fetched(uri, tmp_path) == (2, 0)
        busy.open_input_file.side_effect = OSError("AccessDenied")
        with pytest.raises(InputError, match="cannot be read: AccessDenied"):
            fetched(uri, tmp_path)


def test_an_unchanged_run_is_not_uploaded_again(folder, store, tmp_path):
    with remote.Uploader(folder, (tmp_path / "remote").as_uri(), interval=0.01):
        first = (tmp_path / "remote" / "run.sqlite").stat().st_mtime_ns
        time.sleep(0.2)
        assert (tmp_path / "remote" / "run.sqlite").stat().st_mtime_ns == first
    assert [path.name for path in (tmp_path / "remote").iterdir()] == ["run.sqlite"]


def test_an_outage_passes(s3, folder, store, tmp_path, caplog):
    with remote.Uploader(folder, s3.uri("run"), interval=0.05):
        s3.stop()
        add_pair(store)
        wait_until(lambda: "will be tried again" in caplog.text)
        s3.start()
        wait_until(lambda: fetched(s3.uri("run"), tmp_path) == (2, 0))


def test_a_failed_last_upload_names_the_local_copy(s3, folder, store, tmp_path):
    with (
        pytest.raises(SearchError, match="last upload failed") as failure,
        remote.Uploader(folder, s3.uri("run")),
    ):
        s3.stop()
    assert str(folder) in str(failure.value)
    with pytest.raises(InputError, match="cannot be reached"):
        remote.download(s3.uri("run"), tmp_path / "copy")


def test_a_bad_bucket_or_key_fails_at_once_and_shows_no_secret(s3, folder, store):
    for uri in ("s3://no-such-bucket/run", "s3://tester:hunter2@bucket/run"):
        with (
            pytest.raises(InputError, match="cannot write the run here") as failure,
            remote.Uploader(folder, uri),
        ):
            pass
        assert "hunter2" not in str(failure.value)


def test_a_missing_bucket_is_named_before_anything_is_written(s3):
    with pytest.raises(InputError, match="there is no bucket absent"):
        remote.exists("s3://absent/run")


def test_a_missing_or_damaged_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="no run here"):
        remote.download(tmp_path.as_uri(), tmp_path / "copy")
    (tmp_path / "run.sqlite").write_text("not a database" * 100)
    with pytest.raises(InputError, match="damaged"):
        remote.download(tmp_path.as_uri(), tmp_path / "copy")
    assert not list((tmp_path / "copy").iterdir())
