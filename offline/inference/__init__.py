"""The questions asked after a trial: did suggestions work, did the bandit help, did it personalize?"""
