"""`toolrla train`: SFT, GRPO and DPO, with an evaluation after each."""

from toolrla_jax.config import Config
from toolrla_jax.options import parse_options


def main(argv: list[str]) -> None:
    config = parse_options(argv, "toolrla train", "Train an agent. docs/configuration.md has the options.", Config())

    from toolrla_jax.evaluation.table import show_results
    from toolrla_jax.pipeline import train

    if (run := train(config)).exists:  # Of several hosts, the first writes it.
        show_results([run])
