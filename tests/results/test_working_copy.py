"""Which copy of a run at a URI a search goes on from."""

from contextlib import closing

import pytest

from stocktune.errors import InputError, SearchError
from stocktune.results.reader import open_run, read_meta
from stocktune.results.working_copy import working_copy


@pytest.fixture
def stranded(tmp_path, monkeypatch):
    """A run whose last step is only in its local copy, because the place at its URI went away."""
    monkeypatch.setenv("STOCKTUNE_CACHE", str(tmp_path / "here"))
    place = tmp_path / "bucket"
    with (
        pytest.raises(SearchError, match="on this machine uploads it"),
        working_copy(place.as_uri(), is_new=True) as copy,
        copy.store({"step": 1}) as store,
    ):
        store.set_meta(step=2)
        place.rename(tmp_path / "away")
        place.touch()
    place.unlink()
    (tmp_path / "away").rename(place)
    assert step_at(place) == 1
    return place


def step_at(folder):
    with closing(open_run(folder)) as connection:
        return read_meta(connection, "step")


def test_a_copy_that_is_ahead_is_uploaded_and_then_removed(stranded):
    with working_copy(stranded.as_uri(), is_new=False) as copy:
        assert step_at(copy.folder) == step_at(stranded) == 2
        with pytest.raises(InputError, match="another search"), working_copy(stranded.as_uri(), is_new=False):
            pass
    assert not copy.folder.exists()


def test_a_copy_gives_way_to_a_run_that_went_on_elsewhere(stranded, tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("STOCKTUNE_CACHE", str(tmp_path / "elsewhere"))
        with working_copy(stranded.as_uri(), is_new=False) as copy, copy.store() as store:
            store.set_meta(step=3)
    with working_copy(stranded.as_uri(), is_new=False) as copy:
        assert step_at(copy.folder) == step_at(stranded) == 3
