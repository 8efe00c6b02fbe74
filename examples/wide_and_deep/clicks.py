"""Generated clicks. A few values of each field are common, and most are rare."""

import numpy as np

FIELDS = 12


def _trait(ids, salt):
    """A number in [-1, 1] for each id, with no table of them."""
    return np.sin(ids * 12.9898 + salt)


def clicks(count, vocabulary, seed):
    """Ids and labels. Each value has an effect of its own, and some pairs of fields interact."""
    random, per_field = np.random.default_rng(seed), vocabulary // FIELDS
    ids = (random.zipf(1.3, (count, FIELDS)) - 1) % per_field + per_field * np.arange(FIELDS)
    tastes = _trait(ids, 1.0)
    score = 0.7 * _trait(ids, 0.0).sum(1) + 1.5 * (tastes[:, 0:6:2] * tastes[:, 1:6:2]).sum(1)
    clicked = random.logistic(size=count) < score - score.mean() - 1
    return ids.astype(np.int32), clicked.astype(np.float32)[:, None]
