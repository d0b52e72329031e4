"""How conversations are written for the model."""

from dataclasses import dataclass

from toolrla_jax.errors import unknown

FORMATS = ("auto", "hermes", "react")


@dataclass(frozen=True)
class ChatSettings:
    """`format` is "hermes" (`<tool_call>` tags, which other servers parse), "react" (`Action:` lines), or "auto": the
    model's own tool-call format if it has one, else hermes when training on your own data, else react. Without
    `descriptions`, our list of tools has only their signatures, which shortens every prompt. Without `catalogue` the
    prompt lists no tools, as an ablation. `tools_first` lists them ahead of the system message, so that tasks whose
    system messages differ still share that prefix.
    """

    format: str = "auto"
    descriptions: bool = True
    catalogue: bool = True
    tools_first: bool = True

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise unknown("chat format", self.format, FORMATS)
