from collections import Counter

import numpy as np

from dwellrank_model.features.pairs import Pairs


def test_counts_are_those_of_a_dict_through_merges_and_a_reload():
    random, pairs, expected = np.random.default_rng(0), Pairs(), Counter()
    asked = np.arange(1, 400_002)
    assert not pairs.of(asked).any()
    for _ in range(3):
        for key, count in random.integers((2, 1), (400_000, 2**40), (90_000, 2)).tolist():
            pairs.add(key, count)
            expected[key] += count
        assert pairs.of(asked).tolist() == [expected[key] for key in asked.tolist()]
    keys, counts = pairs.merged()
    assert np.array_equal(Pairs(keys[::-1], counts[::-1]).of(asked), pairs.of(asked))
