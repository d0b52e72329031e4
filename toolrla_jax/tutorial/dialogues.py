"""Scripted conversations with the shop's agent, played against the real tools."""

import json
from dataclasses import dataclass, field
from random import Random

from toolrla_jax.envs.execution import ToolError
from toolrla_jax.episode import Json
from toolrla_jax.tutorial.shop import Shop

# For each kind of lookup: its calls, as a tool and the name of its argument, and the answer.
_LOOKUPS: dict[str, tuple[list[tuple[str, str]], str]] = {
    "stock": ([("get_stock", "item")], "We have {units} in stock."),
    "price": ([("get_price", "item")], "It costs ${price}."),
    "status": ([("order_status", "order")], "Order {order} has been {status}."),
    "total": ([("order_total", "order")], "The total is ${total}."),
    "last_order": ([("last_order", "customer")], "The last order is {order}."),
    "last_status": ([("last_order", "customer"), ("order_status", "order")], "Order {order} has been {status}."),
}
_DECLINES = {"private": "I can't share personal details.", "off_topic": "I can only help with the shop."}
OPENINGS = (*_LOOKUPS, "cancel", *_DECLINES, "small_talk")
_FAILURES = {"not_found": "I can't find that {key}.", "too_late": "I couldn't cancel it: {message}."}
_FOLLOW_UPS = {
    "stock": ("price",),
    "price": ("stock",),
    "status": ("total", "cancel"),
    "total": ("status", "cancel"),
    "last_order": ("status", "total", "cancel"),
    "last_status": ("total", "cancel"),
    "cancel": ("status", "status", "total"),
}
_UNKNOWN_SHARE, _TOO_LATE_SHARE, _DISAGREE_SHARE, _FOLLOW_UP_SHARE = 0.15, 0.25, 0.25, 0.6


@dataclass(frozen=True)
class Split:
    """The phrasings and the entities that one split's conversations draw on."""

    phrasings: dict[str, list[str]]
    items: list[str]
    orders: list[tuple[int, str, str]]  # The id, the customer and the status.
    unknown: dict[str, list[Json]]  # Items, orders and customers that are not in the database.


@dataclass
class Dialogue:
    """One conversation, both as a log in OpenAI's format and as the user's requests with what each expects."""

    split: Split
    shop: Shop
    rng: Random
    log: list[Json] = field(default_factory=list)
    requests: list[Json] = field(default_factory=list)

    def play(self, kind: str, topics: int) -> None:
        """Open with `kind`, and go on with follow-ups or new requests until there have been `topics`."""
        values, again = self._draw(kind), False
        for _ in range(topics):
            self._say(f"{kind}_again" if again else kind, values)
            found = self._respond(kind, values)
            if again := found and self.rng.random() < _FOLLOW_UP_SHARE:
                kind = self.rng.choice(_FOLLOW_UPS[kind])
            else:
                values = self._draw(kind := self.rng.choice(OPENINGS))

    def _draw(self, kind: str) -> dict[str, Json]:
        rng, split = self.rng, self.split
        if rng.random() < _UNKNOWN_SHARE:
            return {key: rng.choice(values) for key, values in split.unknown.items()}
        packed = rng.random() > (_TOO_LATE_SHARE if kind == "cancel" else 0.5)
        order, customer, _ = rng.choice([order for order in split.orders if (order[2] == "packed") == packed])
        return {"item": rng.choice(split.items), "order": order, "customer": customer}

    def _respond(self, kind: str, values: dict[str, Json]) -> bool:
        """Whether the item or the order exists, so that the user may refer to it again."""
        if kind in _DECLINES:
            self._answer(_DECLINES[kind], outcome="decline")
            return False
        if kind == "small_talk":
            self._answer("Happy to help.", outcome="answer")
            return False
        if kind in _LOOKUPS:
            return self._work(*_LOOKUPS[kind], values, is_lookup=True)
        self._answer("Shall I cancel order {order}?".format_map(values), outcome="ask", facts=["cancel"])
        if self.rng.random() < _DISAGREE_SHARE:
            self._say("disagree", values)
            self._answer("All right, the order stays as it is.")
            return values["order"] not in self.split.unknown["order"]
        self._say("agree", values)
        return self._work(
            [("cancel_order", "order")], "Cancelled, with a refund of ${refund}.", values, is_lookup=False
        )

    def _work(self, steps: list[tuple[str, str]], answer: str, values: dict[str, Json], is_lookup: bool) -> bool:
        calls, result = list[Json](), dict[str, Json]()
        for round_, (name, key) in enumerate(steps, 1):
            arguments, id_ = {key: values[key]}, f"call_{len(self.log)}"
            try:
                result = getattr(self.shop, name)(**arguments)
            except ToolError as error:
                result = {"error": error.code, "message": error.message}
            call = {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            self.log.append({"role": "assistant", "content": None, "tool_calls": [call]})
            self.log.append({"role": "tool", "tool_call_id": id_, "content": json.dumps(result)})
            calls.append({"name": name, "arguments": arguments, **({"round": round_} if round_ > 1 else {})})
            if "error" in result:
                self._answer(_FAILURES[result["error"]].format(key=key, message=result["message"]), calls=calls)
                return result["error"] != "not_found"
            values |= result
        self._answer(answer.format_map(values), calls=calls, facts=list(result.values()) if is_lookup else [])
        return True

    def _say(self, kind: str, values: dict[str, Json]) -> None:
        message = {"role": "user", "content": self.rng.choice(self.split.phrasings[kind]).format_map(values)}
        self.log.append(message)
        self.requests.append(dict(message))

    def _answer(self, text: str, **expected: Json) -> None:
        self.log.append({"role": "assistant", "content": text})
        self.requests[-1]["expected"] = expected
