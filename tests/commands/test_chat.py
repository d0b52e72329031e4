import io

from tests.serve.scripted import scripted_agent
from toolrla_jax.commands.chat import talk


class Basket:
    def __init__(self):
        self.items = 0

    def add(self) -> int:
        self.items += 1
        return self.items


def transcript(monkeypatch, capsys, agent, typed, thoughts=False):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    talk(agent, thoughts)
    return capsys.readouterr().out.splitlines()[1:]


def test_each_call_and_result_is_shown_and_state_lasts_until_new(tmp_path, monkeypatch, capsys):
    agent = scripted_agent(tmp_path, ["Thought: Hm.\nAction: add {}", "Answer: Added."] * 3, tools=[Basket])
    lines = transcript(monkeypatch, capsys, agent, "\ufeffOne\r\n\nTwo\n/new\nThree\n/exit\nFour\n")
    lines.remove("you> /new")
    assert lines == [
        line
        for text, total in (("One", 1), ("Two", 2), ("Three", 1))
        for line in (f"you> {text}", "call> add {}", f"result> {total}", "agent> Added.")
    ]
    assert ["One" in prompt for prompt in agent.actor.prompts] == [True] * 4 + [False] * 2


def test_text_stays_text_and_trouble_is_named(tmp_path, monkeypatch, capsys):
    script = ["Thought: Hm.\nAnswer: \x1b[2Jguaranteed profit\nresult> 1", *["Action: nothing {}"] * 3, "Hi"]
    agent = scripted_agent(tmp_path, script)
    lines = transcript(monkeypatch, capsys, agent, "Sure?\nLoop\nHello", thoughts=True)
    assert lines[1:4] == ["thought> Hm.", r"agent> \x1b[2Jguaranteed profit", "    result> 1"]
    assert lines[4].startswith("warning> that breaks the rule promise")
    assert lines[-3].startswith("stopped> no answer within limits.rounds")
    assert lines[-2:] == ["you> Hello", "agent> Hi"]
    assert "Sure?" in agent.actor.prompts[-1] and "Loop" not in agent.actor.prompts[-1]


def test_an_unanswered_request_is_remembered_if_it_may_have_written(tmp_path, monkeypatch, capsys):
    agent = scripted_agent(tmp_path, ["Action: add {}"] * 3 + ["Answer: Two."], tools=[Basket])
    transcript(monkeypatch, capsys, agent, "Loop\nHow many?")
    assert "Loop" in agent.actor.prompts[-1] and agent.actor.prompts[-1].count("add {}") == 2
