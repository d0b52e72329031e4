"""Runs one workload on each side, and returns its row of results."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from experiments.speed import models
from experiments.speed.job import Job, Timing
from experiments.speed.launch import time_ours, time_peer
from experiments.speed.peers import PEERS, Peer
from experiments.speed.results import OURS, SCALED, summarise
from experiments.speed.workloads import WORKLOADS, Workload
from toolrla_jax.chat.renderer import Chat
from toolrla_jax.config import SMALL_MODEL, Config
from toolrla_jax.episode import Json
from toolrla_jax.errors import UserError
from toolrla_jax.model.hub import model_folder
from toolrla_jax.support.allocator import tune_allocator


def measure(name: str, tuning: str, options: Namespace) -> dict[str, Json]:
    """The workload's row. Its notes name each side that could not be timed, and `failed` is true if ours was one."""
    workload, timings, notes = WORKLOADS[name], {}, []
    lora, label, about = tuning == "lora", f"{name}-{tuning}", {"tuning": tuning, "failed": False}
    if reason := _reason_to_skip(workload, options):
        return summarise(name, workload, {}, [f"skipped: {reason}"]) | about
    try:
        folder = _folder(workload, options).resolve()
        chat = Chat.load(folder, Config().chat)
        job = replace(workload.job(folder, chat, options.steps), lora=lora)
        timings[OURS] = _ours(job, f"{label}-{OURS}", options)
        if workload.scale > 1:
            scaled = replace(workload.job(folder, chat, options.steps, workload.scale), lora=lora)
            timings[SCALED] = _ours(scaled, f"{label}-{SCALED}", options)
    except UserError as error:
        return summarise(name, workload, timings, [str(error)]) | about | {"failed": True}
    for side in (side for side in workload.peers if side in options.peers and (PEERS[side].lora or not lora)):
        peer = replace(PEERS[side], python=getattr(options, f"{PEERS[side].name}_python") or PEERS[side].python)
        share = replace(
            peer_share(job, peer, options.peer_steps), peer_dtype=options.peer_dtype, compiled=peer.compiled
        )
        try:
            timings[side] = time_peer(peer, share, f"{label}-{side}")
        except UserError as error:
            notes.append(f"{side}: {error}")
    return summarise(name, workload, timings, notes) | about | {"model": str(folder)}


def peer_share(job: Job, peer: Peer, steps: int | None) -> Job:
    """The job, cut to `steps` timed steps. With 0, an eager peer runs only our last step's data, with no warm-up."""
    if steps is None or job.kind == "latency":  # Episodes are short and vary widely, so always run all.
        return job
    return replace(job, batches=job.batches[-1:] if peer.eager and not steps else job.batches[: max(steps, 1) + 1])


def _ours(job: Job, label: str, options: Namespace) -> Timing:
    if not options.in_process:
        return time_ours(job, label)
    from experiments.speed.ours import run

    tune_allocator()
    return run(job)


def _reason_to_skip(workload: Workload, options: Namespace) -> str:
    if workload.gpu and not models.has_gpu():
        return "JAX finds no GPU"
    if workload.agent and options.shape and not options.agent:
        return "random weights cannot call tools; name a trained model with --agent"
    return ""


def _folder(workload: Workload, options: Namespace) -> Path:
    if workload.agent and options.agent:
        return models.given_agent(Path(options.agent).expanduser())
    if options.shape or (workload.gpu and not options.model):
        return models.random_model(options.shape or "qwen2.5-1.5b")
    model = options.model or SMALL_MODEL
    folder = model_folder(model)
    return models.default_agent(model, folder) if workload.agent else folder
