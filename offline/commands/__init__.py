"""The analysts' commands. Each only parses, calls and presents."""

# section -> command -> its line in the help. Each command is the module of its name.
SECTIONS = {
    "Planning a trial": {
        "explain": "Check a study file, and say what it will do.",
        "sample-trial": "Generate a synthetic trial table.",
        "import-heartsteps": "Convert the public HeartSteps V1 files.",
        "fit": "Fit the reward model, and a study file, to pilot data.",
        "power": "How many participants does a trial need?",
        "simulate": "Replay a study file on a past trial.",
        "tune": "Tune a study file by cross-validation.",
        "compare": "Tune and test every variant of the sampler.",
        "rehearse": "Play a trial table against a rehearsal server.",
    },
    "After a trial": {
        "check": "Did the trial run as designed?",
        "effect": "Did suggestions work?",
        "evaluate": "Did the bandit help?",
        "personalization": "Did it personalize?",
        "counterfactuals": "What did each suggestion do for each person?",
        "thin": "Choose a few points that stand for many.",
    },
}
