"""Runs the production sampler over a past trial's contexts (chapter 5 of Xia 2018)."""
