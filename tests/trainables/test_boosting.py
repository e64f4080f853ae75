import lightgbm
import numpy as np
import pytest

from stocktune.market.panel import Examples, Panel
from stocktune.trainables.boosting import BoostingLearner
from stocktune.trainables.learner import Hardware, Recipe

# LightGBM's default trees.
DEFAULT = {
    "features": "post-raw",
    "label": "raw",
    "loss": "squared",
    "learning_rate": 0.1,
    "leaves": 31,
    "depth": 30,
    "leaf_share": 0.0,
    "l2_share": 0.0,
    "feature_share": 1.0,
    "random_splits": False,
    "bins": 255,
    "sampling": "all",
}
ROWS = np.arange(5000)


@pytest.fixture(scope="module")
def data():
    """Features have few values, so that any way of binning gives each a bin of its own."""
    random = np.random.default_rng(0)
    features = random.integers(20, size=(len(ROWS), 5)).astype(np.float32)
    returns = np.sin(features[:, 0]) + features[:, 1] / 10 + random.standard_t(4, len(ROWS))
    return features, ((returns - returns.mean()) / returns.std()).astype(np.float32)


def trained(features, returns, trees, **changes):
    stock, day = np.divmod(ROWS.astype(np.int32), 100)
    calendar = np.arange(100).astype("datetime64[D]")
    panel = Panel(np.arange(50).astype(str), calendar, stock, day, day, {"post-raw": features}, np.ones((50, 1), bool))
    learner = BoostingLearner(Recipe("rank", "lightgbm", DEFAULT | changes, 0), panel, Hardware())
    learner.begin_training(Examples(ROWS, returns))
    assert sum(learner.train_batch().work for _ in range(trees)) == trees
    return learner


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"loss": "huber"}, {"objective": "huber", "alpha": 1.0}),
        (
            {"leaves": 12, "depth": 4, "leaf_share": 0.02, "l2_share": 0.01},
            {"num_leaves": 12, "max_depth": 4, "min_data_in_leaf": 100, "lambda_l2": 50},
        ),
    ],
)
def test_matches_lightgbm_train(data, ours, theirs, capfd):
    learner = trained(*data, 15, **ours)
    assert capfd.readouterr() == ("", "")
    booster = lightgbm.train({"verbosity": -1, "num_threads": 1} | theirs, lightgbm.Dataset(*data), 15)
    np.testing.assert_allclose(learner.predict(ROWS), booster.predict(data[0]), atol=1e-5)
    assert learner.parameter_count == sum(tree["num_leaves"] for tree in booster.dump_model()["tree_info"])


@pytest.mark.parametrize(("most_shards", "used"), [(20, 4), (3, 3)])
def test_each_tree_fits_its_own_shard_given_all_earlier_trees(data, most_shards, used):
    features, returns = data
    expected = np.zeros(len(ROWS))
    for tree in range(6):
        shard = ROWS[tree % used :: 4]
        dataset = lightgbm.Dataset(features[shard], returns[shard], init_score=expected[shard])
        settings = {"num_leaves": 6, "verbosity": -1, "num_threads": 1}
        expected += lightgbm.train(settings, dataset, 1).predict(features)
    learner = trained(*data, 6, sampling="shards", shard_rows=1250, most_shards=most_shards, leaves=6)
    np.testing.assert_allclose(learner.predict(ROWS), expected, atol=1e-5)


def test_goss_starts_sampling_when_lightgbm_does(data):
    def gap(trees):
        plain, goss = (trained(*data, trees, sampling=way).predict(ROWS) for way in ("all", "goss"))
        return np.abs(plain - goss).max()

    assert gap(10) == 0
    assert gap(11) > 0.01


def test_running_out_of_splits_leaves_a_constant_model(data):
    learner = trained(np.ones_like(data[0]), data[1], 3)
    learner.load(learner.save())
    assert learner.parameter_count == 0
    assert not learner.predict(ROWS).any()


def test_another_worker_loads_the_shards_and_other_rows_get_their_own(data, tmp_path, monkeypatch):
    def entries():
        return {path: path.stat().st_ino for path in tmp_path.iterdir()}

    monkeypatch.setenv("STOCKTUNE_CACHE", str(tmp_path))
    features, returns = data
    sharded = {"sampling": "shards", "shard_rows": 2500, "most_shards": 20}
    first, built = trained(features, returns, 4, **sharded), entries()
    assert len(built) == 2
    assert trained(features, returns, 4, **sharded).save() == first.save()
    assert entries() == built
    trained(features[::-1], returns, 4, **sharded)
    assert len(entries()) == 4
