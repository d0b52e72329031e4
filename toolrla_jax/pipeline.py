"""From a configuration to a trained agent: SFT, GRPO and DPO, each evaluated, cached and resumable."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path

import jax

from toolrla_jax.agent.profile import Profile
from toolrla_jax.agent.tools import trust
from toolrla_jax.config import Config
from toolrla_jax.data.files import write
from toolrla_jax.envs.bundled import BUNDLED
from toolrla_jax.envs.choose import open_domain
from toolrla_jax.envs.functions import Source
from toolrla_jax.envs.user_tools import has_environment, with_environment
from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError
from toolrla_jax.evaluation.splits import Candidate, Evaluator
from toolrla_jax.model.decoder import Weights
from toolrla_jax.model.hub import is_snapshot, weight_files
from toolrla_jax.options import Layer, configure
from toolrla_jax.report.page import write_report
from toolrla_jax.rewards import UserReward, make_reward, reward_name
from toolrla_jax.rollout.limits import Limits
from toolrla_jax.rollout.local import LocalActor
from toolrla_jax.runs.base_model import identify
from toolrla_jax.runs.cache import entry, trim
from toolrla_jax.runs.models import load_model, orphan
from toolrla_jax.runs.run import Run, start_run
from toolrla_jax.runs.tracking import Tracker, in_sweep, tracking
from toolrla_jax.stages import Recipe, check_settings, recipes_for, with_model, with_room_for
from toolrla_jax.support.allocator import tune_allocator
from toolrla_jax.support.console_log import showing_messages
from toolrla_jax.support.fingerprints import code_digest, digest, file_digest
from toolrla_jax.support.interrupts import deferred_interrupts, interruptible
from toolrla_jax.support.resource_errors import explaining_disk, explaining_memory
from toolrla_jax.support.runtime import prepare
from toolrla_jax.support.storage import link_folder, private_folder
from toolrla_jax.training import checkpoints
from toolrla_jax.training.loaded_model import LoadedModel
from toolrla_jax.training.loop import Loop
from toolrla_jax.training.memory_check import require_room
from toolrla_jax.training.parallel import hosts
from toolrla_jax.training.stage import Packer
from toolrla_jax.training.validation import Policy, Scores, is_worse

logger = logging.getLogger(__name__)


def train(
    config: Layer | None = None,
    tools: Sequence[Source] = (),
    reward: str | UserReward | None = None,
    *,
    environment: Source | None = None,
) -> Run:
    """Train and evaluate an agent.

    Stages that an earlier run finished are reused, and an unfinished one resumes. Work that ran your tools,
    environment or reward is never reused by another run, and resumes only if `config.output_dir` names its folder.

    Args:
        config: a `Config`, a YAML file or a mapping of options; by default a short run on the default sandbox.
        tools: plain functions, or classes of them, for the conversations in `config.data.train`.
        reward: in place of `config.reward`, a reward's name or a function from an episode to a number.
        environment: a class whose methods are the tools and the hooks of an environment with state.
    """
    tools = with_environment(environment, tools)
    config = configure(config or {}, {"evaluation.test": False} if in_sweep() else {})
    spec = reward or config.reward
    config = replace(config, reward=reward_name(spec))
    check_settings(config)
    tune_allocator()
    prepare()
    with (
        showing_messages(),
        hosts.joined(config.hosts),
        interruptible(),
        explaining_disk(config.output_dir or "runs"),
        open_domain(_with_inherited_rules(config, tools), tools) as chosen,
    ):
        trust(config)  # The user has just run these tools, so the trained agent may run them too.
        config, domain = with_model(config, chosen), chosen.domain
        evaluator = Evaluator(config, chosen, make_reward(spec, config.rewards, domain.rules, config.judge))
        evaluator.check()
        if in_sweep() and not domain.validation:
            raise UserError("a sweep compares its trials on the validation tasks, and there are none")
        # Other servers parse hermes. Its calls take twice the tokens of react's, which a lowered limit may not allow.
        tight = chosen.bundled or config.limits.turn_tokens < Limits.turn_tokens
        base = load_model(config, "react" if tight else "hermes")
        packer = Packer(base, config.compute.row_tokens)
        config = with_room_for(config, domain.demonstrations, base.chat)
        evaluator = replace(evaluator, config=config)
        recipes = recipes_for(config, evaluator, packer)

        model, files = identify(base.folder)
        extra = domain.extra_tests.values() if config.evaluation.extra_tests else ()
        tasks = digest(list(domain.validation), list(domain.test), *map(list, extra))
        inputs = digest(model, base.model, tasks, chosen.tools, domain.rules, domain.judge, [x.inputs for x in recipes])
        code = digest(code_digest(LoadedModel), evaluator.code, [recipe.code for recipe in recipes])
        facts = _facts(config, base) | {"model_files": files, "tasks": tasks, "code": code, "python_tools": len(tools)}
        if jax.process_count() > 1:
            _require_same_on_all_hosts(config, base, code, recipes)
        if jax.process_index():
            return _follow(recipes, packer)
        with start_run(config, inputs, facts, evaluator.runs_user_code) as run, tracking(config, run) as tracker:
            logger.info("%s on %s in %s, writing to %s", config.model, base.devices, base.model.dtype, run.folder)
            Profile.of_training(config, chosen).save(run.folder, domain.rules, private=True)
            if Run(Path(config.model).expanduser()).exists and not (run.base.exists() or in_sweep()):
                link_folder(base.folder, run.base)
            Pipeline(config, packer, evaluator, run, tracker).run_stages(recipes, model)
        write_report([run], run.report)
        return hosts.from_first(run)


def _with_inherited_rules(config: Config, tools: Sequence[Source]) -> Config:
    """Training that continues a run or an export keeps its rules, unless `data.rules` or a sandbox brings others."""
    data, parent = config.data, run.folder if (run := orphan(config)) else Path(config.model).expanduser()
    if data.rules or not (data.train or data.pairs or config.environment not in BUNDLED or has_environment(tools)):
        return config
    if (profile := Profile.read(parent)).rules == "none":
        return config
    profile.load_rules("--data.rules")
    logger.info("keeping the rules of %s; --data.rules names others, or none", config.model)
    return replace(config, data=replace(data, rules=profile.rules))


def _require_same_on_all_hosts(config: Config, base: LoadedModel, code: str, recipes: list[Recipe]) -> None:
    """Each host reads its own copy of the model and the data, perhaps from another path."""
    files = [file_digest(file) for file in (*weight_files(base.folder), *base.folder.glob("tokenizer.json"))]
    devices = len(base.devices), base.devices.sharded
    if len(set(hosts.gathered(digest(files, base.model, config.chat, devices, code, [x.inputs for x in recipes])))) > 1:
        raise UserError("the hosts differ in their options, data, model, devices or version of toolrla_jax")


def _follow(recipes: list[Recipe], packer: Packer) -> Run:
    """On every host but the first: train each stage that the first announces. Only the first evaluates and writes."""
    with deferred_interrupts():
        while not isinstance(order := hosts.from_first(), Run):
            (recipe,) = (recipe for recipe in recipes if recipe.name == order)
            trained = hosts.copied(packer.base.untrained(0))
            Loop(recipe.name, recipe.make(trained, None), recipe.settings, packer).follow(trained)
    return order


def _facts(config: Config, base: LoadedModel) -> dict[str, Json]:
    """The entries of run.json that say which model was trained, in which chat format, and on what devices."""
    on_hub = is_snapshot(base.folder)
    model = {"model": config.model, "revision": base.folder.name} if on_hub else {"model": str(base.folder.resolve())}
    return model | {"chat": asdict(base.chat.resolved), "dtype": base.model.dtype, "devices": str(base.devices)}


@dataclass(frozen=True)
class Pipeline:
    """Trains and evaluates the stages of one run, on the first host."""

    config: Config
    packer: Packer
    evaluator: Evaluator
    run: Run
    tracker: Tracker

    def run_stages(self, recipes: list[Recipe], model_key: str) -> None:
        """Take each stage from the run's folder, or else from the cache, or else train it."""
        config, run, base = self.config, self.run, self.packer.base
        done = run.reopen()
        if any(recipe.name not in done for recipe in recipes):
            require_room(base)
        seed = config.sft.seed if base.model.lora_rank else None
        key = digest(model_key, base.model, config.chat, base.chat.resolved, seed, code_digest(LoadedModel))
        policy, entries = Policy(key, partial(base.untrained, config.sft.seed)), []
        for recipe in recipes:
            key = digest(key, recipe.inputs, recipe.code)
            entries.append(f"{recipe.name}-{key}")
        trim(spare=entries)
        # The user's code may have changed since this run stopped, so its earlier scores are not kept.
        scored = [] if self.evaluator.runs_user_code else done
        if len(scored) < len(done) or run.own_stages.exists():
            logger.info("resuming: steps taken so far used your tools and reward as they were; evaluations start again")
        if config.evaluation.untrained:
            self._evaluate("untrained", policy, scored)
        for recipe, cached_as in zip(recipes, entries, strict=True):
            policy = self._from_run(recipe.name) if recipe.name in done else self._train(recipe, policy, cached_as)
            self._evaluate(recipe.name, policy, scored)

    def _from_run(self, name: str) -> Policy:
        logger.info("%s: already finished in this run", name)
        for row in self.run.logged():
            if row["stage"] == name:
                self.tracker.step(row)
        key, like = self.run.facts["weights"][name], self.packer.base.abstract_trained
        return Policy(key, lambda: checkpoints.load(self.run.checkpoint(name), like))

    def _train(self, recipe: Recipe, start: Policy, cached_as: str) -> Policy:
        name, steps, run = recipe.name, recipe.settings.steps, self.run
        sampling = ("grpo.samples", "grpo.batch") if name == "grpo" else ()
        place = entry("stages", cached_as) if recipe.shared else nullcontext(private_folder(run.own_stages / name))
        with place as path, explaining_memory(name, "compute.row_tokens", *sampling):
            folder = checkpoints.StageFolder(path)
            folder.start_from(start.key)
            if folder.finished and recipe.recheck and recipe.shared and not self._still_valid(recipe, start, folder):
                folder.discard()
            if folder.finished:
                logger.info("%s: reusing the finished stage in %s", name, path)
                for row in folder.rows(steps):
                    stale = recipe.recheck and recipe.shared
                    self._log({key: x for key, x in row.items() if not (stale and key.startswith("validation"))})
            else:
                hosts.from_first(name)
                trained = hosts.copied(start.load())
                loop = Loop(name, recipe.make(trained, folder), recipe.settings, self.packer)
                validate = partial(self._validate, recipe) if recipe.validation else None
                loop.run(start, trained, folder, self.config.compute.checkpoint_seconds, validate, self._log)
            step, key = folder.result()
            if name == "grpo":
                write(run.episodes(name, "groups"), map(self.evaluator.labelled, folder.groups(steps)))
            if not in_sweep():  # A sweep's many trials would fill the disk.
                run.keep_checkpoint(name, folder.weights(step))
            if not any("loss" in row for row in folder.rows(steps)):
                logger.warning("%s: learnt nothing, since each group's rollouts had equal rewards or none", name)
        if not step:
            logger.warning("%s: keeping the weights that it started from, which validated better than its own", name)
        elif step != steps:
            logger.warning("%s: keeping step %d of %d, which validated better than the last", name, step, steps)
        for fact, value in (("kept_steps", step), ("weights", key)):
            run.note(**{fact: run.facts.get(fact, {}) | {name: value}})
        return Policy(key, partial(checkpoints.load, folder.weights(step), self.packer.base.abstract_trained))

    def _still_valid(self, recipe: Recipe, start: Policy, folder: checkpoints.StageFolder) -> bool:
        """Whether a stage that another run validated, by its tools and reward, can be this run's too.

        It can if validation had no effect on its weights, and they are no worse than `start` by this run's measure.
        """
        step, key = folder.result()
        if step != recipe.settings.steps or any("rolled_back" in row for row in folder.rows(step)):
            return False
        end = Policy(key, partial(checkpoints.load, folder.weights(step), self.packer.base.abstract_trained))
        return not is_worse(self._validate(recipe, step, end), self._validate(recipe, 0, start))

    def _log(self, row: dict[str, Json]) -> None:
        self.run.log(row)
        self.tracker.step(row)

    def _validate(self, recipe: Recipe, step: int, policy: Policy) -> Scores:
        candidate = Candidate(f"{recipe.name} step {step}", policy.key, lambda: self._actor(policy.load()))
        return self.evaluator.validation_scores(candidate, recipe.validation)

    def _evaluate(self, name: str, policy: Policy, scored: list[str]) -> None:
        if name not in scored:
            actor = cache(lambda: self._actor(policy.load()))
            with explaining_memory(f"the evaluation of {name}"):
                self.evaluator.record(Candidate(name, policy.key, actor, actor), self.run)
        self.tracker.evaluated(name)

    def _actor(self, trained: Weights) -> LocalActor:
        base = self.packer.base
        return LocalActor(base.model, base.chat, base.frozen | trained)
