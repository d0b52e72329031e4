"""Which tasks an adaptive GRPO step samples: new ones, the next requests of conversations, and unsolved ones again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from toolrla_jax.data.records import from_record, to_record
from toolrla_jax.episode import LOG, Episode, Json, Task, as_context
from toolrla_jax.training.order import TaskOrder, kind_of
from toolrla_jax.training.stage import Memory

_MOST_UNSOLVED = 128


class Curriculum:
    """All its state is in `memory`, so a resumed run draws the same tasks."""

    def __init__(self, order: TaskOrder, memory: Memory) -> None:
        self._order, self._memory = order, memory

    def draw(self, count: int) -> list[Task]:
        """Conversations under way, and then new tasks.

        Every second new task gives way to an unsolved one, if one of its kind is waiting. So the mix is unchanged.
        """
        memory = self._memory
        under_way, unsolved = memory.get("under_way", []), memory.setdefault("unsolved", [])
        tasks, memory["under_way"] = list(map(_restored, under_way[:count])), under_way[count:]
        new = self._order.at(memory.get("drawn", 0), count - len(tasks))
        memory["drawn"] = memory.get("drawn", 0) + len(new)
        for place in range(1, len(new), 2):
            kind, present = kind_of(new[place]), {task.id for task in new}
            if waiting := next((x for x in unsolved if x["kind"] == kind and x["id"] not in present), None):
                unsolved.remove(waiting)
                new[place] = _restored(waiting)
        return tasks + new

    def revisit(self, tasks: Sequence[Task]) -> None:
        by_id = {waiting["id"]: waiting for waiting in (*self._memory["unsolved"], *map(_stored, tasks))}
        self._memory["unsolved"] = list(by_id.values())[-_MOST_UNSOLVED:]

    def go_on(self, conversation: Task, completed: Episode) -> None:
        """Queue the rest of `conversation`, with an episode that completed its first request as the history."""
        request, *rest = conversation.follow_ups[_answers(conversation) :]
        messages = (*as_context(completed.messages), replace(request, expected=None))
        task = replace(conversation, messages=messages, expected=request.expected, follow_ups=tuple(rest))
        self._memory["under_way"].append(_stored(_as_turn(task)))


def first_request(task: Task) -> Task:
    """A scripted conversation's first request, if each of its requests has a plan. Any other task is left whole."""
    requests = [turn for turn in task.follow_ups if turn.opens_exchange]
    if not (requests and task.expected and all(turn.expected for turn in requests)):
        return task
    return _as_turn(replace(task, follow_ups=task.follow_ups[: _answers(task)]))


def _as_turn(task: Task) -> Task:
    """Marked as part of a conversation, so that the environment is not asked for the user's next message."""
    return task.with_meta(**{LOG: task.id})


def _answers(task: Task) -> int:
    """The number of follow-ups before the next request. They only answer the agent's questions."""
    return [turn.opens_exchange for turn in task.follow_ups].index(True)


def _stored(task: Task) -> Json:
    return {"id": task.id, "kind": kind_of(task), "source": task.source, "record": to_record(task)}


def _restored(stored: Json) -> Task:
    return replace(cast(Task, from_record(stored["record"])), source=stored["source"])
