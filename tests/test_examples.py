import shutil
from pathlib import Path

import pandas as pd
import pytest

from stocktune.market.simulator import simulate
from stocktune.search import Observer
from stocktune.search.inputs import load_inputs
from stocktune.search.plan import make_plan
from stocktune.spec import load_spec

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "trials", "feature_sets"),
    [
        ("paper", 54, ["paper"]),
        ("paper-code", 54, ["paper-raw"]),
        ("post-lightgbm", 1, ["post-raw"]),
        ("post-hypergraph", 1, ["post"]),
        ("search", 60, ["paper", "rich"]),
    ],
)
def test_each_spec_makes_its_plan(name, trials, feature_sets):
    plan = make_plan(load_spec(EXAMPLES / f"{name}.toml"))
    assert (plan.trials, plan.feature_sets) == (trials, feature_sets)


def test_the_posts_spec_reads_the_competitions_folders(tmp_path):
    market, jpx = simulate(stocks=20, days=1900), tmp_path / "jpx"
    bars = market.bars.rename(columns=str.title).assign(AdjustmentFactor=1.0)
    bars["SecuritiesCode"] = bars.pop("Code").str[1:].astype(int) + 1300
    for folder, days in {
        "train_files": "Date < '2021-12-06'",
        "supplemental_files": "Date >= '2021-12-06'",
    }.items():
        (jpx / folder).mkdir(parents=True)
        bars.query(days).to_csv(jpx / folder / "stock_prices.csv", index=False)
        bars.query(days).eval("SecuritiesCode = SecuritiesCode + 100").to_csv(
            jpx / folder / "secondary_stock_prices.csv"
        )
        market.options.query(days).to_csv(jpx / folder / "options.csv", index=False)
    groups = {
        "33SectorCode": [50, 100],
        "NewMarketSegment": ["Prime", "Growth"],
        "Section/Products": ["First", "Second"],
    }
    listing = pd.DataFrame({"SecuritiesCode": range(1301, 1321), **{name: 10 * two for name, two in groups.items()}})
    listing.to_csv(jpx / "stock_list.csv", index=False)

    spec = load_spec(shutil.copy(EXAMPLES / "post-hypergraph.toml", tmp_path))
    inputs = load_inputs(make_plan(spec), {}, Observer())
    panel = inputs.prepared.dataset.panel
    assert (panel.memberships.shape, panel.features["post"].shape[1]) == ((20, 6), 8)
    assert inputs.description["periods"]["test"] == ["2021-08-02", "2021-12-24"]


def test_the_plugin_is_under_40_lines():
    assert len((EXAMPLES / "ridge_plugin.py").read_text().splitlines()) < 40
