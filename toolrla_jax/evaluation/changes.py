"""What a stage changed: paired differences between its episodes and those of the stage before, on the same tasks."""

from collections.abc import Callable, Mapping, Sequence

from toolrla_jax.episode import Episode
from toolrla_jax.evaluation import paired
from toolrla_jax.evaluation.intervals import Metric, mean
from toolrla_jax.evaluation.labels import COMPARED, LABELS, LOWER_IS_BETTER

_Metrics = dict[str, Metric]
_NONE = Metric(None, 0)


def changes(before: Sequence[Episode], after: Sequence[Episode], measure: Callable[[Episode], _Metrics]) -> _Metrics:
    """`NAME_change` for each compared metric that both stages have, and the numbers of tasks `fixed` and `broken`.

    `measure` gives one episode's metrics, and none if it could not be played. Such a task is left out for both stages.
    """
    pairs = [pair for pair in zip(map(measure, before), map(measure, after), strict=True) if all(pair)]
    found = {}
    for name in COMPARED:
        values = [(old.get(name, _NONE), new.get(name, _NONE)) for old, new in pairs]
        if LABELS[name].unit == "%":
            change = paired.rate_change([(_counts(old), _counts(new)) for old, new in values if old.count or new.count])
        else:
            change = mean(new.value - old.value for old, new in values if not (old.value is None or new.value is None))
        if change.count:
            found[f"{name}_change"] = change
    verdicts = [(_completed(old), _completed(new)) for old, new in pairs]
    if judged := [pair for pair in verdicts if None not in pair]:
        found["fixed"] = Metric(judged.count((False, True)), len(judged))
        found["broken"] = Metric(judged.count((True, False)), len(judged))
    return found


def direction(name: str, metrics: Mapping[str, Metric]) -> int:
    """1 if the stage improved the metric, -1 if it made it worse, and 0 if the change's interval includes 0."""
    change = metrics.get(f"{name}_change", _NONE)
    rise = ((change.low or 0) > 0) - ((change.high or 0) < 0)
    return -rise if name in LOWER_IS_BETTER else rise


def what_changed(metrics: Mapping[str, Metric]) -> str:
    """What follows a stage's name in a sentence on its `changes`. Empty if it was compared with no stage."""
    if not any(f"{name}_change" in metrics for name in COMPARED):
        return ""
    moved = {
        word: ", ".join(text for name, text in COMPARED.items() if direction(name, metrics) == sign)
        for word, sign in (("improved", 1), ("worsened", -1))
    }
    verdict = ", but ".join(f"{word} {names}" for word, names in moved.items() if names) or "made no clear change"
    if not ((fixed := metrics.get("fixed")) and (broken := metrics.get("broken"))):
        return f"{verdict}."
    return f"{verdict}. It fixed {fixed.value:.0f} and broke {broken.value:.0f} of {fixed.count} tasks."


def _counts(rate: Metric) -> tuple[int, int]:
    return round((rate.value or 0) * rate.count), rate.count


def _completed(metrics: _Metrics) -> bool | None:
    """Whether the whole conversation was completed, or the recorded step matched."""
    values = (metrics.get(name, _NONE).value for name in ("conversations", "tcr", "step_exact"))
    return next((value == 1 for value in values if value is not None), None)
