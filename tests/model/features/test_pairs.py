from collections import Counter

import numpy as np

from dwellrank_model.features.pairs import Pairs


def test_counts_are_those_of_a_dict_through_merges_and_a_reload():
    random, expected = np.random.default_rng(0), Counter()
    pairs, asked = Pairs(np.zeros(0, np.int64), np.zeros((0, 2))), np.arange(1, 400_002)
    assert not pairs.of(asked).any()
    for _ in range(3):
        keys, counts = random.integers((2, 1), (400_000, 1000), (90_000, 2)).T
        pairs.add(keys.tolist(), np.column_stack([counts, -counts]))
        for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
            expected[key] += count
        assert pairs.of(asked).tolist() == [[expected[key], -expected[key]] for key in asked.tolist()]
    assert np.array_equal(Pairs(*pairs.merged()).of(asked), pairs.of(asked))
