"""Analyses of a trial table. Each is imported when first used, since some stand on slow imports."""

lazy from offline.checking.summary import check
lazy from offline.counterfactual import counterfactuals, counterfactuals_from_matrices, latent_factor_trial
lazy from offline.inference.effect import effect
lazy from offline.inference.evaluation import evaluate
lazy from offline.inference.personalization import personalization
lazy from offline.protocol.explanation import explain
lazy from offline.rehearsal.playing import rehearse
lazy from offline.replay.simulation import simulate
lazy from offline.reward.draft import draft_study
lazy from offline.reward.fitting import fit
lazy from offline.sizing import power
lazy from offline.tables.heartsteps import import_heartsteps
lazy from offline.tables.sample import sample_trial
lazy from offline.tables.trial import as_trial, read_trial, write_trial
lazy from offline.thinning import mmd, thin
lazy from offline.tuning.comparison import compare
lazy from offline.tuning.cross_validation import tune

__all__ = [
    "as_trial",
    "check",
    "compare",
    "counterfactuals",
    "counterfactuals_from_matrices",
    "draft_study",
    "effect",
    "evaluate",
    "explain",
    "fit",
    "import_heartsteps",
    "latent_factor_trial",
    "mmd",
    "personalization",
    "power",
    "read_trial",
    "rehearse",
    "sample_trial",
    "simulate",
    "thin",
    "tune",
    "write_trial",
]
