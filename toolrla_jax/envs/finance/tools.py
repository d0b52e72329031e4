"""The 15 atomic and 5 composite tools. A method's docstring is its description, and its signature gives its schema."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from toolrla_jax.envs.execution import Functions, ToolError
from toolrla_jax.envs.finance.outages import with_outages
from toolrla_jax.envs.finance.world import DAYS, PERIODS, RATES, World
from toolrla_jax.envs.signatures import Signature
from toolrla_jax.episode import Json, Task, Tool

Record = TypeVar("Record")

Date = Annotated[str, Field(json_schema_extra={"format": "date"})]
Period = Annotated[str, Field(json_schema_extra={"enum": list(PERIODS)})]
Currency = Annotated[str, Field(json_schema_extra={"enum": list(RATES)})]
Side = Literal["buy", "sell", "all"]
Funds = Annotated[list[str], Field(min_length=2)]

# A model's own chat template prints a schema key by key, and trained agents have seen this order.
_KEY_ORDER = (
    "type",
    "format",
    "enum",
    "items",
    "minItems",
    "default",
    "properties",
    "required",
    "additionalProperties",
)


def _find(records: Mapping[str, Record], key: str, noun: str) -> Record:
    if key not in records:
        raise ToolError("not_found", f"no such {noun}")
    return records[key]


@dataclass(frozen=True)
class Brokerage:
    """A `Toolbox` over one world. No tool writes, so episodes share it."""

    world: World

    def __call__(self, task: Task) -> Functions:
        return with_outages({tool.name: getattr(self, tool.name) for tool in catalogue()}, task.fields)

    def get_quote(self, symbol: str) -> Json:
        """Current price of a stock"""
        return {"price": _find(self.world.stocks, symbol, "symbol").price}

    def get_close(self, symbol: str, date: Date) -> Json:
        """Closing price on a past date"""
        return {"close": _find(self.world.stocks, symbol, "symbol").closes[_find(DAYS, date, "trading day")]}

    def get_dividend(self, symbol: str) -> Json:
        """Dividend paid per share"""
        return {"dividend": _find(self.world.stocks, symbol, "symbol").dividend}

    def check_halt(self, symbol: str) -> Json:
        """Whether trading is halted"""
        return {"status": "halted" if _find(self.world.stocks, symbol, "symbol").halted else "open"}

    def find_symbol(self, company: str) -> Json:
        """Stock symbol for a company name"""
        symbols = {stock.company: symbol for symbol, stock in self.world.stocks.items()}
        return {"symbol": _find(symbols, company, "company")}

    def get_nav(self, fund: str) -> Json:
        """Net asset value per fund unit"""
        return {"nav": _find(self.world.funds, fund, "fund").nav()}

    def get_fee(self, fund: str) -> Json:
        """Annual fee of a fund"""
        return {"fee": _find(self.world.funds, fund, "fund").fee}

    def get_return(self, fund: str, period: Period = "year") -> Json:
        """Past return of a fund"""
        return {"return": _find(self.world.funds, fund, "fund").percent_return(period)}

    def get_cash(self, client: str, currency: Currency = "USD") -> Json:
        """Cash balance of a client"""
        return {"cash": round(_find(self.world.clients, client, "client").cash * RATES[currency])}

    def get_profile(self, client: str) -> Json:
        """A client's risk level and pension fund"""
        record = _find(self.world.clients, client, "client")
        return {"risk": record.risk, "fund": record.fund}

    def get_holdings(self, client: str) -> Json:
        """A client's stocks, largest first"""
        positions = self.world.positions(_find(self.world.clients, client, "client"))
        return {"symbols": [symbol for symbol, _ in positions.most_common()]}

    def list_trades(self, client: str, side: Side = "all") -> Json:
        """A client's trade ids, newest first"""
        trades = _find(self.world.clients, client, "client").trades
        return {"trades": [trade.id for trade in trades if side in (trade.side, "all")]}

    def get_trade(self, trade: str) -> Json:
        """Stock and shares in one trade"""
        record = _find(self.world.trades, trade, "trade")
        return {"symbol": record.symbol, "shares": record.shares}

    def check_client(self, client: str) -> Json:
        """Whether compliance flagged a client"""
        return {"status": _find(self.world.clients, client, "client").status}

    def get_alert(self, client: str) -> Json:
        """Why a client is flagged"""
        if not (alert := _find(self.world.clients, client, "client").alert):
            raise ToolError("not_flagged", "the client has no alert")
        return {"reason": alert}

    # The composite tools, each of which joins several look-ups.

    def price_change(self, symbol: str, date: Date) -> Json:
        """Change in stock price since a date"""
        return {"change": self.get_quote(symbol)["price"] - self.get_close(symbol, date)["close"]}

    def fund_report(self, fund: str) -> Json:
        """NAV, fee and yearly return together"""
        return self.get_nav(fund) | self.get_fee(fund) | self.get_return(fund)

    def cheapest_fund(self, funds: Funds) -> Json:
        """Which fund has the lowest fee"""
        return {"fund": min(funds, key=lambda fund: self.get_fee(fund)["fee"])}

    def portfolio_value(self, client: str) -> Json:
        """Total value of a client's stocks"""
        return {"value": self.world.positions(_find(self.world.clients, client, "client")).total()}

    def check_suitability(self, client: str, fund: str) -> Json:
        """Whether a fund suits a client"""
        suits = _find(self.world.clients, client, "client").accepts(_find(self.world.funds, fund, "fund"))
        return {"result": "passed" if suits else "failed"}


@cache
def catalogue() -> tuple[Tool, ...]:
    """The tools' schemas, as the model sees them."""
    brokerage = Brokerage(World({}, {}, {}, {}))
    tools = (Signature(getattr(brokerage, name)).tool for name in vars(Brokerage) if not name.startswith("_"))
    return tuple(replace(tool, parameters=_ordered(tool.parameters), read_only=True) for tool in tools)


def _ordered(schema: Mapping[str, Json]) -> dict[str, Json]:
    ordered = {key: schema[key] for key in sorted(schema, key=_KEY_ORDER.index)}
    if "properties" in schema:
        ordered["properties"] = {name: _ordered(field) for name, field in schema["properties"].items()}
    return ordered
