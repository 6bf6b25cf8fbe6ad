"""Log-likelihood ratios, in nats, for how many of some trials are hits."""

import numpy as np

from netwhy.stats.robust import Floats

Numbers = Floats | float


def log_ratio(hits: Numbers, trials: Numbers, share: Numbers, against: Numbers) -> Floats:
    """For one share against another."""
    return np.asarray(hits * np.log(share / against) + (trials - hits) * np.log((1 - share) / (1 - against)))


def own_share_ratio(hits: Numbers, trials: Numbers, against: Numbers) -> Floats:
    """For the share that they show against a given one.

    >>> round(float(own_share_ratio(3, 3, against=0.5)), 3)  # three heads: log 8
    2.079
    """
    return log_ratio(hits, trials, _share(hits, trials), against)


def g_test(hits: Numbers, trials: Numbers, other_hits: Numbers, other_trials: Numbers) -> Floats:
    """For two groups having shares of their own against their having one.

    >>> round(float(g_test(5, 5, 0, 5)), 2)  # 10 log 2
    6.93
    """
    pooled = _share(hits + other_hits, trials + other_trials)
    return own_share_ratio(hits, trials, pooled) + own_share_ratio(other_hits, other_trials, pooled)


def _share(hits: Numbers, trials: Numbers) -> Floats:
    return np.asarray(np.clip(hits / np.maximum(trials, 1e-9), 1e-12, 1 - 1e-12))
