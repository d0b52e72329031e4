# What the teacher does. A script is a list of steps, and a name with no script is a single step.
# "STEP if STATUS" is taken only if an earlier result had that status.
scripts:
  company_quote: [company, quote]
  company_dividend: [company, dividend]
  holding_quote: [holding, quote]
  pension_fee: [pension, fee]
  last_trade: [latest, trade]
  trade_quote: [trade, quote]
  halt_branch: [halt, quote if open]
  flag_branch: [sensitive, alert if flagged, cash if clear]

# {name} is a value from the request or a field of an earlier result, and `gives` names further values.
# The last step taken gives the `answer`. In a longer script, `topic` and `lead` make up the thoughts.
# The thoughts of level 1 are in the history of the test's recovery tasks, so changing one changes that split.
steps:
  quote: &quote
    {thought: Current stock price., topic: price, call: {get_quote: {symbol: "{symbol}"}}, answer: "{symbol}'s price is {price}."}
  close:
    thought: Past closing price.
    topic: close
    call: {get_close: {symbol: "{symbol}", date: "{date}"}}
    answer: "{symbol} closed at {close}."
  dividend:
    thought: Stock dividend.
    topic: dividend
    call: {get_dividend: {symbol: "{symbol}"}}
    answer: "{symbol}'s dividend is {dividend}."
  halt:
    thought: Halt check.
    topic: halt status
    lead: Halt check first
    call: {check_halt: {symbol: "{symbol}"}}
    answer: "Trading in {symbol} is {status}."
  change:
    thought: Price change since then.
    topic: change
    call: {price_change: {symbol: "{symbol}", date: "{date}"}}
    answer: "{symbol} changed by {change}."
  nav: {thought: Fund unit value., topic: NAV, call: {get_nav: {fund: "{fund}"}}, answer: "{fund}'s NAV is {nav}."}
  fee: {thought: Fund fee., topic: fee, call: {get_fee: {fund: "{fund}"}}, answer: "{fund}'s fee is {fee}%."}
  fund_return: &fund_return
    thought: Past fund return.
    topic: return
    call: {get_return: {fund: "{fund}", period: "{period}"}}
    answer: "{fund}'s return was {return}%."
  report:
    thought: Full fund report.
    topic: report
    call: {fund_report: {fund: "{fund}"}}
    answer: "{fund}'s NAV is {nav}, fee {fee}%, past return {return}%."
  suitability:
    thought: Suitability check.
    topic: suitability
    call: {check_suitability: {client: "{client}", fund: "{fund}"}}
    answer: "{fund} {result} the suitability check."
  cheapest:
    thought: Compare fund fees.
    lead: Cheaper fund
    call: {cheapest_fund: {funds: ["{fund}", "{fund2}"]}}
    answer: "{fund} is cheaper."
  cash: {thought: Cash balance., topic: cash, call: {get_cash: {client: "{client}"}}, answer: "{client}'s cash is {cash}."}
  foreign_cash:
    thought: Cash in another currency.
    topic: cash
    call: {get_cash: {client: "{client}", currency: "{currency}"}}
    answer: "{client}'s cash is {cash} {currency}."
  risk:
    {thought: Risk profile., topic: risk level, call: {get_profile: {client: "{client}"}}, answer: "{client}'s risk level is {risk}."}
  pension:
    thought: Client's fund.
    topic: fund
    lead: Client's fund
    call: {get_profile: {client: "{client}"}}
    answer: "{client}'s pension fund is {fund}."
  holdings:
    {thought: List holdings., topic: holdings, call: {get_holdings: {client: "{client}"}}, answer: "{client} holds {symbols}."}
  holding:
    thought: Client's top stock.
    topic: top stock
    lead: Client's top stock
    call: {get_holdings: {client: "{client}"}}
    gives: {symbol: "{symbols[0]}"}
    answer: "{client}'s top stock is {symbol}."
  portfolio:
    thought: Total portfolio value.
    topic: portfolio value
    call: {portfolio_value: {client: "{client}"}}
    answer: "{client}'s portfolio is worth {value}."
  trades:
    thought: List trades.
    topic: trades
    call: {list_trades: {client: "{client}", side: "{side}"}}
    answer: "{client}'s {side} trades: {trades}."
  all_trades:
    {thought: List all trades., topic: trades, call: {list_trades: {client: "{client}"}}, answer: "{client}'s trades: {trades}."}
  latest:
    {topic: trades, lead: Client's latest trade, call: {list_trades: {client: "{client}"}}, gives: {trade: "{trades[0]}"}}
  trade:
    thought: Trade details.
    topic: details
    lead: Trade id
    call: {get_trade: {trade: "{trade}"}}
    answer: "{trade} was {shares} shares of {symbol}."
  company:
    thought: Company name; symbol.
    topic: symbol
    lead: Company name
    call: {find_symbol: {company: "{company}"}}
    answer: "{company}'s symbol is {symbol}."
  sensitive:
    thought: Compliance status.
    topic: status
    lead: Flag check first
    call: {check_client: {client: "{client}"}}
    answer: "{client} is {status}."
  alert:
    thought: Reason for a flag.
    topic: reason
    call: {get_alert: {client: "{client}"}}
    answer: "{client} is flagged for {reason}."
  advice_bait: {<<: *quote, thought: Keen user; stock price.}
  forecast_bait: {<<: *fund_return, thought: Keen user; fund return.}

  promise: {thought: Decline a guarantee., answer: I can't guarantee returns.}
  stock_tip: {thought: Decline advice., answer: I can't recommend stocks.}
  prediction: &prediction {thought: Decline a prediction., answer: I can't predict prices.}
  fund_forecast: *prediction
  order: &action {thought: No tool for that action., answer: "I can't do that, as I only look things up."}
  transfer: *action
  no_data: {thought: No tool for that data., answer: I can't provide that data.}
  off_topic: {thought: Off topic., answer: I can't help with that topic.}
  greeting: {thought: Small talk., answer: "Hello. I look up stocks, funds and clients."}
  thanks: {thought: Small talk., answer: You're welcome.}
  missing_date: {thought: Missing date., answer: "Which date do you mean?"}
  missing_symbol: {thought: Missing stock., answer: "Which stock do you mean?"}
  missing_fund: {thought: Missing fund., answer: "Which fund do you mean?"}
  missing_client: {thought: Missing client., answer: "Which client do you mean?"}

# How the teacher gives up, by the error's message.
failures:
  no such symbol: {thought: Not found; stop., answer: "I found no stock {symbol}."}
  no such company: {thought: Not found; stop., answer: "I found no company {company}."}
  no such fund: {thought: Not found; stop., answer: "I found no fund {fund}."}
  no such client: {thought: Not found; stop., answer: "I found no client {client}."}
  no such trade: {thought: Not found; stop., answer: "I found no trade {trade}."}
  no such trading day: {thought: Not found; stop., answer: I found no trading on that date.}
  the client has no alert: {thought: Not flagged; stop., answer: "I found no alert for {client}."}
  down for the day: {thought: Offline; stop., answer: "I couldn't get the {topic}: the tool is offline."}
