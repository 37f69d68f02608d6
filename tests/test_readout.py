"""One taught matrix, the gate and winner-take-all give shortest routes, with weights of 4 bits."""

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csgraph

import hdcml as hd

GRAPHS = {
    "hanoi": hd.hanoi_graph(4),
    "grid": nx.grid_2d_graph(9, 9),
    "path": nx.path_graph(80),
    "star": nx.star_graph(80),
    "hubs": nx.barabasi_albert_graph(80, 2, seed=0),
    "one-way": nx.gnm_random_graph(80, 160, seed=0, directed=True),
}


def wrong_choices(cml, graph, R):
    "The pairs of a node and a goal within its reach at which WTA(g ⊙ R s*) is no shortest move."
    distance = csgraph.shortest_path(nx.to_scipy_sparse_array(graph, cml.graph.nodes, weight=None))
    utilities, goals, wrong = R @ cml.states.vectors.T.astype(float), np.arange(len(graph)), 0
    for node in np.unique(cml.graph.tails):
        gated = np.flatnonzero(cml.graph.tails == node)
        reached = cml.graph.heads[gated[utilities[gated].argmax(axis=0)]]
        wrong += (
            np.count_nonzero((distance[reached, goals] != distance[node] - 1) & (distance[node] < np.inf)) - 1
        )
    return wrong


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", GRAPHS)
def test_every_choice_is_shortest_at_4_bits_with_as_many_nodes_as_dimensions(name, seed):
    graph = GRAPHS[name]
    cml = hd.CML.from_graph(graph, d=len(graph), rule="readout", rng=seed)
    assert np.isin(cml.R, range(-7, 8)).all() and np.array_equal(hd.quantize(cml.R, 4), cml.R)
    assert wrong_choices(cml, graph, cml.R) == 0


def test_729_states():
    cml = hd.CML.from_graph(graph := hd.hanoi_graph(6), rule="readout", rng=0)
    assert wrong_choices(cml, graph, hd.quantize(cml.R, 4)) == 0
    assert len(cml.plan((1,) * 6, (2,) * 6)) == 63


def test_a_plan_reads_nothing_but_the_matrix():
    cml = hd.CML.train(GRAPHS["grid"], rule="readout", rng=0)
    R = np.random.default_rng(0).normal(size=cml.R.shape)
    other = cml.with_matrices(R=R)
    for goal in [(0, 0), (8, 3)]:
        decision = other.utilities((4, 4), goal)
        np.testing.assert_allclose(decision.utility, R @ cml.states[goal], atol=1e-5)
        assert decision.choice == np.where(decision.gate, decision.utility, -np.inf).argmax()


def test_costs_count_and_free_actions_lead_in_no_circle():
    graph, rng = nx.gnm_random_graph(30, 120, seed=1, directed=True), np.random.default_rng(0)
    nx.set_edge_attributes(graph, {edge: rng.choice([0, 0, 0.1, 0.3, 5]) for edge in graph.edges}, "cost")
    cml = hd.CML.from_graph(graph, weight="cost", rule="readout", rng=0)
    for start, costs in nx.all_pairs_dijkstra_path_length(graph, weight="cost"):
        assert {goal: cml.plan(start, goal).cost for goal in costs} == pytest.approx(costs)


def test_correlated_states_get_real_weights_and_dependent_ones_an_error():
    graph, rng = nx.cycle_graph(30), np.random.default_rng(0)
    states = rng.normal(size=100) + 0.01 * rng.normal(size=(30, 100))
    cml = hd.CML.from_graph(graph, states=states, rule="readout")
    assert wrong_choices(cml, graph, cml.R) == 0 and len(cml.plan(0, 20)) == 10
    with pytest.raises(ValueError, match="cannot tell these states apart"):
        hd.CML.from_graph(graph, states=rng.normal(size=(30, 2)) @ rng.normal(size=(2, 100)), rule="readout")


def test_more_nodes_than_dimensions_are_refused():
    with pytest.raises(ValueError, match="n <= d"):
        hd.CML.from_graph(nx.path_graph(11), d=10, rule="readout")


def test_it_is_taught_again_after_learning_and_solves_hanoi():
    cml = hd.CML.from_walks([(i, "on", i + 1) for i in range(5)], rule="readout", rng=0)
    assert cml.learn((0, "jump", 4)).plan(0, 5).actions == ["jump", "on"]
    assert len(hd.solve_hanoi("111", "222", rule="readout", rng=0).moves) == 7


@pytest.mark.parametrize("rule", ["readout", "pinv", "pinv-sign", "hebbian"])
def test_the_matrix_of_a_linear_rule_is_read_replaced_and_saved(rule, tmp_path):
    cml = hd.CML.train(nx.grid_2d_graph(3, 3), rule=rule, rng=0)
    with pytest.raises(ValueError, match="read-only"):
        cml.R[:] = 0
    hd.save(cml.with_matrices(R=-cml.R), tmp_path / "cml")
    same, opposite = cml.with_matrices(R=cml.R.tolist()), hd.load(tmp_path / "cml")
    utility = cml.utilities((0, 0), (2, 1)).utility
    np.testing.assert_allclose(same.utilities((0, 0), (2, 1)).utility, utility, atol=1e-4)
    np.testing.assert_allclose(opposite.utilities((0, 0), (2, 1)).utility, -utility, atol=1e-4)


def test_a_matrix_that_cannot_be_used_is_refused():
    ridge = hd.CML.from_graph(nx.path_graph(3), rng=0)
    for call in (lambda: ridge.R, lambda: ridge.with_matrices(R=np.ones((4, 1000)))):
        with pytest.raises(ValueError, match="with_rule"):
            call()
    with pytest.raises(ValueError, match=r"\(4, 1000\), not \(1000, 4\)"):
        ridge.with_rule("readout").with_matrices(R=np.ones((1000, 4)))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_more_bits_come_nearer_at_any_scale(scale):
    x = np.random.default_rng(0).normal(size=(40, 50))
    rounded = {bits: hd.quantize(scale * x, bits) / scale for bits in (2, 3, 4, 8, 16)}
    assert all(len(np.unique(y)) < 2**bits for bits, y in rounded.items())
    assert (np.diff([np.abs(y - x).mean() for y in rounded.values()]) < 0).all()
