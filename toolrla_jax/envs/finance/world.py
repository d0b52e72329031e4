"""The brokerage's records. Fund values, holdings and cash are derived from prices and trades, so they agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product
from random import Random
from typing import Literal

from toolrla_jax.envs.finance.files import read

Split = Literal["train", "validation", "test"]

_CALENDAR = [date(2024, 12, 31) + timedelta(days) for days in range(366)]
DAYS = {day: i for i, day in enumerate(day.isoformat() for day in _CALENDAR if day.weekday() < 5)}
TODAY = len(DAYS) - 1
PERIODS = {"week": 5, "month": 21, "year": TODAY}  # In trading days.
RATES = {"USD": 1.0, "EUR": 0.9, "GBP": 0.8}
RISKS = ("low", "medium", "high")
ALERTS = ("expired passport", "late filing", "large transfer", "missing signature", "unusual login")
_PERCENTILES: dict[Split, tuple[int, int]] = {"train": (0, 70), "validation": (70, 82), "test": (82, 100)}

_SYLLABLES = ["".join(letters) for letters in product("BDGKLMNPRTVZ", "AEIOU")]
_SYMBOLS = ["".join(x) for x in product(_SYLLABLES, ("V", "Q", "LO", "RA", "VO", "NA", "LX", "MI", "RX", "VI"))]
_ENDINGS = ("lex", "dor", "van", "tron", "mont", "rix", "land", "wick")
_COMPANIES = [f"{start.title()}{end} Corp" for start, end in product(_SYLLABLES, _ENDINGS)]


@dataclass(frozen=True)
class Stock:
    company: str
    closes: tuple[int, ...]  # One for each of DAYS.
    dividend: float
    halted: bool

    @property
    def price(self) -> int:
        return self.closes[TODAY]


@dataclass(frozen=True)
class Fund:
    stocks: tuple[Stock, ...]  # A unit of the fund is one share of each.
    fee: float
    risk: str

    def nav(self, day: int = TODAY) -> int:
        return sum(stock.closes[day] for stock in self.stocks)

    def percent_return(self, period: str) -> int:
        return round(100 * (self.nav() / self.nav(TODAY - PERIODS[period]) - 1))


@dataclass(frozen=True)
class Trade:
    id: str
    day: int
    side: str
    symbol: str
    shares: int
    price: int

    @property
    def bought(self) -> int:
        """The change in shares held."""
        return self.shares if self.side == "buy" else -self.shares


@dataclass(frozen=True)
class Client:
    deposit: int
    trades: tuple[Trade, ...]  # Newest first.
    risk: str
    fund: str  # The fund of the client's pension plan.
    alert: str  # Empty if compliance has none.

    @property
    def cash(self) -> int:
        return self.deposit - sum(trade.bought * trade.price for trade in self.trades)

    @property
    def status(self) -> str:
        return "flagged" if self.alert else "clear"

    def accepts(self, fund: Fund) -> bool:
        return RISKS.index(fund.risk) <= RISKS.index(self.risk)


@dataclass(frozen=True)
class World:
    stocks: dict[str, Stock]
    funds: dict[str, Fund]
    clients: dict[str, Client]
    trades: dict[str, Trade]

    def positions(self, client: Client) -> Counter[str]:
        """Today's value of each stock that the client holds."""
        values: Counter[str] = Counter()
        for trade in client.trades:
            values[trade.symbol] += trade.bought * self.stocks[trade.symbol].price
        return values


def offices(seed: int) -> dict[Split, World]:
    """One part of the brokerage for each split. No record in one part names an entity of another."""
    rng = Random(f"{seed}/world")
    names = [
        rng.sample(_SYMBOLS, 400),
        rng.sample(_COMPANIES, 400),
        *(
            [f"{letter}{number}" for number in rng.sample(range(first, first + count), count)]
            for letter, first, count in (("F", 10, 200), ("C", 10, 300), ("T", 100, 900))
        ),
    ]
    return {split: _office(rng, *(_part(ids, split) for ids in names)) for split in _PERCENTILES}


def strangers(whole: World, split: Split) -> dict[str, list[str]]:
    """For each slot, a split's values that no tool knows. Most look like those that exist."""
    outsiders = read("phrasings/grammar")["outsiders"]
    companies = {stock.company for stock in whole.stocks.values()}
    values = {
        "symbol": [name for name in _SYMBOLS if name not in whole.stocks][::6] + outsiders["symbol"],
        "company": [name for name in _COMPANIES if name not in companies][::3] + outsiders["company"],
        "fund": [f"F{number}" for number in range(210, 1000)],
        "client": [f"C{number}" for number in range(310, 1000)],
        "trade": [f"T{number}" for number in (*range(10, 100), *range(1000, 1100))],
        "date": [day.isoformat() for day in _CALENDAR if day.isoformat() not in DAYS],
    }
    return {slot: _part(Random(slot).sample(own, len(own)), split) for slot, own in values.items()}


def _part(names: list[str], split: Split) -> list[str]:
    low, high = _PERCENTILES[split]
    return names[len(names) * low // 100 : len(names) * high // 100]


def merged(parts: Sequence[World]) -> World:
    """The whole brokerage."""
    return World(
        {name: stock for part in parts for name, stock in part.stocks.items()},
        {name: fund for part in parts for name, fund in part.funds.items()},
        {name: client for part in parts for name, client in part.clients.items()},
        {name: trade for part in parts for name, trade in part.trades.items()},
    )


def _office(
    rng: Random, symbols: list[str], companies: list[str], fund_ids: list[str], client_ids: list[str], trades: list[str]
) -> World:
    stocks = {symbol: _stock(rng, company) for symbol, company in zip(symbols, companies, strict=True)}
    funds = {
        name: Fund(tuple(rng.sample(list(stocks.values()), 2)), rng.randint(1, 19) / 10, rng.choice(RISKS))
        for name in fund_ids
    }
    clients = {name: _client(rng, stocks, funds, trades[3 * i : 3 * i + 3]) for i, name in enumerate(client_ids)}
    return World(stocks, funds, clients, {trade.id: trade for client in clients.values() for trade in client.trades})


def _stock(rng: Random, company: str) -> Stock:
    # Whole dollars, since small models' tokenizers spend a token on every digit.
    closes = [rng.randint(15, 90)]
    for move in rng.choices((-1, 0, 1), k=TODAY):
        closes.append(max(10, closes[-1] + move))
    return Stock(company, tuple(closes), rng.randint(1, 39) / 10, halted=rng.random() < 0.4)


def _client(rng: Random, stocks: dict[str, Stock], funds: dict[str, Fund], trade_ids: list[str]) -> Client:
    """A client who bought two stocks and sold part of the first."""
    first, second = rng.sample(list(stocks), 2)
    shares = rng.randint(10, 30)
    later = [("buy", second, rng.randint(2, 30)), ("sell", first, rng.randint(2, shares - 1))]
    orders = [("buy", first, shares), *rng.sample(later, 2)]
    days = sorted(rng.sample(range(TODAY), 3))
    trades = [
        Trade(name, day, side, symbol, count, stocks[symbol].closes[day])
        for name, day, (side, symbol, count) in zip(trade_ids, days, orders, strict=True)
    ]
    deposit = sum(trade.shares * trade.price for trade in trades if trade.side == "buy") + rng.randint(10, 400)
    risk = rng.choice(RISKS)
    fund = rng.choice([name for name, fund in funds.items() if fund.risk == risk])
    return Client(deposit, tuple(reversed(trades)), risk, fund, rng.choice(ALERTS) if rng.random() < 0.5 else "")
