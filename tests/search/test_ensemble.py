import weakref

import numpy as np
import pytest

from stocktune.search.ensemble import RunningBlend, choose_members
from stocktune.trainables.outputs import blend


def test_an_ensemble_prefers_a_different_model_to_a_better_twin():
    truth, *noise = np.random.default_rng(0).normal(size=(4, 5000))
    outputs = {1: truth + noise[0], 2: truth + 1.01 * noise[0], 3: truth + 1.2 * noise[1], 4: noise[2]}
    assert set(choose_members(outputs, lambda blended: np.corrcoef(blended, truth)[0, 1])) == {1, 3}


@pytest.mark.parametrize("seed", range(20))
def test_a_running_blend_is_exact_in_any_order_and_holds_no_members_array(seed):
    random = np.random.default_rng(seed)
    members = sorted(random.integers(5, size=random.integers(2, 9)).tolist())
    outputs = {member: random.random((50, 8), np.float32) for member in members}
    running = RunningBlend(members)
    for member in random.permutation(list(outputs)).tolist():
        assert not running.is_whole
        sent = outputs[member].copy()
        sent.flags.writeable = False  # as in Ray's object store
        running.add(member, sent)
        held = weakref.ref(sent)
        del sent
        assert held() is None
    assert running.is_whole
    np.testing.assert_array_equal(running.outputs(), blend([outputs[member] for member in members]), strict=True)
