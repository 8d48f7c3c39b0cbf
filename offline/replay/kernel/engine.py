"""The loop that takes batches of users through one component's decision points."""

from offline.replay.kernel.history import HistoryState, recall, remember
from offline.replay.kernel.point import Point
from offline.replay.kernel.policy import PolicyState, act, learn, start
from offline.replay.kernel.recorder import RecorderState, record
from offline.replay.kernel.world import WorldState, arrive, load, respond
from policy.algorithm import Integers
from policy.compiling import compiled


@compiled(_nrt=False)
def play(
    world: WorldState,
    history: HistoryState,
    policy: PolicyState,
    recorder: RecorderState,
    point: Point,
    steps: Integers,
    first: int,
    stop: int,
) -> None:
    """Play the steps from `first` up to `stop`. `steps` says how many each batch has in all."""
    for batch in range(len(steps)):
        block = batch % len(policy.known)
        if first == 0:
            start(policy, block)
        for step in range(first, min(stop, steps[batch])):
            arrive(world, batch, step, point)
            if len(history.sources):
                recall(history, batch, step, point)
            act(policy, block, step, point)
            respond(world, batch, point)
            record(recorder, policy, batch, block, point)
            if len(history.sources):
                remember(history, batch, step, point)
                if policy.logged:  # a logged reward followed from the logged history, and not from the policy's own
                    load(world, batch, step, point)
            if policy.learns:
                learn(policy, block, point)
