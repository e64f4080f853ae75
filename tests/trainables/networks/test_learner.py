import gc
import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from benchmarks.peers.plain_keras import compiled_model, set_flat_weights
from stocktune.errors import InputError
from stocktune.market.panel import Examples
from stocktune.spaces.dimensions import Choice
from stocktune.spaces.networks import SPACES
from stocktune.spaces.published import published
from stocktune.spec import TASKS
from stocktune.trainables.learner import Hardware, Recipe
from stocktune.trainables.networks.learner import NetworkLearner

SPACE = {space.family: space for space in SPACES}


def learner_for(panel, family="mlp", task="binary", seed=0, **params):
    params = {
        **SPACE[family].starts[0],
        "lookback": 20,
        "batch_size": 64,
        "width": 8,
        "head_units": 8,
        "batch_norm": False,
        **params,
    }
    return NetworkLearner(Recipe(task, family, params, seed), panel, Hardware())


def signal(panel):
    """Made of the last day and the one before."""
    windows = panel.windows("rich", np.arange(len(panel.day)), 2).astype(np.float32)
    return windows[:, 1, 0] - 0.5 * windows[:, 0, 1]


def examples_for(panel, task, rows=None):
    rows = np.arange(len(panel.day)) if rows is None else rows
    edges = {"binary": [0.5], "eight-class": np.linspace(-1.5, 1.5, 7)}
    values = signal(panel)[rows]
    return Examples(rows, values if task == "rank" else np.digitize(values, edges[task]).astype(np.int8))


def trained(learner, examples, batches):
    learner.begin_training(examples)
    for _ in range(batches):
        learner.train_batch()
    return learner


def weights_of(learner):
    return np.load(io.BytesIO(learner.save()))


@pytest.mark.parametrize(("family", "task"), list(zip(SPACE, 3 * TASKS, strict=True)))
def test_every_family_learns_what_holds_on_other_stocks(make_panel, family, task):
    panel = make_panel([300] * 12)
    learner = learner_for(panel, family, task, lookback=6, learning_rate=0.01)
    unseen = np.arange(3000, 3600)
    forecasts = trained(learner, examples_for(panel, task, np.arange(3000)), 200).predict(unseen)
    assert forecasts.dtype == np.float32
    assert forecasts.shape == {"binary": (600, 2), "eight-class": (600, 8), "rank": (600,)}[task]
    if task != "rank":
        np.testing.assert_allclose(forecasts.sum(axis=1), 1, atol=1e-5)
        forecasts = forecasts @ np.arange(forecasts.shape[1])
    assert np.corrcoef(forecasts, signal(panel)[unseen])[0, 1] > 0.7


@pytest.mark.parametrize(("task", "optimiser"), [("binary", "rmsprop"), ("eight-class", "adam"), ("rank", "sgd")])
def test_updates_match_keras(make_panel, task, optimiser):
    panel = make_panel([40, 24])
    examples = examples_for(panel, task)
    learner = learner_for(panel, task=task, optimiser=optimiser, dropout=0, averaging=0, lag_decay=0, label="raw")
    learner.begin_training(examples)
    plain = compiled_model(task, "mlp", learner.recipe.params, 6)
    set_flat_weights(plain, weights_of(learner))
    windows = panel.windows("rich", examples.rows, 20).astype(np.float32)
    targets = examples.labels / examples.labels.std() if task == "rank" else examples.labels
    for _ in range(4):
        batch = learner.train_batch()
        assert (batch.work, batch.correct is None) == (64, task == "rank")
        plain.reset_metrics()
        assert batch.loss == pytest.approx(plain.train_on_batch(windows, targets), rel=1e-4)
    expected = np.concatenate([weight.ravel() for weight in plain.get_weights()])
    np.testing.assert_allclose(weights_of(learner), expected, atol=1e-4)


@pytest.mark.parametrize("task", ["binary", "eight-class"])
def test_training_starts_from_the_class_shares(panel, task):
    examples = examples_for(panel, task)
    learner = trained(learner_for(panel, task=task), examples, 0)
    shares = np.bincount(examples.labels) / len(examples.labels)
    np.testing.assert_allclose(learner.predict(examples.rows).mean(axis=0), shares, atol=0.03)


def test_a_batch_counts_its_right_answers(make_panel):
    panel = make_panel([64])
    examples = examples_for(panel, "eight-class")
    learner = trained(learner_for(panel, task="eight-class", dropout=0, averaging=0), examples, 20)
    right = (learner.predict(examples.rows).argmax(axis=1) == examples.labels).sum()
    assert learner.train_batch().correct == right


def test_the_seed_alone_decides_the_weights(panel):
    def build(panel, seed=0):
        return learner_for(panel, "cnn-rnn", seed=seed, batch_norm=True, dropout=0.3)

    examples = examples_for(panel, "binary")
    expected = trained(build(panel), examples, 8).save()
    assert trained(build(panel, seed=1), examples, 8).save() != expected

    # Another stock in front moves every row and stock number, as a longer test period does.
    def behind(values, added=0):
        return np.concatenate([values[:70], values + added])

    features = {name: behind(values) for name, values in panel.features.items()}
    moved = replace(
        panel, stock=behind(panel.stock, 1), day=behind(panel.day), age=behind(panel.age), features=features
    )
    learner = trained(build(moved), Examples(examples.rows + 70, examples.labels), 0)
    for _ in range(8):
        learner.predict(np.arange(9))
        learner.train_batch()
    assert learner.save() == expected


def test_saved_weights_predict_the_same_for_any_choice_of_rows(make_panel):
    panel = make_panel([2500, 2000])
    rows = np.arange(4500)
    learner = trained(learner_for(panel, "gru", batch_norm=True), examples_for(panel, "binary"), 5)
    loaded = learner_for(panel, "gru", seed=9, batch_norm=True)
    loaded.load(learner.save())
    expected = learner.predict(rows)
    np.testing.assert_array_equal(loaded.predict(rows), expected)
    for chosen in (rows[::7], rows[::50], rows[-1:], rows[:0]):
        np.testing.assert_allclose(loaded.predict(chosen), expected[chosen], atol=1e-6)


def test_batch_norm_learns_the_statistics_of_its_input(make_panel):
    panel = make_panel([3000])
    panel = replace(panel, features={"rich": panel.features["rich"] * 3 + 5})
    learner = learner_for(panel, day_layers=0, batch_norm=True, lookback=2)
    weights = weights_of(trained(learner, examples_for(panel, "binary"), 60))
    np.testing.assert_allclose(weights[learner.network.mask("mean")], 5, rtol=0.1)
    np.testing.assert_allclose(weights[learner.network.mask("variance")], 9, rtol=0.15)


def test_the_learning_rate_can_be_cut(panel):
    learner = trained(learner_for(panel, averaging=0, lag_decay=0), examples_for(panel, "binary"), 2)
    before = weights_of(learner)
    learner.scale_learning_rate(0.01)
    learner.train_batch()
    assert 0 < np.abs(weights_of(learner) - before).max() < 0.02 * learner.recipe.params["learning_rate"]


def test_lag_decay_shrinks_the_weights_of_older_days(panel):
    learner = trained(learner_for(panel, lag_decay=10), examples_for(panel, "binary"), 30)
    flattening = weights_of(learner)[6 * 8 + 8 :][: 20 * 8 * 8]
    by_day = np.abs(flattening).reshape(20, -1).mean(axis=1)
    assert by_day[0] < 0.5 * by_day[15] < 0.25 * by_day[19]


def test_the_average_trails_the_weights(panel):
    examples = examples_for(panel, "binary")
    learner = trained(learner_for(panel, averaging=0), examples, 0)
    history = [weights_of(learner) for _ in range(4) if learner.train_batch()]
    averaged = trained(learner_for(panel, averaging=1), examples, 4)
    np.testing.assert_allclose(weights_of(averaged), np.mean(history, axis=0), atol=1e-6)


def test_a_finished_learner_leaves_no_graph_behind(panel):
    def graphs_after_a_trial():
        learner = trained(learner_for(panel, "cnn-rnn"), examples_for(panel, "binary"), 1)
        learner.predict(np.arange(3))
        del learner
        while gc.collect():
            pass
        return sum(issubclass(type(one), tf.Graph) for one in gc.get_objects())

    assert graphs_after_a_trial() == graphs_after_a_trial()


def test_divergence_shows_in_the_loss(panel):
    learner = learner_for(panel, task="rank", optimiser="sgd", learning_rate=1e6, label="raw")
    assert not np.isfinite(trained(learner, examples_for(panel, "rank"), 10).train_batch().loss)


def test_a_published_network_can_rank(panel):
    learner = NetworkLearner(Recipe("rank", *published(15), seed=0), panel, Hardware())
    assert trained(learner, examples_for(panel, "rank"), 1).predict(np.arange(9)).std() > 0


def random_point(space, rng):
    def draw(searched):
        if isinstance(searched, Choice):
            return searched.options[rng.integers(len(searched.options))]
        return (searched.low, searched.high)[rng.integers(2)]

    params = {}
    for parameter in space.parameters:
        if parameter.when is None or params[parameter.when[0]] in parameter.when[1]:
            params[parameter.name] = draw(parameter.searched)
    return params


@pytest.mark.parametrize("space", SPACES, ids=SPACE)
@pytest.mark.parametrize("lookback", [2, 11, 20, 250])
def test_searched_networks_read_the_last_day_and_nothing_later(panel, space, lookback):
    params = random_point(space, np.random.default_rng(lookback)) | {"lookback": lookback}
    features = {name: values.copy() for name, values in panel.features.items()}
    learner = NetworkLearner(Recipe("rank", space.family, params, 0), replace(panel, features=features), Hardware())
    rows = np.array([148, 149, 150])
    before = learner.predict(rows)
    features[params["features"]][150] += 20
    assert list(learner.predict(rows) != before) == [False, False, True]


@pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_refused(panel):
    with pytest.raises(InputError, match="TensorFlow sees none"):
        NetworkLearner(Recipe("binary", *published(5), seed=0), panel, Hardware(gpu=True))


def test_a_fresh_process_is_quiet_and_keeps_to_its_threads(pytestconfig):
    script = """
from stocktune.trainables.networks.learner import NetworkLearner
import tensorflow as tf
from benchmarks.networks import noise_panel
from stocktune.spaces.published import published
from stocktune.trainables.learner import Hardware, Recipe
panel, examples = noise_panel()
saved = set()
for _ in range(2):
    learner = NetworkLearner(Recipe("eight-class", *published(15), 0), panel, Hardware(threads=2))
    learner.begin_training(examples)
    learner.train_batch()
    learner.predict(examples.rows[:5])
    saved.add(learner.save())
threads = tf.config.threading.get_intra_op_parallelism_threads()
print(threads, tf.config.get_visible_devices("GPU"), len(saved))
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert (finished.stdout, finished.stderr) == ("2 [] 1\n", "")
