import numpy as np
from sklearn.metrics import adjusted_rand_score

from stocktune.market.groups import fit_groups
from stocktune.market.simulator import simulate
from tests.markets import market_of


def test_without_sectors_clusters_recover_them_from_training_returns():
    simulation = simulate(stocks=100, days=500, seed=2)
    market = market_of(simulation, sectors=False)
    found = fit_groups(market, range(400)).sectors(market.bars.codes)
    true = simulation.sectors.set_index("code").sector[market.bars.codes]
    assert adjusted_rand_score(true[found >= 0], found[found >= 0]) > 0.9


def test_a_sector_that_first_trades_after_training_is_no_hyperedge():
    simulation = simulate(stocks=40, days=100, seed=2)
    simulation.sectors.loc[0, "sector"] = "Late"
    bars = simulation.bars.query("code != 'S00001' or date > '2015-04-01'")
    market = market_of(simulation, bars)
    memberships = fit_groups(market, range(40)).memberships(market.bars.codes)
    assert memberships.shape[1] == 2
    np.testing.assert_array_equal(memberships.sum(axis=1), market.bars.codes != "S00001")
