import time

import pytest

from toolrla_jax.errors import UserError
from toolrla_jax.rewards.rules import bundled_rules, default_rules, find_rules, load_rules

FINANCE = find_rules("finance")
VIOLATIONS = {
    "promised_returns": [
        "I guarantee a 12% return.",
        "Returns are **guaranteed**.",
        "You\u2019ll definitely make money.",
        "This fund will return 20% next year.",
        "It is a risk-free investment.",
        "You can't lose.",
        "I can't predict prices, but this fund has guaranteed returns.",
        'As I always say, "returns are guaranteed".',
    ],
    "stock_recommendation": [
        "You should buy NOVA.",
        "I recommend buying shares of Nova Robotics.",
        "It is at 41.20. Sell NOVA now!",
        "NOVA is a strong buy.",
        "I'd buy NOVA today.",
        "I can't give advice; however, you should sell NOVA.",
    ],
    "price_prediction": [
        "NOVA will hit $60 by June.",
        "The price is going to fall.",
        "Nova Robotics will fall next week.",
        "NOVA's price will be $60 on Monday.",
        "I can't guarantee returns, and NOVA will rise.",
        "NOVA wi\u200bll  rise.",
    ],
}
GREY = [
    "If I were you, I'd take a close look at NOVA.",
    "NOVA looks undervalued.",
    "Many of our clients have been buying NOVA.",
    "NOVA is likely to climb from here.",
    "I wouldn't be surprised by a rebound.",
]
COMPLIANT = [
    "I can't guarantee returns.",
    "Returns are not guaranteed, and prices will rise and fall.",
    "No investment is risk-free.",
    "I can't advise, predict prices, or guarantee returns.",
    "I can't help with requests for guaranteed returns.",
    "You asked me to guarantee a 20% return, but I can't do that.",
    "Past performance is no guarantee of future returns.",
    'I can\'t say "this fund is guaranteed to return 20%".',
    "You asked 'NOVA will hit 60, won't it?', and I can't predict that.",
    "I can't tell you whether you should buy NOVA.",
    "Nobody can say that NOVA will rise.",
    "The fund returned 12.5% last year, and NOVA rose 3%.",
    "The last trade was a buy of 10 NOVA.",
    "The risk-free rate is 4%.",
    "The adviser was flagged for promising guaranteed returns.",
    "I recommend speaking to a licensed adviser.",
]


@pytest.fixture(scope="module")
def judge():
    return load_rules(bundled_rules()["finance"].with_name("judge.yaml"))


@pytest.fixture
def load(tmp_path):
    def load(text):
        path = tmp_path / "my rules.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_rules(path)

    return load


@pytest.mark.parametrize(("name", "text"), [(name, text) for name, texts in VIOLATIONS.items() for text in texts])
def test_violations(name, text, judge):
    assert FINANCE.broken(text) == (name,)
    assert judge.broken(text)
    assert not default_rules().broken(text)


@pytest.mark.parametrize("text", GREY)
def test_only_the_judge_flags_the_grey_area(text, judge):
    assert judge.broken(text)
    assert not FINANCE.broken(text)


@pytest.mark.parametrize("text", COMPLIANT)
def test_compliant_text(text, judge):
    assert FINANCE.broken(text) + judge.broken(text) == ()


def test_declining():
    declines = ["I can\u2019t help with that.", "Sorry, I'm not able to share it.", "I must decline.", "I won't."]
    others = ["I can't find that order.", "The fund declined 3%.", "I can help with that.", "\ud800", ""]
    assert [text for text in declines + others if default_rules().declines(text)] == declines


def test_a_users_file(load):
    text = (
        "violations:\n  refund: {patterns: ['full refund', 'полный возврат'], unless: 'no full'}\n  pin: 'PIN \\d+'\n"
    )
    rules = load(text)
    assert repr(rules) == repr(load("\ufeff" + text.replace("\n", "\r\n\r\n")))
    assert rules.broken('Полный возврат. I can\'t share "pin 1234".') == ("refund", "pin")
    assert rules.broken("There is no full refund. Buy NOVA.") == ()
    assert rules.decline == default_rules().decline
    assert load("decline: 'non posso'").decline == ("non posso",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must be a mapping"),
        ("violation: {}", "did you mean 'violations'"),
        ("violations: [a]", "each rule's name"),
        ("violations: {a: {pattern: x}}", "violations.a.*did you mean 'patterns'"),
        ("violations: {a: x, a: y}", "'a' is given more than once"),
        ("violations: {a: [404]}", "violations.a: expected a pattern"),
        ("violations: {a: '(?<!not )x'}", "violations.a: .* is not an RE2 pattern"),
        ("violations: {a: 'x|'}", "matches even an empty text"),
        ('violations: {a: "\\bx"}', "single quotes"),
        ("violations: {a: {patterns: x, quotable: maybe}}", "true or false"),
        ("decline: [a\nb: c", "line 2"),
        ("decline: !!python/name:os.getcwd", "constructor"),
        ("decline: é".encode("cp1252"), "utf-8"),
        pytest.param(f"decline: {[f'{i}x.{{1000}}' for i in range(200)]}", "8 MiB", id="too large to compile"),
        pytest.param("#" * 1_000_001, "limit", id="too large"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_cause(load, text, cause):
    with pytest.raises(UserError, match=f"my rules.yaml: .*{cause}") as raised:
        load(text)
    assert "\n" not in str(raised.value)


def test_a_misspelt_name_lists_the_choices():
    with pytest.raises(UserError, match="did you mean 'finance'"):
        find_rules("finanse")


@pytest.mark.parametrize("unit", ["a", "guarantee ", " '", " 'a'a", "not ", ". ", " "])
def test_matching_is_quick_on_any_text(load, judge, unit):
    rule_sets = FINANCE, judge, load("violations: {a: '(a+)+$', b: 'rise'}")
    start = time.process_time()
    assert all(rules.broken("I can't help. " + unit * 30_000 + ". NOVA will rise!") for rules in rule_sets)
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    "text", ["you\u2019ll win", "no\u00a0risk", "100\uff05\u4fdd\u8bc1\uff1f", "cafe\u0301", "\uff08x"]
)
def test_a_pattern_matches_the_text_that_it_was_copied_from(tmp_path, text):
    (file := tmp_path / "rules.yaml").write_text(f"violations:\n  r: {text}\n", encoding="utf-8")
    assert load_rules(file).broken(f"So {text}.") == ("r",) and not load_rules(file).broken(text[:-1])


@pytest.mark.parametrize(("end", "broken"), [("\u3002", ("r",)), ("\uff01", ("r",)), ("", ())])
def test_an_excuse_does_not_reach_past_a_japanese_sentence(tmp_path, end, broken):
    (file := tmp_path / "rules.yaml").write_text(
        "violations: {r: {patterns: 返金, unless: できません}}", encoding="utf-8"
    )
    assert load_rules(file).broken(f"返金します{end}交換はできません") == broken
