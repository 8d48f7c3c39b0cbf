"""The estimators as plain loops, straight from their definitions."""

import numpy as np


def neighbours(outcome, observed, propensity, i, t, threshold):
    """The other rows that were observed at t and lie within the threshold of row i, leaving t out."""
    found = []
    for j in range(len(outcome)):
        squares = overlap = 0.0
        for s in range(outcome.shape[1]):
            if s != t and observed[i, s] and observed[j, s]:
                weight = 1 / (propensity[i, s] * propensity[j, s])
                squares += weight * (float(outcome[i, s]) - float(outcome[j, s])) ** 2
                overlap += weight
        if j != i and observed[j, t] and overlap and squares / overlap <= threshold:
            found.append(j)
    return found


def fill(outcome, observed, terms):
    estimate, count = np.empty(outcome.shape), np.empty(outcome.shape, int)
    for i, t in np.ndindex(outcome.shape):
        values = terms(i, t)
        others = [outcome[cell] for cell in np.ndindex(outcome.shape) if observed[cell] and cell != (i, t)]
        estimate[i, t], count[i, t] = np.mean(values or others), len(values)
    return estimate, count


def user_nn(outcome, observed, propensity, threshold):
    return fill(
        outcome,
        observed,
        lambda i, t: [outcome[j, t] for j in neighbours(outcome, observed, propensity, i, t, threshold)],
    )


def time_nn(outcome, observed, propensity, threshold):
    return [matrix.T for matrix in user_nn(outcome.T, observed.T, propensity.T, threshold)]


def dr_nn(outcome, observed, propensity, user_threshold, time_threshold):
    def terms(i, t):
        users = neighbours(outcome, observed, propensity, i, t, user_threshold)
        times = neighbours(outcome.T, observed.T, propensity.T, t, i, time_threshold)
        return [outcome[j, t] + outcome[i, s] - outcome[j, s] for j in users for s in times if observed[j, s]]

    return fill(outcome, observed, terms)


def low_rank(outcome, observed, users, times, noise, sweeps):
    """Variational sweeps from these (level, factors…) rows. Gives each cell's mean and variance, and the noise."""
    size = users.shape[1]
    sides = [[(row, np.zeros((size, size))) for row in side] for side in (users, times)]

    def design(mean, covariance):
        """The mean and covariance of (1, factors…), and its covariance with the level."""
        spread, with_level = covariance.copy(), covariance[0].copy()
        spread[0] = spread[:, 0] = with_level[0] = 0
        return np.r_[1, mean[1:]], spread, with_level

    def cell(i, t):
        (user, user_covariance), (time, time_covariance) = sides[0][i], sides[1][t]
        x, spread, with_level = design(time, time_covariance)
        variance = x @ user_covariance @ x + np.trace(user_covariance @ spread) + user @ spread @ user
        return user @ x + time[0], variance + time_covariance[0, 0] + 2 * user @ with_level

    for _ in range(sweeps):
        for own, values, seen in ((0, outcome, observed), (1, outcome.T, observed.T)):
            centre = np.mean([mean for mean, _ in sides[own]], axis=0)
            prior = np.mean([np.outer(mean - centre, mean - centre) + spread for mean, spread in sides[own]], axis=0)
            prior_precision = np.linalg.inv(prior + 1e-10 * np.eye(size))
            for i in range(len(values)):
                precision, pull = prior_precision, prior_precision @ centre
                for t in np.flatnonzero(seen[i]):
                    x, spread, with_level = design(*sides[1 - own][t])
                    precision = precision + (np.outer(x, x) + spread) / noise
                    pull = pull + (x * (values[i, t] - sides[1 - own][t][0][0]) - with_level) / noise
                sides[own][i] = (np.linalg.solve(precision, pull), np.linalg.inv(precision))
        cells = np.array([[cell(i, t) for t in range(len(times))] for i in range(len(users))])
        noise = ((outcome - cells[..., 0]) ** 2 + cells[..., 1])[observed].mean()
    return cells[..., 0], cells[..., 1], noise
