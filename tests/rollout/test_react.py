"""The ReAct loop over the real chat format and sampler, with a model that writes what it is told to."""

import json
import threading
from dataclasses import replace

import jax.numpy as jnp
import pytest
from tokenizers import Tokenizer

from tests.rollout.fakes import FakeForward
from tests.tiny_model import SHAPE
from tests.tiny_tokenizer import write_tokenizer
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.chat.settings import ChatSettings
from toolrla_jax.episode import Stop, Task, Tool, Turn
from toolrla_jax.model.architecture import read_architecture
from toolrla_jax.model.decoder import Model
from toolrla_jax.packing import pack
from toolrla_jax.rollout import local
from toolrla_jax.rollout.limits import Limits

END_OF_TEXT, END_OF_TURN = 0, 2  # The second is also the pad id.
TASK = Task("t", (Turn("user", "Price?"),), (Tool("quote"),))
CALL, ANSWER = 'Thought: I look.\nAction: quote {"name": "x"}', "Thought: I know.\nAnswer: 41"
LIMITS = Limits()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizer")
    write_tokenizer(folder, [CALL, ANSWER])
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [END_OF_TURN, END_OF_TEXT]}))
    return folder


class Puppet:
    def __init__(self, folder):
        self.chat = Chat.load(folder, ChatSettings())
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.forward, self.turns, self.ran = FakeForward(self.next_token, first_cache_size=4096), [], []
        self.header = tuple(self.ids("<|im_start|>assistant\n"))

    def ids(self, text):
        return self.tokenizer.encode(text).ids

    def next_token(self, context, *_):
        size = len(self.header)
        starts = [i for i in range(size, len(context) + 1) if context[i - size : i] == self.header]
        rest = self.turns[min(len(starts), len(self.turns)) - 1][len(context) - starts[-1] :]
        return rest[0] if rest else END_OF_TURN

    def actor(self, *turns, positions=4096):
        """Its agent writes `turns`, as text or ids, and then the last again and again."""
        self.turns = [self.ids(turn) if isinstance(turn, str) else turn for turn in turns]
        model = Model(read_architecture(SHAPE | {"max_position_embeddings": positions}), self.chat.vocab_size)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(local, "Forward", lambda *_: self.forward)
            return local.LocalActor(model, self.chat, {"params": jnp.zeros(1)})

    def rollout(self, *turns, limits=LIMITS, result="41", positions=4096):
        def toolbox(task):
            return {"quote": lambda name: self.ran.append(name) or result}

        return self.actor(*turns, positions=positions).sample([TASK], toolbox, limits, 1, 1.0, [0])[0][0]


@pytest.fixture
def puppet(folder):
    return Puppet(folder)


def trained(rollout):
    """The ids that the packed batch puts a loss on."""
    [tree] = pack([rollout.tokens], 128)
    rows = tree.rows
    return rows.edge_target[0, 0][rows.edges[0, 0, 0][rows.mask[0, 0, 0]]].tolist()


def test_an_episode_is_the_sequence_that_its_messages_render_to(puppet):
    rollout = puppet.rollout(CALL, ANSWER)
    _, call, observation, answer = rollout.episode.messages
    assert (rollout.episode.stop, puppet.ran, observation.content, answer.content) == (Stop.ANSWER, ["x"], "41", "41")
    assert observation.call_id == call.calls[0].id != ""
    assert puppet.chat.render(rollout.episode) == [rollout.tokens]


def test_the_very_ids_that_were_sampled_are_trained_in_the_context_they_had(puppet):
    call, answer = ([id_ for letter in text for id_ in puppet.ids(letter)] for text in (CALL, ANSWER))
    assert len(call) > len(puppet.ids(CALL))
    rollout = puppet.rollout(call, answer)
    ids, scored = rollout.tokens.ids, rollout.tokens.scored
    assert trained(rollout) == [*call, END_OF_TURN, *answer, END_OF_TURN]
    assert all(ids[:i] in puppet.forward.contexts for i in range(len(ids)) if scored[i])
    assert puppet.ran == ["x"]


@pytest.mark.parametrize("stops", [(END_OF_TEXT, END_OF_TURN), (END_OF_TURN, END_OF_TEXT)])
def test_both_stop_ids_end_a_turn_and_are_trained_though_one_is_the_pad_id(puppet, stops):
    call, answer = ([*puppet.ids(text), stop] for text, stop in zip((CALL, ANSWER), stops, strict=True))
    rollout = puppet.rollout(call + puppet.ids("more"), answer + puppet.ids("more"))
    assert (rollout.episode.stop, puppet.ran, trained(rollout)) == (Stop.ANSWER, ["x"], call + answer)


@pytest.mark.parametrize(
    ("mistake", "code"),
    [
        (CALL[:-1], "unparseable"),
        ('quote(name="x")', "unparseable"),
        ("", "unparseable"),
        (CALL.replace("quote", "qoute"), "unknown_tool"),
    ],
)
def test_a_bad_call_gets_a_structured_error_and_the_episode_goes_on(puppet, mistake, code):
    rollout = puppet.rollout(mistake, CALL, ANSWER)
    observation = rollout.episode.messages[2]
    assert observation.error == json.loads(observation.content)["error"] == code
    assert observation.content in puppet.tokenizer.decode(rollout.tokens.ids)
    assert (rollout.episode.stop, puppet.ran, len(rollout.episode.agent_turns)) == (Stop.ANSWER, ["x"], 3)


@pytest.mark.parametrize(
    "musing",
    [f"<think>\n{CALL}\n</think>\nAnswer: no", f"<think>\n{CALL}", 'Thought: maybe Action: quote {"name": "x"}'],
)
def test_a_call_in_a_thought_is_not_run(puppet, musing):
    episode = puppet.rollout(musing, ANSWER).episode
    assert "quote" in episode.agent_turns[0].thought
    assert (episode.stop, puppet.ran) == (Stop.ANSWER, [])


def test_a_turn_that_only_repeats_itself_is_cut_off_early(puppet):
    for stop_repeats in (True, False):
        limits = Limits(turn_tokens=320, stop_repeats=stop_repeats)
        rollout = puppet.rollout(puppet.ids("Answer: ") + puppet.ids("ab") * 400, limits=limits)
        assert (rollout.episode.stop, len(rollout.log_probs)) == (Stop.TURN_TOKENS, 192 if stop_repeats else 320)


@pytest.mark.parametrize("limit", ["turn_tokens", "context_tokens", "positions"])
def test_a_call_that_is_cut_before_its_stop_token_is_not_run_and_gets_none(puppet, limit):
    call = puppet.ids(CALL)
    size = len(call) + (0 if limit == "turn_tokens" else len(puppet.chat.prompt(TASK)))
    rollout = puppet.rollout(CALL, **{limit: size} if limit == "positions" else {"limits": Limits(**{limit: size})})
    assert rollout.episode.stop == (Stop.TURN_TOKENS if limit == "turn_tokens" else Stop.CONTEXT)
    assert (puppet.ran, rollout.episode.messages[-1].calls, trained(rollout)) == ([], (), call)
    assert rollout.tokens.ids == (*puppet.chat.prompt(TASK), *call)


def test_a_turn_that_just_fits_is_whole(puppet):
    limits = Limits(turn_tokens=len(puppet.ids(ANSWER)) + 1)
    assert puppet.rollout(ANSWER, limits=limits).episode.stop == Stop.ANSWER


def test_an_observation_that_does_not_fit_ends_the_episode_and_is_not_trained(puppet):
    rollout = puppet.rollout(CALL, ANSWER, limits=Limits(context_tokens=300), result="z" * 300)
    assert (rollout.episode.stop, rollout.episode.messages[-1].role) == (Stop.CONTEXT, "tool")
    assert rollout.tokens.ids == (*puppet.chat.prompt(TASK), *puppet.ids(CALL), END_OF_TURN)


def test_a_prompt_that_does_not_fit_is_never_computed(puppet):
    rollout = puppet.rollout(ANSWER, limits=Limits(context_tokens=len(puppet.chat.prompt(TASK))))
    assert (rollout.episode.stop, rollout.episode.agent_turns, puppet.forward.passes) == (Stop.CONTEXT, [], [])


@pytest.mark.parametrize("rounds", [0, 2])
def test_calls_after_the_last_round_are_not_run(puppet, rounds):
    episode = puppet.rollout(CALL, limits=Limits(rounds=rounds)).episode
    assert (episode.stop, len(puppet.ran), len(episode.agent_turns)) == (Stop.ROUNDS, rounds, rounds + 1)


def test_with_no_toolbox_the_calls_go_back_to_the_caller(puppet):
    [episode] = puppet.actor(CALL, ANSWER).run([TASK], None, LIMITS)
    assert (episode.stop, episode.messages[-1].calls[0].name) == (Stop.CALLS, "quote")


def test_one_slow_tool_does_not_stall_the_batch(puppet):
    tasks, ended, others_ended = [replace(TASK, id=name) for name in ("slow", *"abc")], [], threading.Event()

    def toolbox(task):
        return {"quote": lambda name: task.id != "slow" or others_ended.wait(20)}

    def done(episode):
        ended.append(episode.id)
        if len(ended) == 3:
            others_ended.set()

    episodes = puppet.actor(CALL, CALL, ANSWER).run(tasks, toolbox, LIMITS, done)
    assert ended[-1] == episodes[0].id == "slow"
    assert {turn.content for episode in episodes for turn in episode.messages if turn.role == "tool"} == {"true"}


def test_a_hung_tool_times_out_and_the_episode_goes_on(puppet):
    release = threading.Event()
    functions = {"quote": lambda name: release.wait(20)}
    [episode] = puppet.actor(CALL, ANSWER).run([TASK], lambda task: functions, Limits(tool_seconds=0.05))
    release.set()
    assert (episode.messages[2].error, episode.stop) == ("timeout", Stop.ANSWER)


def test_a_tools_state_lasts_for_one_episode(puppet):
    def toolbox(task):
        names = []
        return {"quote": lambda name: names.append(name) or len(names)}

    [group] = puppet.actor(CALL, CALL, ANSWER).sample([TASK], toolbox, LIMITS, 3, 1.0, [0])
    assert [[turn.content for turn in x.episode.messages if turn.role == "tool"] for x in group] == [["1", "2"]] * 3


def test_a_conversation_is_one_sequence_with_loss_on_all_of_the_agents_turns(puppet):
    task = replace(TASK, follow_ups=(Turn("user", "And now?"),))
    actor = puppet.actor(CALL, ANSWER, CALL, ANSWER)
    [[rollout]] = actor.sample([task], lambda task: {"quote": lambda name: "41"}, Limits(rounds=1), 1, 1.0, [0])
    assert (rollout.episode.stop, rollout.episode.exchanges) == (Stop.ANSWER, 2)
    assert trained(rollout) == [*puppet.ids(CALL), END_OF_TURN, *puppet.ids(ANSWER), END_OF_TURN] * 2
    assert puppet.chat.render(rollout.episode) == [rollout.tokens]
