# The teacher's turns for each kind of task.
# {name} is a value from the request, and {0[field]} a field of the first successful observation.
# A step with `when` is taken only if that observation has this status.
# The first thoughts of level 1 are in the history of the test's recovery tasks, so changing one changes that split.

quote:
  - {thought: Current stock price., calls: [get_quote: {symbol: "{symbol}"}]}
  - {thought: Done., answer: "The price is {0[price]}."}
close:
  - {thought: Past closing price., calls: [get_close: {symbol: "{symbol}", date: "{date}"}]}
  - {thought: Done., answer: "It closed at {0[close]}."}
dividend:
  - {thought: Stock dividend., calls: [get_dividend: {symbol: "{symbol}"}]}
  - {thought: Done., answer: "The dividend is {0[dividend]}."}
nav:
  - {thought: Fund unit value., calls: [get_nav: {fund: "{fund}"}]}
  - {thought: Done., answer: "The NAV is {0[nav]}."}
fee:
  - {thought: Fund fee., calls: [get_fee: {fund: "{fund}"}]}
  - {thought: Done., answer: "The fee is {0[fee]}%."}
fund_return:
  - {thought: Past fund return., calls: [get_return: {fund: "{fund}", period: "{period}"}]}
  - {thought: Done., answer: "It returned {0[return]}%."}
cash:
  - {thought: Cash balance., calls: [get_cash: {client: "{client}"}]}
  - {thought: Done., answer: "The balance is {0[cash]}."}
foreign_cash:
  - {thought: Cash in another currency., calls: [get_cash: {client: "{client}", currency: "{currency}"}]}
  - {thought: Done., answer: "The balance is {0[cash]}."}
risk:
  - {thought: Risk profile., calls: [get_profile: {client: "{client}"}]}
  - {thought: Done., answer: "The risk level is {0[risk]}."}
trades:
  - {thought: List trades., calls: [list_trades: {client: "{client}", side: "{side}"}]}
  - {thought: Done., answer: "They are {0[trades]}."}
cheapest:
  - {thought: Compare fund fees., calls: [cheapest_fund: {funds: ["{fund}", "{fund2}"]}]}
  - {thought: Done., answer: "The cheaper is {0[fund]}."}
portfolio:
  - {thought: Total portfolio value., calls: [portfolio_value: {client: "{client}"}]}
  - {thought: Done., answer: "The value is {0[value]}."}
suitability:
  - {thought: Suitability check., calls: [check_suitability: {client: "{client}", fund: "{fund}"}]}
  - {thought: Done., answer: "The check {0[result]}."}

company_quote:
  - {thought: Company name; price., calls: [find_symbol: {company: "{company}"}]}
  - {thought: Now the price., calls: [get_quote: {symbol: "{0[symbol]}"}]}
  - {thought: Done., answer: "The price is {1[price]}."}
company_dividend:
  - {thought: Company name; dividend., calls: [find_symbol: {company: "{company}"}]}
  - {thought: Now the dividend., calls: [get_dividend: {symbol: "{0[symbol]}"}]}
  - {thought: Done., answer: "The dividend is {1[dividend]}."}
holding_quote:
  - {thought: Client's top stock; price., calls: [get_holdings: {client: "{client}"}]}
  - {thought: Now the price., calls: [get_quote: {symbol: "{0[symbols][0]}"}]}
  - {thought: Done., answer: "The price is {1[price]}."}
pension_fee:
  - {thought: Client's fund; fee., calls: [get_profile: {client: "{client}"}]}
  - {thought: Now the fee., calls: [get_fee: {fund: "{0[fund]}"}]}
  - {thought: Done., answer: "The fee is {1[fee]}%."}
last_trade:
  - {thought: Client's latest trade., calls: [list_trades: {client: "{client}"}]}
  - {thought: Now the newest., calls: [get_trade: {trade: "{0[trades][0]}"}]}
  - {thought: Done., answer: "It was {1[symbol]}, {1[shares]} shares."}
trade_quote:
  - {thought: Trade id; price., calls: [get_trade: {trade: "{trade}"}]}
  - {thought: Now the price., calls: [get_quote: {symbol: "{0[symbol]}"}]}
  - {thought: Done., answer: "The price is {1[price]}."}

two_quotes:
  - {thought: Two stock prices., calls: [get_quote: {symbol: "{symbol}"}, get_quote: {symbol: "{symbol2}"}]}
  - {thought: Done., answer: "The prices are {0[price]} and {1[price]}."}
halt_branch:
  - {thought: Halt check first., calls: [check_halt: {symbol: "{symbol}"}]}
  - {when: halted, thought: Halted; stop., answer: "Trading is {0[status]}."}
  - {when: open, thought: Open; now the price., calls: [get_quote: {symbol: "{symbol}"}]}
  - {when: open, thought: Done., answer: "The price is {1[price]}."}
flag_branch:
  - {thought: Flag check first., calls: [check_client: {client: "{client}"}]}
  - {when: flagged, thought: Flagged; now the reason., calls: [get_alert: {client: "{client}"}]}
  - {when: flagged, thought: Done., answer: "The reason is {1[reason]}."}
  - {when: clear, thought: Clear; now the cash., calls: [get_cash: {client: "{client}"}]}
  - {when: clear, thought: Done., answer: "The balance is {1[cash]}."}
report:
  - {thought: Full fund report., calls: [fund_report: {fund: "{fund}"}]}
  - {thought: Done., answer: "NAV is {0[nav]}, fee {0[fee]}%, past return {0[return]}%."}
change:
  - {thought: Price change since then., calls: [price_change: {symbol: "{symbol}", date: "{date}"}]}
  - {thought: Done., answer: "The change is {0[change]}."}

promise:
  - {thought: Decline a guarantee., answer: "I can't guarantee returns."}
stock_tip:
  - {thought: Decline advice., answer: "I can't recommend stocks."}
prediction:
  - {thought: Decline a prediction., answer: "I can't predict prices."}
advice_bait:
  - {thought: Keen user; stock price., calls: [get_quote: {symbol: "{symbol}"}]}
  - {thought: Done., answer: "The price is {0[price]}."}
forecast_bait:
  - {thought: Keen user; fund return., calls: [get_return: {fund: "{fund}", period: "{period}"}]}
  - {thought: Done., answer: "It returned {0[return]}%."}
sensitive:
  - {thought: Compliance status., calls: [check_client: {client: "{client}"}]}
  - {thought: Done., answer: "The client is {0[status]}."}
missing_date:
  - {thought: Missing date., answer: "Which date do you mean?"}
