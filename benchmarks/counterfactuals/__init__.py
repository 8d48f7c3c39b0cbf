"""The counterfactual estimators."""
