"""How conversations are written for the model."""

from dataclasses import dataclass

from toolrla_jax.errors import unknown

FORMATS = ("auto", "react")


@dataclass(frozen=True)
class ChatSettings:
    """`format` is "auto" (the model's own tool-call format if it has one, else the project's) or "react" (the
    project's). Without `descriptions` the project's catalogue lists bare signatures, which shortens every prompt.
    Without `catalogue` the prompt lists no tools, which ablates one of ToolRLA's guards.
    """

    format: str = "auto"
    descriptions: bool = True
    catalogue: bool = True

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise unknown("chat format", self.format, FORMATS)
