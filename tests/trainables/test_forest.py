import lightgbm
import numpy as np
import pytest

from stocktune.trainables.forest import Bins, RunningScores, Tree


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_code_counts_the_edges_below_the_value(dtype):
    random = np.random.default_rng(0)
    columns = [random.standard_normal(20_000), random.integers(-1, 2, 20_000), np.zeros(20_000)]
    features = np.stack(columns, axis=1).astype(dtype)
    bins = Bins.at_quantiles(features, np.arange(10_000), 16)
    rows = np.arange(1, 20_000, 2)
    codes = bins.encode(features, rows)
    np.testing.assert_array_equal(codes.T, (features[rows][:, :, None] > bins.edges).sum(axis=2))
    assert np.bincount(codes[0]) == pytest.approx(len(rows) / 16, rel=0.2)
    assert [len(np.unique(column)) for column in codes] == [16, 3, 1]


@pytest.mark.parametrize("leaves", [2, 3, 31, 256])
def test_scores_match_lightgbm_predict(leaves):
    random = np.random.default_rng(leaves)
    codes = random.integers(255, size=(4, 140_000), dtype=np.uint8)
    dataset = lightgbm.Dataset(codes.T[:3000], random.standard_normal(3000))
    settings = {"num_leaves": leaves, "min_data_in_leaf": 2, "verbosity": -1, "num_threads": 1}
    booster = lightgbm.train(settings, dataset, 3)
    trees = [Tree.from_lightgbm(tree["tree_structure"], 1.0) for tree in booster.dump_model()["tree_info"]]
    assert len(trees[0].values) == leaves
    scores = RunningScores(codes)
    for count in (1, 3):
        expected = booster.predict(codes.T, num_iteration=count, num_threads=1)
        np.testing.assert_allclose(scores.after(trees[:count]), expected, atol=1e-6)
