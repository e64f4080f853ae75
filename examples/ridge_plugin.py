"""A family of your own: `stocktune search --bars BARS --plugins examples/ridge_plugin.py --families ridge`."""

import numpy as np
from pydantic import PositiveFloat
from sklearn.linear_model import SGDRegressor

from stocktune.plugin import Batch, Budget, Choice, Family, FeatureSet, Learner, Parameter, Range, Space


class Ridge(Learner):
    parameter_count = property(lambda self: self.features.shape[1])

    def begin_training(self, examples):
        self.rows, self.targets = examples.rows, examples.labels / examples.labels.std()
        self.random = np.random.default_rng(self.recipe.seed)
        self.model = SGDRegressor(alpha=self.recipe.params["alpha"], eta0=1e-3, average=True, shuffle=False)

    def train_batch(self):
        picked = self.random.integers(len(self.rows), size=4096)
        self.model.partial_fit(self.features[self.rows[picked]].astype(float), self.targets[picked])
        self.weights = self.model.coef_
        return Batch(work=len(picked))

    def predict(self, rows):
        return self.features[rows] @ self.weights

    def save(self):
        return self.weights.tobytes()

    def load(self, weights):
        self.weights = np.frombuffer(weights)


FEATURES = Parameter("features", Choice(("rich", "paper")), FeatureSet)
ALPHA = Parameter("alpha", Range(1e-4, 10.0, log=True), PositiveFloat)
START = {"features": "rich", "alpha": 0.01}
SPACE = Space("ridge", ("rank",), (FEATURES, ALPHA), (START,), Budget("samples", 1_000_000, cpu_seconds=60))
FAMILIES = [Family(SPACE, Ridge)]
