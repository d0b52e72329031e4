"""The limits of the ReAct loop."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt


@dataclass(frozen=True)
class Limits:
    """Bounds on one episode. `rounds` counts the turns of calls that may follow each user message."""

    rounds: Annotated[int, Ge(0)] = 4
    turn_tokens: Annotated[int, Ge(1)] = 96
    context_tokens: Annotated[int, Ge(1)] = 4096
    tool_seconds: Annotated[float, Gt(0)] = 30.0
    user_turns: Annotated[int, Ge(0)] = 8  # Further messages from a user who is not scripted.
    stop_repeats: bool = True  # Cut off an agent that is only repeating itself before it reaches the limits above.
