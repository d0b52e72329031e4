import numpy as np
import pytest

from tests.random_trees import sequence, wild_batch
from toolrla_jax.episode import Tokens
from toolrla_jax.packing import SLOTS, computed_tokens, pack, unpack
from toolrla_jax.support.buckets import bucket

LAYOUTS = [(16, 1, 1), (64, 2, 1), (128, 1, 4), (512, 2, 3)]  # Row size, sequences together, devices.


def context(tree, at, node):
    """The ids that a token sees, by the rule that attention follows, with a check of their positions."""
    seen = np.flatnonzero(tree.rows.end[at][: node + 1] > node)
    assert tree.rows.positions[at][seen].tolist() == list(range(tree.trunk_length, tree.trunk_length + len(seen)))
    return (*tree.trunk[: tree.trunk_length].tolist(), *tree.rows.tokens[at][seen].tolist())


def used_rows(trees):
    return [(tree, at) for tree in trees for at in np.ndindex(int(tree.passes), tree.rows.tokens.shape[1])]


@pytest.mark.parametrize(("row_tokens", "together", "devices"), LAYOUTS)
@pytest.mark.parametrize("seed", range(15))
def test_each_scored_token_is_predicted_once_from_exactly_its_own_prefix(seed, row_tokens, together, devices):
    batch, found = wild_batch(seed), []
    for tree, at in used_rows(pack(batch, row_tokens, together=together, devices=devices)):
        rows, count = tree.rows, tree.rows.edge_count[at]
        edges = zip(rows.edge_node[at][:count], rows.edge_target[at][:count].tolist(), strict=True)
        spelt = [(*context(tree, at, node), target) for node, target in edges]
        assert len(set(spelt)) == len(spelt)
        indices = rows.sequence[at][rows.sequence[at] >= 0].tolist()
        assert not rows.mask[at][len(indices) :].any()
        for slot, index in enumerate(indices):
            assert index % together == slot % together
            assert index - index % together == indices[slot - slot % together]
            expected = [batch[index].ids[: i + 1] for i in np.flatnonzero(batch[index].scored)]
            assert [spelt[edge] for edge in rows.edges[at][slot][rows.mask[at][slot]]] == expected
        found += indices
    assert sorted(found) == list(range(len(batch)))


@pytest.mark.parametrize(("row_tokens", "together", "devices"), LAYOUTS)
def test_given_values_come_back_by_sequence_and_token(row_tokens, together, devices):
    batch = wild_batch(20)
    by_token = [1000 * i + np.arange(sum(x.scored)) for i, x in enumerate(batch)]
    trees = pack(batch, row_tokens, {"token": by_token, "whole": range(len(batch))}, together, devices)
    for name, expected in {"token": by_token, "whole": [x // 1000 for x in by_token]}.items():
        back = unpack(trees, [tree.rows.given[name] for tree in trees])
        assert [x.tolist() for x in back] == [x.tolist() for x in expected]
        assert not any(tree.rows.given[name][~tree.rows.mask].any() for tree in trees)


def test_a_tree_worked_out_on_paper():
    batch = [sequence([9, 9, 1], [2, 3]), sequence([9, 9, 1], [4]), sequence([9, 9, 1], [2], [5], [6])]
    (tree,) = pack(batch, 16)
    assert tree.trunk.tolist() == [9, 9]
    assert tree.rows.tokens[0, 0, :6].tolist() == [1, 2, 3, 5, 6, 4]
    assert tree.rows.positions[0, 0, :6].tolist() == [2, 3, 4, 4, 5, 3]
    assert tree.rows.end[0, 0].tolist() == [6, 5, 3, 5, 5, 6, 7, 8, 9, 10, 11, 12]
    assert tree.rows.edge_count[0, 0] == 4
    assert computed_tokens([tree]) == 2 + 12


def test_each_catalogue_is_one_trunk():
    batch = [sequence([catalogue] * 200 + [task] * 5, [7]) for task in range(6) for catalogue in (1, 2, 3)]
    trees = pack(batch, 64)
    assert [tree.trunk[: tree.trunk_length].tolist() for tree in trees] == [[i] * 200 for i in (1, 2, 3)]
    assert [tree.passes for tree in trees] == [1, 1, 1]


def test_more_siblings_than_slots_take_more_rows():
    (tree,) = pack([sequence([1] * 20, [2])] * (2 * SLOTS + 1), 64)
    assert (tree.rows.sequence[: tree.passes, 0] >= 0).sum(-1).tolist() == [SLOTS, SLOTS, 1]


def test_a_sequence_longer_than_a_row_widens_it():
    trees = pack([sequence([1], range(100)), sequence([2], [3])], 16)
    assert unpack(trees, [tree.rows.mask for tree in trees])[0].sum() == 100


def test_a_long_sequence_does_not_widen_the_rows_of_those_that_share_nothing_with_it():
    lengths = [160, 96, 112, 96]
    batch = [sequence([i], range(length - 1)) for i, length in enumerate(lengths)]
    assert computed_tokens(pack(batch, 16)) == sum(lengths)
    assert len(pack(batch, 16, devices=4)) == 1  # Each device needs a row in the same pass.


def test_shapes_come_from_a_few_buckets():
    rng, shapes = np.random.default_rng(0), []
    for _ in range(100):
        catalogue = [0] * rng.integers(257, 385)
        batch = [sequence([*catalogue, i], [1] * rng.integers(1, 240)) for i in range(rng.integers(2, 33))]
        shapes += [(len(tree.trunk), tree.rows.mask.shape) for tree in pack(batch, 512)]
    usual = {(trunk, (64, 1, SLOTS, width)) for trunk in (320, 384) for width in (384, 512)}
    assert sum(shape in usual for shape in shapes) >= 0.95 * len(shapes)


def test_an_unusual_width_is_chosen_where_it_saves_much_padding():
    (tree,) = pack([sequence([0] * 200 + [i], [1] * 78) for i in range(1, 9)], 128)
    assert tree.rows.tokens.shape[-1] == 80


def test_buckets_hold_their_size_and_waste_little():
    assert sorted({bucket(size) for size in range(1, 65)}) == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]
    assert all(size <= bucket(size, 4) <= 1.25 * size for size in range(1, 5000))
    assert bucket(3, least=100) == 128


@pytest.mark.parametrize("scored", [(False, False), (True, True)])
def test_a_sequence_with_nothing_to_predict_or_to_predict_from_is_refused(scored):
    with pytest.raises(ValueError, match="scored token"):
        pack([Tokens((1, 2), scored)], 16)


def test_no_sequences_make_no_trees():
    assert pack([], 16) == []


@pytest.mark.parametrize(("count", "length", "rows"), [(40, 20, 8), (40, 120, 4), (40, 500, 2), (2, 20, 2)])
def test_devices_take_fewer_rows_at_once_where_rows_are_wide_or_few(count, length, rows):
    (tree,) = pack([sequence([i], range(length)) for i in range(count)], 64, devices=2, stack=4)
    assert tree.rows.tokens.shape[1] == rows
