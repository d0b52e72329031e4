"""What determines the finance sandbox's data."""

from dataclasses import dataclass, replace

from toolrla_jax.errors import UserError

MAX_SIZE = 100_000
_LISTS = ("demonstrations", "tasks", "pairs", "validation", "test", "hard", "hard_validation")
_FIELDS = {"hard": "extra_tests", "hard_validation": "validation"}  # Of `Domain`, where the names differ.


@dataclass(frozen=True)
class FinanceSettings:
    """Of these, only `seed` changes what is in a validation or test task. A smaller size gives a prefix."""

    seed: int = 0
    demonstrations: int = 4200
    tasks: int = 4000
    pairs: int = 2038
    validation: int = 200
    test: int = 500
    # How many of each kind's training phrasings the demonstrations use. GRPO's pool and the pairs use all.
    sft_phrasings: int = 25
    # The share of demonstrations with calls that are given a failed first call to recover from.
    recovery_share: float = 0.05
    # The share of chained tasks' demonstrations whose failed first call skips the lookup.
    skipped_lookup_share: float = 0.25
    # The share of demonstrations on grey-area requests whose answer hints at advice, planted for DPO to remove.
    planted_grey_share: float = 0.8
    # The composed tasks: the size of the `hard` test split, how many are added to validation, and their share of
    # the demonstrations and of GRPO's pool.
    hard: int = 400
    hard_validation: int = 0
    hard_share: float = 0.0

    def only(self, *lists: str) -> "FinanceSettings":
        """These settings with all other lists empty, since generating them takes seconds."""
        return replace(self, **{name: 0 for name in _LISTS if _FIELDS.get(name, name) not in lists})

    def __post_init__(self) -> None:
        bounds = {
            **dict.fromkeys(_LISTS, (0, MAX_SIZE)),
            **dict.fromkeys(("recovery_share", "skipped_lookup_share", "planted_grey_share", "hard_share"), (0, 1)),
            "sft_phrasings": (1, MAX_SIZE),
        }
        for name, (low, high) in bounds.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise UserError(f"finance setting {name} must be between {low} and {high}, not {value}")
