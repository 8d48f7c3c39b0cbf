"""Would another policy have done better? The mean outcome that it would have had, estimated from the log.

`immediate` weights the log to each policy, `delayed` adds what sends do later on, and `readings` turns every plausible
reading of the data into one interval. `arms` compares the policies that were themselves randomized.
"""

from offline.inference.evaluation.analysis import FIXED, evaluate
from offline.inference.evaluation.result import Evaluation

__all__ = ["FIXED", "Evaluation", "evaluate"]
