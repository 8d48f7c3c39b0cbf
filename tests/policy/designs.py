"""Studies that use every key between them."""

from policy import parse_study, revise_study

TWO_NUDGES = """
name = "two-nudges"

[arms]
adaptive = { share = 2 }
uniform = { share = 1, probability = 0.5 }
control = { share = 1, probability = 0 }

[inputs]
stress = { range = [0, 10], missing = [-1] }

[history]
burden = { of = "sent", components = ["walk", "diary"], decay = 0.95 }
recent_steps = { of = "outcome", kind = "mean", window = 4, decay = 0.93 }
usual_stress = { of = "stress", kind = "mean", components = ["walk", "diary"], decay = 0.8 }
sending = { of = "sent", kind = "mean", window = 6 }

[features]
stressed_and_active = { product = ["stress", "active"] }
stress = { input = "stress", mean = 4, sd = 2 }
burden = { input = "burden", mean = 8, sd = 3 }
active = { input = "recent_steps", above = 500 }
usual_stress = { input = "usual_stress", transform = "log" }
sending = { input = "sending", clamp = [0.1, 0.7] }

[components.walk]
slots_per_day = 5
options = ["tip", "challenge", "praise"]
outcome = { range = [0, 20000], transform = "log" }
prior.options.praise.intercept = { mean = 0, variance = 0.3 }

[components.walk.prior.baseline]
intercept = { mean = 5, variance = 1 }
burden = { mean = 0, variance = 0.01 }
usual_stress = { mean = 0, variance = 0.1 }
sending = { mean = 0, variance = 0.1 }

[components.walk.prior.effect]
intercept = { mean = 0.2, variance = 0.1 }
burden = { mean = 0, variance = 0.01 }
stressed_and_active = { mean = 0, variance = 0.1 }

[components.walk.policy]
noise_variance = 2
clip = [0.1, 0.8]
pooling = true
warm_up = { days = 1, probability = 0.25 }
cap = { per_day = 2, gap = 1 }
long_run = { feature = "burden", discount = 0.98 }

[components.diary]
slots_per_day = 2
options = ["standard", "new"]
outcome = { kind = "binary" }
policy.allocation = { rule = "fixed", probabilities = [0.3, 0.2] }
"""

POLICIES = {
    "pooled": {},
    "drifting": {"pooling": False, "gamma": 0.9, "dosage": {"window": 7, "target": 1, "strength": 0.2}},
    "uncentred": {"pooling": False, "action_centering": False, "long_run": None, "option_floor": 0.2, "cap": None},
    "ramp": {"allocation": {"rule": "ramp", "between": [0.3, 0.9]}, "probability_terms": True, "pooling": "full"},
    "smooth": {
        "allocation": {"rule": "smooth", "centre": 0.1, "steepness": 9},
        "cost": {"active": 1, "intercept": 0.2},
    },
    "budget": {"allocation": {"rule": "budget", "per_day": 2, "remaining": "stress"}, "long_run": None},
}


def two_nudges(policy="pooled"):
    return revise_study(parse_study(TWO_NUDGES), policy=POLICIES[policy])
