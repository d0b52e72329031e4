"""The load test: throughput, latency and memory of `toolrla serve` under 1, 8 and 32 clients.

Each client sends its next request when the last is answered. The questions are those that the run was evaluated on.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from threading import Thread

import httpx2
import numpy as np
import psutil

from experiments.speed.launch import SOURCE, toolrla_command
from toolrla_jax.commands.cli import run
from toolrla_jax.data.fields import Row
from toolrla_jax.data.files import read
from toolrla_jax.episode import Episode
from toolrla_jax.errors import UserError
from toolrla_jax.runs.run import Run
from toolrla_jax.serve.settings import KEY_VARIABLE
from toolrla_jax.support.storage import write_text

_MEMORY_SAMPLES = 12


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments.serving", description=__doc__)
    parser.add_argument("run", help="a run's folder; options not listed here go to `toolrla serve`")
    parser.add_argument("--seconds", type=float, default=120, help="at the highest load; others get a quarter")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--output", type=Path, help="a JSON file for the results")
    options, rest = parser.parse_known_args(argv)
    if not options.seconds > 0 or min(options.clients) < 1:
        raise UserError("--seconds and --clients must be above 0")
    questions, results = cycle(_questions(Run.open(options.run))), []
    print("| Clients | Seconds | Requests | Errors | Requests/s | Tokens/s | Median s | 95th s |\n" + "|---" * 8 + "|")
    with server([options.run, *rest]) as (url, process):
        for clients in options.clients:
            seconds = options.seconds / (1 if clients == max(options.clients) else 4)
            load(url, process, questions, clients, seconds / 4)  # Warm up, to compile its shapes.
            results.append(row := load(url, process, questions, clients, seconds))
            print(
                "| {clients} | {seconds:.0f} | {requests} | {errors} | {requests_per_second:.2f} | "
                "{tokens_per_second:.0f} | {median_seconds:.2f} | {p95_seconds:.2f} |".format_map(row),
                flush=True,
            )
    for row in results:
        print(f"\nClients: {row['clients']}. Outcomes: {row['outcomes']}. Server MiB over time: {row['rss_mib']}")
    if options.output:
        write_text(options.output, json.dumps(results, indent=1) + "\n", private=False)
    return int(any(row["errors"] for row in results))


def _questions(trained: Run) -> list[str]:
    files = (trained.episodes(trained.checkpoint().name, split) for split in ("validation", "test"))
    episodes = [item for file in files if file.exists() for item in read(file) if isinstance(item, Episode)]
    asked = dict.fromkeys(turn.content for episode in episodes for turn in episode.messages if turn.role == "user")
    if not asked:
        raise UserError(f"{trained.folder} has no evaluated episodes to take questions from")
    return list(asked)


@contextmanager
def server(
    arguments: list[str], source: Path = SOURCE, variables: Mapping[str, str] = os.environ
) -> Iterator[tuple[str, psutil.Process]]:
    """Start `toolrla serve` in a subprocess, on a free loopback port. Yields its URL and its process."""
    program = [*toolrla_command(source), "serve"]
    with TemporaryDirectory() as folder:
        command = [*program, *arguments, "--host=127.0.0.1", "--port=0", f"--log={folder}/log.jsonl"]
        process = psutil.Popen(command, stderr=PIPE, text=True, env={**variables, KEY_VARIABLE: ""})
        try:
            line = ""
            for line in process.stderr:
                if ready := re.match(r"serving .* at (http\S+)", line):
                    break
            else:
                raise UserError(f"the server did not start: {line.strip()}")
            Thread(target=sys.stderr.writelines, args=(process.stderr,), daemon=True).start()
            yield ready[1], process
        finally:
            if process.poll() is None:
                process.terminate()
            process.wait()


def load(url: str, server: psutil.Process, questions: Iterator[str], clients: int, seconds: float) -> Row:
    return asyncio.run(_load(url, server, questions, clients, seconds))


async def _load(url: str, server: psutil.Process, questions: Iterator[str], clients: int, seconds: float) -> Row:
    latencies, tokens, outcomes, memory = [], [], Counter[str](), []
    start = time.perf_counter()

    async def client(http: httpx2.AsyncClient) -> None:
        while (sent := time.perf_counter()) < start + seconds or not outcomes:
            messages = [{"role": "user", "content": next(questions)}]
            try:
                reply = (await http.post("/chat/completions", json={"messages": messages})).raise_for_status().json()
            except httpx2.HTTPError as error:
                outcomes[f"error: {type(error).__name__}"] += 1
                continue
            latencies.append(time.perf_counter() - sent)
            tokens.append(reply["usage"]["completion_tokens"])
            outcomes[reply["choices"][0]["finish_reason"]] += 1

    async def watch() -> None:
        for _ in range(_MEMORY_SAMPLES):
            await asyncio.sleep(seconds / _MEMORY_SAMPLES)
            memory.append(server.memory_info().rss // 2**20)

    limits = httpx2.Limits(max_connections=clients, max_keepalive_connections=clients)
    async with httpx2.AsyncClient(base_url=url, timeout=300, limits=limits, trust_env=False) as http:
        await asyncio.gather(watch(), *(client(http) for _ in range(clients)))
    elapsed = time.perf_counter() - start
    median, p95 = np.percentile(latencies or [np.nan], (50, 95))
    return {
        "clients": clients,
        "seconds": elapsed,
        "requests": outcomes.total(),
        "errors": outcomes.total() - len(latencies),
        "requests_per_second": len(latencies) / elapsed,
        "tokens_per_second": sum(tokens) / elapsed,
        "median_seconds": median,
        "p95_seconds": p95,
        "outcomes": dict(outcomes),
        "rss_mib": memory,
    }


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
