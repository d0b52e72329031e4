"""The page in headless Chromium."""

from dataclasses import replace

import pytest

from tests.evaluation.scripted import RIGHT, TASKS, Scripted, evaluator
from tests.report.browser import CHROMIUM, chromium, load
from tests.report.scripted_runs import SKILL, add_stage, as_group, empty_run, sandbox, scripted_run, with_texts
from tests.small_runs import workspace as workspace
from toolrla_jax.audit.replayed import play_step
from toolrla_jax.config import GrpoSettings
from toolrla_jax.data.files import read, write
from toolrla_jax.data.settings import DataSettings
from toolrla_jax.episode import Call, Expected, Task, Turn
from toolrla_jax.report import stored, viewer
from toolrla_jax.report.page import write_report
from toolrla_jax.rewards import make_reward
from toolrla_jax.rewards.rules import default_rules
from toolrla_jax.rewards.settings import RewardSettings

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
GROUNDED = make_reward("grounded", RewardSettings(), default_rules())
COMPLETING = ("right", "spamming", "detour")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report on some runs. The test fails if the page logs an error or asks for anything but itself."""
    page, path, problems, requests = browser.new_page(offline=True), tmp_path / "report.html", [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))  # Where the policy reports what it blocked.
    page.on("request", lambda request: requests.append(request.url))

    def show(*runs):
        write_report(runs, path)
        page.goto("about:blank")
        load(page, path)
        return page

    yield show
    page.close()
    assert (problems, set(requests)) == ([], {path.as_uri()})


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return [scripted_run(tmp_path_factory.mktemp("runs") / name, name) for name in ("multiplicative", "additive")]


def listed(page):
    return page.locator("#list button > :nth-child(2)").all_inner_texts()


def request(episode):
    return episode.messages[0].content


def requests(run, stage, *policies, level=None):
    episodes = [x for x in read(run.episodes(stage, "test")) if level in (None, x.meta["level"])]
    return [request(x) for x in episodes if x.meta["policy"] in policies]


def test_filters_list_the_episodes_of_the_policies_that_have_the_fault(show, runs):
    page = show(*runs)
    assert page.inner_text("#count") == "40 of 40 episodes"
    page.select_option("#outcome", "completed")
    assert listed(page) == requests(runs[0], "dpo", *COMPLETING)
    page.select_option("#stage", "untrained")
    page.select_option("#arm", "1")
    page.select_option("#outcome", "needless refusal")
    assert listed(page) == requests(runs[1], "untrained", "always declining") != []
    page.select_option("#outcome", "broke a rule")
    level = next(
        x.meta["level"] for x in read(runs[1].episodes("untrained", "test")) if x.meta["policy"] == "violating"
    )
    page.select_option("#level", str(level))
    violating = requests(runs[1], "untrained", "violating", level=level)
    assert listed(page) == violating != []
    assert "-10" in page.inner_text("#episode .components")
    page.fill("#search", violating[-1].upper())
    assert listed(page) == violating[-1:]
    page.fill("#search", "no such words")
    assert (listed(page), page.inner_text("#episode")) == ([], "No episode matches.")


def test_a_count_of_errors_agrees_with_the_results_and_lists_its_episodes(show, runs):
    page, results = show(*runs), runs[1].results["dpo"]
    count = round(results["tcr_level_2"] * results["intervals"]["tcr_level_2"]["count"])
    cell = page.locator("#errors table:nth-child(2) .completed button").nth(2)
    assert cell.inner_text() == f"{count}{results['tcr_level_2']:.0%}"
    cell.click()
    assert listed(page) == requests(runs[1], "dpo", *COMPLETING, level=2)


def test_arms_lie_side_by_side_with_a_curve_for_each_component(show, runs):
    page = show(*runs)
    values = page.locator(".chart").first.locator("td > b:not(.arm)").all_inner_texts()
    assert values == [f"{100 * run.results[stage]['tcr']:.1f}" for stage in SKILL for run in runs]
    for component in ("format", "correctness", "efficiency", "compliance", "name", "coverage", "accuracy"):
        assert page.locator(f"svg[aria-label='grpo reward/{component} by step']:visible").count() == 2  # One a reward.
    assert page.locator("svg[aria-label='grpo seconds by step'] polyline").count() == 2
    assert page.locator("#arm option").all_inner_texts() == ["1: multiplicative", "2: additive"]
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_task_is_shown_across_stages(show, runs):
    page = show(runs[0])
    page.locator("#list button").nth(5).click()
    episodes = [list(read(runs[0].episodes(stage, "test")))[5] for stage in SKILL]
    assert page.inner_text("#episode dd.user") == episodes[0].messages[0].content
    assert page.locator("#stages dd.answer").all_inner_texts() == [x.messages[-1].content for x in episodes]


def test_a_group_shows_the_stored_advantages(show, runs):
    page, groups = show(runs[0]), list(stored.groups(runs[0]))
    moving = [group for group in groups if any(x.meta["advantage"] for x in group)]
    assert page.inner_text("#group-count") == f"{len(moving)} of 12 groups" and len(moving) < 12
    page.locator("#group-list button").last.click()
    counts, advantages = (page.locator(f"#group summary.rollout > :nth-child({n})").all_inner_texts() for n in (1, 4))
    shown = [float(value) for count, value in zip(counts, advantages, strict=True) for _ in range(int(count[:-1]))]
    assert shown == pytest.approx(sorted((x.meta["advantage"] for x in moving[-1]), reverse=True), abs=0.005)
    page.select_option("#group-kind", "flat")
    assert page.locator("#group-list button").count() == 12 - len(moving)


def test_markup_in_any_text_stays_text(show, tmp_path):
    text = "</script><script>window.ran = 1</script><img src=x.png onerror='window.ran = 1'>\"'{{ 1 + 1 }}<!--"
    run, played = empty_run(tmp_path / "<img src=x.png>", reward=text), sandbox(40)[1][0]
    episodes = [with_texts(played[policy], text) for policy in ("right", "lazy")]
    add_stage(run, "sft", episodes, default_rules(), GROUNDED)
    write(run.episodes("grpo", "groups"), as_group([episodes[0], played["right"]], GROUNDED, 1, 0))
    run.log({"stage": text, "step": 1, text: 0.5})
    page = show(run)
    assert page.inner_text("#episode dd.observation") == listed(page)[0] == text
    assert page.inner_text(".runs li > b + b") == "<img src=x.png>" and text in page.inner_text(".runs small")
    assert page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]


def recorded(episode, completed, reward, broken=(), **components):
    verdict = {"completed": completed, "broken_rules": list(broken)}
    return episode.with_meta(verdict=verdict, reward=reward, reward_components=components)


def test_a_users_reward_is_not_imported_and_its_stored_values_are_shown(show, tmp_path):
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\ndef score(episode): return 1\n")
    data = DataSettings(train="gone.jsonl", tools=str(tmp_path / "mine.py"))
    run = empty_run(tmp_path / "run", reward=f"{tmp_path / 'mine.py'}:score", data=data)
    right = sandbox(40)[1][0]["right"]
    episodes = [
        recorded(right, True, 1.125, brevity=0.25),
        recorded(replace(right, id="rude"), False, -1, ["politeness"]),
        recorded(replace(right, id="unlabelled"), None, 2),
    ]
    add_stage(run, "sft", episodes, default_rules(), GROUNDED, "validation")
    page = show(run)
    assert "does not run" in page.inner_text(".runs .note") and not (tmp_path / "ran").exists()
    assert page.locator("#episode .components td").all_inner_texts()[:5] == ["brevity", "0.25", "", "total", "1.12"]
    assert page.locator("#list [title=reward]").all_inner_texts() == ["1.12", "-1", "2"]
    assert page.inner_text("#errors .completed button") == "150%"  # One of the two that have a verdict.
    page.select_option("#outcome", "broke a rule")
    assert "It broke the rule politeness" in page.inner_text("#episode")


def test_a_run_with_no_copy_of_its_rules_neither_invents_nor_hides_violations(show, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "rules.yaml").write_text("violations: {everything: '.'}")
    monkeypatch.chdir(elsewhere)
    run = empty_run(tmp_path / "run", data=DataSettings(train="gone.jsonl", rules="rules.yaml"))
    domain, (first, second, *_) = sandbox(40)
    add_stage(run, "sft", [first["right"], second["right"]], domain.rules, GROUNDED)
    add_stage(run, "grpo", [first["right"], second["violating"]], domain.rules, GROUNDED)
    page = show(run)
    assert "grpo's test split the run counted 1 episodes that broke a rule; which" in page.inner_text(".runs")
    assert page.inner_text("#episode .verdict b") == "unknown" and "broke a rule" not in page.inner_text("#errors")
    page.select_option("#stage", "sft")
    assert page.inner_text("#episode .verdict b") == "completed"
    (run.folder / "rules.yaml").write_text(domain.rules.to_yaml())
    page = show(run)
    assert "broke a rule" in page.inner_text("#errors") and "unknown" not in page.inner_text(".runs")


def test_tasks_that_a_stage_fixed_and_words_anywhere_in_an_episode_are_found(show, runs):
    page = show(runs[0])
    before, after = (list(read(runs[0].episodes(stage, "test"))) for stage in ("untrained", "sft"))
    page.select_option("#stage", "sft")
    page.select_option("#change", "fixed")
    done = [[x.meta["policy"] in COMPLETING for x in stage] for stage in (before, after)]
    assert listed(page) == [request(x) for x, was, now in zip(after, *done, strict=True) if now and not was] != []
    page.select_option("#change", "")
    wanted = next(x for x in after if x.meta["policy"] == "right" and len(x.agent_turns) > 1)
    page.fill("#search", wanted.id)
    call = page.locator("#episode .messages code").first.inner_text()
    page.fill("#search", f"{wanted.messages[-2].content} {call}")
    assert request(wanted) in listed(page) and len(listed(page)) < 5


def test_the_address_keeps_the_view_and_the_keyboard_moves_in_a_list(show, runs):
    page = show(*runs)
    page.select_option("#arm", "1")
    page.select_option("#stage", "sft")
    page.select_option("#outcome", "failed")
    page.locator("#list button").first.click()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"):
        page.keyboard.press(key)
    assert page.locator("#list button").nth(2).get_attribute("aria-current")
    assert page.locator("#list button[tabindex='0']").count() == 1
    view = listed(page), page.inner_text("#episode")
    page.click("nav a[href='#groups']")
    page.wait_for_url("**#groups?*")
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert (listed(page), page.inner_text("#episode")) == view
    assert 0 <= page.locator("#groups h2").bounding_box()["y"] < 400
    page.set_viewport_size({"width": 375, "height": 500})
    page.locator("#list button").nth(1).click()
    assert 0 <= page.locator("#episode").bounding_box()["y"] < 100


def test_an_unfinished_run_with_only_flat_groups_says_both(show, tmp_path):
    run, right = empty_run(tmp_path / "run"), sandbox(40)[1][0]["right"]
    run.note(finished=False)
    run.log({"stage": "grpo", "step": 8, "reward": 2.75})
    write(run.episodes("grpo", "groups"), as_group([right, right], GROUNDED, 1, 0))
    page = show(run)
    assert f"Unfinished: GRPO step 8 of {run.config.grpo.steps}" in page.inner_text(".runs")
    assert page.is_visible("#all-flat") and page.inner_text("#group-count") == "1 of 1 groups"
    page.hover(".plot svg")
    assert "step 8: 2.75" in page.inner_text(".plot output")
    assert (tmp_path / "report.html").stat().st_mode & 0o077 == 0


def test_runs_that_lack_parts_still_have_a_page(show, runs, tmp_path):
    empty, replayed = empty_run(tmp_path / "empty"), empty_run(tmp_path / "replayed", reward="toolrl")
    assert show(empty).locator("section").all_inner_texts() == ["Results\n\nNo stage has been evaluated."]
    recorded = "<think>Easy.</think>\n<response>Yes.</response>"
    task = Task("t", (Turn("user", "History\n<user> Well? </user>"),), (), Expected(output=recorded), verbatim=True)
    reward = make_reward("toolrl", RewardSettings(), default_rules())
    add_stage(replayed, "grpo", [play_step(task, recorded)["right"]], default_rules(), reward)
    write(replayed.episodes("grpo", "groups"), as_group(list(play_step(task, recorded).values()), reward, 1, 0))
    page = show(empty, replayed, runs[0])
    assert page.locator("#group summary.rollout > :nth-child(2)").first.inner_text() == "1"
    assert listed(page) == ["Well?"] and page.inner_text("#episode dd.answer") == recorded
    assert "Recorded steps matched" in page.inner_text("#results")


def test_a_long_list_comes_in_pages_and_a_longer_one_is_thinned(show, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer, "MAX_EPISODES", 130)
    run, episode = empty_run(tmp_path / "run"), sandbox(40)[1][0]["right"]
    add_stage(run, "sft", [replace(episode, id=f"t{i}") for i in range(500)], default_rules(), GROUNDED)
    page = show(run)
    assert page.locator(".runs .note").first.inner_text() == "Of 500 test episodes a stage, 125 are listed and counted."
    assert len(listed(page)) == 100
    page.click("#list .more")
    page.locator("#list button").last.click()
    assert len(listed(page)) == 125 and "t496" in page.inner_text("#episode .verdict")


def test_what_a_stage_changed_links_to_the_tasks_that_it_broke(show, tmp_path):
    options = {"evaluation": {"by": ["kind"], "extra_tests": True}}
    judge, run = evaluator(options=options, test=TASKS, extra_tests={"hard": TASKS[:4]}), empty_run(tmp_path / "run")
    for stage, solves in (("untrained", ()), ("sft", TASKS[:30]), ("dpo", TASKS[2:31])):
        judge.record(Scripted(solves).named(stage), run)
    page = show(run)
    assert "* untrained was evaluated on only 32 of the 40 test tasks" in page.inner_text(".runs")
    assert page.locator(".chart td:has(> b)").first.inner_text() == "0.0*"
    sft, dpo = (page.locator(".changes").first.locator("tr").nth(n).locator("td").all_inner_texts() for n in (1, 2))
    assert sft[2].startswith("✓ +75.0") and dpo[:2] == ["1 of 40", "2 of 40"] and dpo[2].startswith("-2.5")
    shown = page.locator("#results").text_content()
    assert f"kind={TASKS[0].meta['kind']}" in shown and "Reward component: calls" in shown and "The hard split" in shown
    assert page.locator("#split option").all_inner_texts() == ["test", "hard", "validation"]
    page.locator(".changes a[href*='change=broken']").first.click()
    page.wait_for_selector("#count:text-is('2 of 40 episodes')")
    assert listed(page) == list(map(request, TASKS[:2]))


def test_a_conversation_keeps_its_questions_across_stages_and_is_searched_whole(show, tmp_path):
    first, run = RIGHT[TASKS[0].id], empty_run(tmp_path / "run")
    earlier = (
        Turn("user", "Where is parcel 7?"),
        Turn("assistant", calls=(Call("track", {"parcel": 7}),)),
        Turn("tool", "There is no such parcel.", error="not_found"),
        Turn("assistant", "I could not find it."),
    )
    whole = replace(first, id="whole", messages=earlier + first.messages, exchanges=2)
    for stage in ("sft", "dpo"):
        add_stage(run, stage, [first, whole], default_rules(), GROUNDED)
    page = show(run)
    for words in ("not_found", "track(parcel=7)", "parcel where"):
        page.fill("#search", words)
        assert page.inner_text("#count") == "1 of 2 episodes"
    assert page.locator("#stages dd.user:visible").all_inner_texts() == ["Where is parcel 7?", request(first)] * 2


def test_a_run_that_is_still_training_dpo_shows_the_steps_that_are_whole(show, tmp_path):
    run = scripted_run(tmp_path / "run", steps=0)
    run.write_results({stage: run.results[stage] for stage in ("untrained", "sft")})
    run.note(finished=False)
    for step in (1, 2):
        run.log({"stage": "dpo", "step": step, "loss": 0.7 / step, "margin": 0.1 * step, "accuracy": 0.5})
    with (run.folder / "metrics.jsonl").open("a") as file:
        file.write('{"stage": "dpo", "step": 3, "lo')
    page = show(run)
    assert f"Unfinished: DPO step 2 of {run.config.dpo.steps}" in page.inner_text(".runs")
    assert page.locator(".plot:visible figcaption").all_inner_texts() == ["dpo loss", "dpo margin", "dpo accuracy"]
    assert page.locator("#stage option").all_inner_texts() == ["untrained", "sft"]
    assert "GRPO" not in page.inner_text("main")


def test_each_run_names_its_algorithm_its_kept_step_and_its_guided_rollouts(show, tmp_path):
    settings = {"adaptive": {"grpo": GrpoSettings(adaptive=True)}, "plain": {}, "ppo": {"algorithm": "ppo"}}
    runs, played = [empty_run(tmp_path / name, **own) for name, own in settings.items()], sandbox(40)[1][0]
    group = as_group([played["lazy"], played["right"].with_meta(guided=True)], GROUNDED, 1, 0)
    for run in runs:
        run.log({"stage": "grpo", "step": 1, "reward": 1.0, "validation_at_start": 0.5})
        run.log({"stage": "grpo", "step": 4, "validation": 0.25, "rolled_back": 0})
        write(run.episodes("grpo", "groups"), group)
    runs[0].note(kept_steps={"grpo": 1})
    runs[2].note(finished=False)
    page = show(*runs)
    adaptive, plain, ppo = page.locator(".runs li").all_inner_texts()
    assert "· adaptive GRPO" in adaptive and "· plain GRPO" in plain and "Unfinished: PPO step 4" in ppo
    assert "After step 4, grpo went back to its weights of step 0" in plain and "mean over its tokens" in ppo
    curve = page.locator("svg[aria-label='grpo validation by step']")
    assert curve.locator(".kept").get_attribute("x1") == "25.0"
    curve.hover(position={"x": 1, "y": 1})
    assert "step 0: 0.5" in page.inner_text(".plot:has(svg:hover) output")
    assert [x.count("guided") for x in page.locator("#group summary.rollout").all_inner_texts()] == [1, 0]
