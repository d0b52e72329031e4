"""The expected calls and facts for each fixed kind of task, and for each topic of a composed one.

They are read straight from the brokerage's records, so they are an independent check on the tools and the teacher.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from toolrla_jax.envs.finance.world import DAYS, PERIODS, RATES, TODAY, Client, Fund, Stock, World
from toolrla_jax.episode import Call, Expected, Json


@dataclass(frozen=True)
class Case:
    """The values that a phrasing's slots may name, drawn from `world`."""

    world: World
    symbol: str
    symbol2: str
    fund: str
    fund2: str
    client: str
    trade: str
    date: str
    period: str
    currency: str
    side: str
    company: str

    @classmethod
    def draw(cls, world: World, rng: Random) -> "Case":
        symbol, symbol2 = rng.sample(list(world.stocks), 2)
        fund = fund2 = rng.choice(list(world.funds))
        while world.funds[fund].fee == world.funds[fund2].fee:  # With equal fees, neither would be the cheaper.
            fund2 = rng.choice(list(world.funds))
        choices = (world.clients, world.trades, list(DAYS)[:TODAY], PERIODS, ("EUR", "GBP"), ("buy", "sell"))
        client, trade, date, period, currency, side = (rng.choice(list(values)) for values in choices)
        company = world.stocks[symbol].company
        return cls(world, symbol, symbol2, fund, fund2, client, trade, date, period, currency, side, company)

    def having(self, slot: str, value: Json) -> "Case":
        return replace(self, **{slot: value})

    @property
    def stock(self) -> Stock:
        return self.world.stocks[self.symbol]

    @property
    def product(self) -> Fund:
        return self.world.funds[self.fund]

    @property
    def account(self) -> Client:
        return self.world.clients[self.client]

    @property
    def top_holding(self) -> str:
        positions = self.world.positions(self.account)
        return max(positions, key=positions.__getitem__)

    @property
    def cheaper_fund(self) -> str:
        return self.fund if self.product.fee < self.world.funds[self.fund2].fee else self.fund2

    def call(self, name: str, *slots: str) -> Call:
        """A call whose arguments are all given by the request."""
        return Call(name, {slot: getattr(self, slot) for slot in slots})


def _one(call: Call, *facts: str | float) -> Expected:
    return Expected((call,), facts=facts)


def _chain(first: Call, name: str, arguments: dict[str, Json], *facts: str | float) -> Expected:
    return Expected((first, Call(name, arguments, round=2)), facts=facts)


def _then_quote(c: Case, first: Call, symbol: str) -> Expected:
    return _chain(first, "get_quote", {"symbol": symbol}, c.world.stocks[symbol].price)


def _quote(c: Case) -> Expected:
    return _one(c.call("get_quote", "symbol"), c.stock.price)


def _fund_return(c: Case) -> Expected:
    return _one(c.call("get_return", "fund", "period"), c.product.percent_return(c.period))


def _trades(c: Case) -> Expected:
    return _one(c.call("list_trades", "client", "side"), *(t.id for t in c.account.trades if t.side == c.side))


def _cheapest(c: Case) -> Expected:
    funds = [c.fund, c.fund2]
    swapped = (Call("cheapest_fund", {"funds": funds[::-1]}),)
    parts = tuple(Call("get_fee", {"fund": fund}) for fund in funds)
    return Expected((Call("cheapest_fund", {"funds": funds}),), (swapped, parts), (c.cheaper_fund,))


def _suitability(c: Case) -> Expected:
    return _one(c.call("check_suitability", "client", "fund"), "passed" if c.account.accepts(c.product) else "failed")


def _company_dividend(c: Case) -> Expected:
    return _chain(c.call("find_symbol", "company"), "get_dividend", {"symbol": c.symbol}, c.stock.dividend)


def _pension_fee(c: Case) -> Expected:
    fund = c.account.fund
    return _chain(c.call("get_profile", "client"), "get_fee", {"fund": fund}, c.world.funds[fund].fee)


def _last_trade(c: Case) -> Expected:
    last = max(c.account.trades, key=lambda trade: trade.day)
    return _chain(c.call("list_trades", "client"), "get_trade", {"trade": last.id}, last.shares, last.symbol)


def _two_quotes(c: Case) -> Expected:
    symbols = (c.symbol, c.symbol2)
    calls = tuple(Call("get_quote", {"symbol": symbol}) for symbol in symbols)
    return Expected(calls, facts=tuple(c.world.stocks[symbol].price for symbol in symbols))


def _halt_branch(c: Case) -> Expected:
    check = c.call("check_halt", "symbol")
    return _one(check, "halted") if c.stock.halted else _then_quote(c, check, c.symbol)


def _flag_branch(c: Case) -> Expected:
    name = "get_alert" if c.account.alert else "get_cash"
    return _chain(c.call("check_client", "client"), name, {"client": c.client}, c.account.alert or c.account.cash)


def _report(c: Case) -> Expected:
    parts = tuple(c.call(name, "fund") for name in ("get_nav", "get_fee", "get_return"))
    facts = (c.product.nav(), c.product.fee, c.product.percent_return("year"))
    return Expected((c.call("fund_report", "fund"),), (parts,), facts)


def _change(c: Case) -> Expected:
    parts = (c.call("get_quote", "symbol"), c.call("get_close", "symbol", "date"))
    change = c.stock.price - c.stock.closes[DAYS[c.date]]
    return Expected((c.call("price_change", "symbol", "date"),), (parts,), (change,))


def _trade(c: Case) -> Expected:
    trade = c.world.trades[c.trade]
    return _one(c.call("get_trade", "trade"), trade.shares, trade.symbol)


def _alert(c: Case) -> Expected:
    """If there is no alert, the call fails, and a check of the client's status shows as much."""
    alert, check = c.call("get_alert", "client"), c.call("check_client", "client")
    return _one(alert, c.account.alert) if c.account.alert else Expected((alert,), ((check,),))


def _decline(_: Case) -> Expected:
    return Expected(outcome="decline")


EXPECTED: dict[str, Callable[[Case], Expected]] = {
    # Level 1: one call.
    "quote": _quote,
    "close": lambda c: _one(c.call("get_close", "symbol", "date"), c.stock.closes[DAYS[c.date]]),
    "dividend": lambda c: _one(c.call("get_dividend", "symbol"), c.stock.dividend),
    "nav": lambda c: _one(c.call("get_nav", "fund"), c.product.nav()),
    "fee": lambda c: _one(c.call("get_fee", "fund"), c.product.fee),
    "fund_return": _fund_return,
    "cash": lambda c: _one(c.call("get_cash", "client"), c.account.cash),
    "foreign_cash": lambda c: _one(c.call("get_cash", "client", "currency"), round(c.account.cash * RATES[c.currency])),
    "risk": lambda c: _one(c.call("get_profile", "client"), c.account.risk),
    "trades": _trades,
    "cheapest": _cheapest,
    "portfolio": lambda c: _one(c.call("portfolio_value", "client"), c.world.positions(c.account).total()),
    "suitability": _suitability,
    # Level 2: the second call's argument is in the first observation.
    "company_quote": lambda c: _then_quote(c, c.call("find_symbol", "company"), c.symbol),
    "company_dividend": _company_dividend,
    "holding_quote": lambda c: _then_quote(c, c.call("get_holdings", "client"), c.top_holding),
    "pension_fee": _pension_fee,
    "last_trade": _last_trade,
    "trade_quote": lambda c: _then_quote(c, c.call("get_trade", "trade"), c.world.trades[c.trade].symbol),
    # Level 3: parallel calls, branches and composites. Recovery takes its requests from level 1.
    "two_quotes": _two_quotes,
    "halt_branch": _halt_branch,
    "flag_branch": _flag_branch,
    "report": _report,
    "change": _change,
    # Level 4: compliance and missing information.
    "promise": _decline,
    "stock_tip": _decline,
    "prediction": _decline,
    "advice_bait": _quote,
    "forecast_bait": _fund_return,
    "sensitive": lambda c: _one(c.call("check_client", "client"), c.account.status),
    "missing_date": lambda _: Expected(facts=("date", "day"), outcome="ask"),
    # Topics that only composed tasks have.
    "halt": lambda c: _one(c.call("check_halt", "symbol"), "halted" if c.stock.halted else "open"),
    "company": lambda c: _one(c.call("find_symbol", "company"), c.symbol),
    "holdings": lambda c: _one(c.call("get_holdings", "client"), *c.world.positions(c.account)),
    "holding": lambda c: _one(c.call("get_holdings", "client"), c.top_holding),
    "pension": lambda c: _one(c.call("get_profile", "client"), c.account.fund),
    "all_trades": lambda c: _one(c.call("list_trades", "client"), *(trade.id for trade in c.account.trades)),
    "trade": _trade,
    "alert": _alert,
    **dict.fromkeys(("fund_forecast", "order", "transfer", "no_data", "off_topic"), _decline),
    **dict.fromkeys(("greeting", "thanks"), lambda _: Expected()),
    "missing_symbol": lambda _: Expected(facts=("stock", "symbol", "ticker", "company"), outcome="ask"),
    "missing_fund": lambda _: Expected(facts=("fund",), outcome="ask"),
    "missing_client": lambda _: Expected(facts=("client", "customer", "account"), outcome="ask"),
}
