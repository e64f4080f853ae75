import re
from datetime import date

import pytest

from stocktune.errors import InputError
from stocktune.spec import load_spec


def written(folder, text, encoding="utf-8"):
    (folder / "search.toml").write_text(text, encoding)
    return folder / "search.toml"


def test_flags_override_a_file_whose_paths_start_at_its_folder(tmp_path):
    text = '[data]\nbars = "bars.csv"\n[search]\ntrials = 5\nseed = 3\nplugins = ["own.py", "package"]'
    spec = load_spec(written(tmp_path, text, "utf-8-sig"), trials="7", tasks="rank, binary,rank", time="1h30m")
    assert spec.data.bars == str(tmp_path / "bars.csv")
    assert spec.search.plugins == (str(tmp_path / "own.py"), "package")
    assert (spec.search.trials, spec.search.seed, spec.search.time) == (7, 3, 5400)
    assert spec.search.tasks == ("rank", "binary")
    assert load_spec(spec.model_dump(mode="json")) == spec


@pytest.mark.parametrize("typed", ["2017-01-04", "2017/1/4", "20170104", 20170104, date(2017, 1, 4)])
def test_dates_as_users_type_them(typed):
    assert load_spec(start=typed).split.start == date(2017, 1, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[search]\ntrails = 5", 'search.toml: unknown key "search.trails". Did you mean "trials"'),
        ("trials = 5", "It belongs under [search]"),
        ("[search]\ntrials = 0", '"search.trials" should be greater than or equal to 1, got 0'),
        ('[search]\ntime = "30"', "such as 90s, 30m or 1h30m"),
        ("[search]\nepochs = nan", "finite"),
        ('[search]\ntasks = ["ranking"]', "'binary', 'eight-class' or 'rank'"),
        ('[split]\ntest = "01/02/2019"', "year first"),
        ("[split]\nvalidation = 2019-01-01\ntest = 2018-01-01", "validation (2019-01-01) on or after test"),
        ("[labels]\nedges = [-7, -5, -2, 0, 2, 5, 7]", "0.025 is 2.5%"),
        ("[search\n", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_spec(written(tmp_path, text))
