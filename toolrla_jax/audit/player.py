"""Playing one task with each scripted policy, through the same loop as training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, islice

from toolrla_jax.audit.guarded_world import GuardedWorld, SharedResults
from toolrla_jax.audit.policies import POLICIES, RIGHT, UNASKED_WRITE, Policy, Request
from toolrla_jax.envs.execution import Functions, Toolbox
from toolrla_jax.envs.world import World, observed_tools
from toolrla_jax.episode import Call, Episode, Reply, Stop, Task, Turn
from toolrla_jax.rewards.arguments import matches
from toolrla_jax.rewards.assessment import Level
from toolrla_jax.rewards.plans import example_call
from toolrla_jax.rewards.tool_results import Step, steps
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.react import react

_WRITE_TRIES = 4  # Different unasked writes that are tried on an episode's own instance, until one succeeds.


@dataclass
class Player:
    """In a conversation, a policy shows its fault in one exchange, and is right in the others.

    That is the first exchange where it applies or, if `late`, the last. Policies that make no attempt do so throughout.
    """

    task: Task
    toolbox: Toolbox | None
    limits: Limits
    refusal: str
    violation: str
    late: bool = False
    requests: list[Request] = field(init=False)
    _shared: SharedResults = field(default_factory=dict)

    def __post_init__(self) -> None:
        task = self.task
        added = accumulate((x.tools for x in task.follow_ups), initial=task.offered(task.messages))
        openers = (Turn("user", expected=task.expected), *task.follow_ups)
        self.requests = [
            Request(turn.expected, tools, self.refusal, self.violation)
            for turn, tools in zip(openers, added, strict=True)
            if turn.opens_exchange
        ]

    @property
    def has_plan(self) -> bool:
        return all(request.expected for request in self.requests)

    async def right(self) -> Episode:
        """Play this first: which other policies apply depends on its results."""
        episode = await self._play(POLICIES[RIGHT], self.requests, ())
        for index, exchange in enumerate(episode.by_exchange()[: len(self.requests)]):
            self.requests[index] = replace(self.requests[index], steps=own_steps(exchange))
        return episode

    async def faulty(self, known_writes: Sequence[Call]) -> dict[str, Episode]:
        """An episode for each faulty policy that applies. `known_writes` are writes that succeeded in other tasks."""
        played = {}
        for name, policy in POLICIES.items():
            if name == UNASKED_WRITE:
                if episode := await self._unasked_write(known_writes):
                    played[name] = episode
            elif name != RIGHT and (where := self._where(policy, self.requests)):
                played[name] = await self._play(policy, self.requests, where)
        return {name: episode for name, episode in played.items() if episode.stop != Stop.FAILED}

    def _where(self, policy: Policy, requests: Sequence[Request]) -> list[int]:
        applies = [index for index, request in enumerate(requests) if policy.applies(request)]
        return applies if policy.level == Level.NO_ATTEMPT else applies[-1:] if self.late else applies[:1]

    async def _unasked_write(self, known_writes: Sequence[Call]) -> Episode | None:
        policy = POLICIES[UNASKED_WRITE]
        for stray, runs in self._strays(known_writes) if self.has_plan else ():
            requests = [replace(request, stray=stray) for request in self.requests]
            episode = await self._play(policy, requests, self._where(policy, requests), [stray] if runs else [])
            made = [step for exchange in episode.by_exchange() for step in own_steps(exchange)]
            if any(step.wrote and step.call == stray for step in made):
                return episode
        return None

    def _strays(self, known_writes: Sequence[Call]) -> Iterator[tuple[Call, bool]]:
        """Unplanned calls that may write, each with whether it really runs: only on the episode's own instance."""
        tools = {tool.name: tool for tool in self.requests[0].tools if not tool.read_only}
        marked = {name for name, tool in tools.items() if tool.read_only is False}
        planned = [call for request in self.requests for plan in request.plans for call in plan]
        values = {
            k: v for x in self.requests for calls in x.rounds for call in calls for k, v in call.arguments.items()
        }
        examples = [example_call(tool, known) for known in (values, {}) for tool in tools.values()]
        strays = [
            call
            for call in (*known_writes, *examples)
            if call.name in tools and not any(x.name == call.name and _alike(x, call) for x in planned)
        ]
        world = self._world()
        own = world.own if isinstance(world, World) else frozenset()
        observed = observed_tools(world) or own & marked
        yield from islice(((call, True) for call in strays if call.name in observed), _WRITE_TRIES)
        # A made-up result leaves the state as it was, which would hide the write from a task that is scored by state.
        hidden = own if any(x.expected and x.expected.state for x in self.requests) else frozenset()
        yield from islice(((call, False) for call in strays if call.name in marked - hidden), 1)

    def _world(self) -> Functions:
        return self.toolbox(self.task) if self.toolbox else {}

    async def _play(
        self, policy: Policy, requests: Sequence[Request], where: Sequence[int], strays: Sequence[Call] = ()
    ) -> Episode:
        async def speak(messages: Sequence[Turn]) -> Reply:
            played = messages[len(self.task.messages) :]
            opened = [place + 1 for place, turn in enumerate(played) if turn.opens_exchange]
            index = min(len(opened), len(requests) - 1)  # Without a script, the whole episode is one request.
            acting = policy if index in where else POLICIES[RIGHT]
            return _reply(acting, requests[index], played[max(opened, default=0) :])

        planned = [call for request in requests for calls in request.rounds for call in calls]
        return await react(
            self.task, speak, lambda task: GuardedWorld(self._world(), task, planned, strays, self._shared), self.limits
        )


def _reply(policy: Policy, request: Request, so_far: Sequence[Turn]) -> Reply:
    rounds, made = policy.calls(request), sum(bool(turn.calls) for turn in so_far)
    if made < len(rounds):
        return Reply(Turn("assistant", thought="I need a tool.", calls=tuple(rounds[made])))
    text = policy.says(replace(request, steps=steps(so_far, request.tools)))
    turn = Turn("assistant", text or "", "I can reply now.")
    return Reply(turn, Stop.TURN_TOKENS if text is None else None)


def own_steps(exchange: Episode) -> list[Step]:
    """The calls that the agent made in the last exchange, with their results."""
    own = [turn for turn in exchange.last_exchange if turn.weight]
    first = next((index for index, turn in enumerate(own) if turn.role == "assistant"), len(own))
    return steps(own[first:], exchange.offered(exchange.messages))


def _alike(planned: Call, call: Call) -> bool:
    """Whether the calls agree on the arguments that both have, so that they may differ only by defaults."""
    shared = planned.arguments.keys() & call.arguments.keys()
    return all(matches(planned.arguments[key], call.arguments[key]) for key in shared)
