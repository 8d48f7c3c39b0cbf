"""The compiled part of the replay: a world, a policy and a recorder, which meet at one decision point after another.

All of it runs for a batch of `policy.lanes.WIDTH` users at once, and the last axis of an array is that batch. It is
compiled once for every study. What a study does not use is skipped by a branch, which a whole batch shares.
"""
