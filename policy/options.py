"""Which option to send: each one's share of the sends, and the draw among them."""

import math

from policy.algorithm import Settings, entry, row
from policy.compiling import inlined
from policy.lanes import Column, Value, where
from policy.normal import normal_cdf

_LOWEST_Z = -6.0  # below it an option's chance is under 1e-9 already, and φ / Φ would lose its precision


@inlined
def room_to_share(options: int) -> int:
    """The scratch space that `share_out` needs."""
    return 2 * row(options)


@inlined
def share_out(settings: Settings, posterior: Column, features: Column, shares: Column, room: Column) -> None:
    """Fill in sₖ = floor + (1 − K × floor) × P(option k has the largest effect)."""
    options, size = settings.options, settings.effects // settings.options
    zero = 0.0 * posterior[0]
    for k in range(options):  # the joint distribution of the options' effects, laid out as a posterior is
        mean = zero
        for i in range(k * size, (k + 1) * size):
            mean += posterior[row(i)] * features[settings.terms[i]]
        room[row(k)] = mean
        for other in range(k + 1):
            covariance = zero
            for i in range(k * size, (k + 1) * size):
                for j in range(other * size, (other + 1) * size):
                    covariance += posterior[entry(i, j)] * features[settings.terms[i]] * features[settings.terms[j]]
            room[entry(k, other)] = covariance
    total = zero
    for k in range(options):
        shares[k] = _chance_of_best(room, options, k)
        total += shares[k]
    for k in range(options):
        shares[k] = settings.floor + (1.0 - options * settings.floor) * shares[k] / total


@inlined
def _chance_of_best(room: Column, options: int, k: int) -> Value:
    """The chance that option k's lead over every rival is positive, by the method of Mendell and Elston (1974).

    It conditions on one lead after another, each time taking the rest to be normal still. One rival gives one Φ.
    """
    leads = row(options)
    for i in range(options - 1):
        rival = i + (i >= k)
        room[leads + row(i)] = room[row(k)] - room[row(rival)]
        for j in range(i + 1):
            other = j + (j >= k)
            shared = room[entry(k, k)] - room[entry(k, rival)] - room[entry(k, other)]
            room[leads + entry(i, j)] = shared + room[entry(rival, other)]
    chance = 1.0 + 0.0 * room[0]
    for last in range(options - 2, -1, -1):
        sd = math.sqrt(max(room[leads + entry(last, last)], 1e-300))
        z = room[leads + row(last)] / sd
        chance *= normal_cdf(z)
        if last:
            z = min(max(z, _LOWEST_Z), 40.0)
            shift = math.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * normal_cdf(z))
            for i in range(last):
                slope = room[leads + entry(last, i)] / sd
                room[leads + row(i)] += slope * shift
                for j in range(i + 1):
                    room[leads + entry(i, j)] -= slope * (room[leads + entry(last, j)] / sd) * shift * (shift + z)
    return chance


@inlined
def choose(options: int, chances: Column, draw: Value) -> Value:
    """The action for a uniform draw: the options take up the start of [0, 1) in turn, and the rest is 0."""
    action = passed = 0.0 * draw
    for k in range(options):
        action = where((draw >= passed) * (draw < passed + chances[k]), k + 1.0, action)
        passed += chances[k]
    return action
