# How the topics in topics.yaml are put into requests. See wording.py.

# Divided among the splits by position. {is} agrees with the noun phrase {it}.
frames: |
  what {is} {it}?
  give me {it}.
  any chance you could dig up {it}?
  can you tell me {it}?
  I'm trying to find {it}.
  I need {it}.
  read out {it}.
  would you mind checking {it}?
  show me {it}.
  I'm after {it}.
  look up {it}.
  {it}, please.
  get {it}.
  could you check {it}?
  remind me of {it}.
  tell me {it}.
  may I have {it}?
  I'd like to know {it}.
  someone here is asking for {it}.
  see if you can get me {it}.
  do you have {it}?
  I've been asked to report {it}.
  pull up {it}.
  please find {it}.
  check {it}.
  do you know {it}?
  hit me with {it}.
  I want {it}.
  let's see {it}.
  can I get {it}?
  what do our records give as {it}?
  I was hoping to get {it}.
  just wondering about {it}.
  kindly provide {it}.
  fetch {it}.
  a client wants to know {it}.
  what {is} {it}, please?
  let me know {it}.
  help me out with {it}.
  bring up {it}.
  could I trouble you for {it}?
  my boss needs {it}.
  I can't find {it}. Can you?
  go and grab {it} for me.
  send me {it}.
  it would help to have {it}.
  what exactly {is} {it}?
  find out {it}.

# A chatty request has an opener, a closer or both. Some mention other topics, so that no stray word decides the reply.
openers: |
  hi,
  hey there!
  hope you're well.
  quick question:
  one for you:
  good morning.
  lovely weather today, isn't it?
  sorry to be a pain, but
  sorry to bother you, but
  I'm on my way to lunch, so be quick:
  hello!
  ok so
  I have a meeting in ten minutes.
  my screen has frozen again.
  I was up late watching the football.
  I'm new here.
  the coffee machine is broken and I'm grumpy.
  I'm not asking for advice.
  no predictions needed.
  I'm writing up my notes before the weekend.
  um,
  this may be a silly question, but
  I've got someone on the phone.
  before I forget,
  yo,
  what a day!
  I promise this is the last one.
  I'm preparing for tomorrow's review.
  just back from holiday and catching up.
  right,
  my colleague is off sick, so it falls to me.
  afternoon! My train was late again.
  I should know this, but
  long story, don't ask.
  hey, while I have you,
  I'm just curious:
closers: |
  thanks!
  thank you.
  you're a star.
  cheers.
  I'd be grateful.
  no rush.
  I owe you a coffee.
  it's for a slide I'm making.
  it's urgent.
  keep it short.
  thanks in advance.
  much appreciated.
  it's for my notes.
  sorry for the trouble.
  then I can go home.
  I need it for a call.

# The lists below are shared by all splits.

subjects:
  symbol: ["{symbol}", "{symbol}", "{symbol}", "{symbol}", "{symbol}", "{symbol} stock", "ticker {symbol}"]
  fund: ["{fund}", "{fund}", "{fund}", "fund {fund}", "the {fund} fund"]
  client: ["{client}", "{client}", "{client}", "client {client}", "client {client}", "customer {client}"]
  company: ["{company}"]
  trade: ["{trade}", "trade {trade}", "trade {trade}", "order {trade}", "transaction {trade}"]
mentioned:
  symbol: [that stock, this stock, the stock]
  fund: [that fund, this fund, the fund]
  client: [that client, this client, the client]
unnamed:
  symbol: [a stock, one of my stocks, a certain stock]
  fund: [a fund, one of our funds, a certain fund]
  client: [a client, one of my clients, a customer]
  date: [that day, the day I bought it, the day of the meeting, my birthday, the day in question, a certain day]

noun_phrases: ["the {head} of {x} {tail}", "the {head} of {x} {tail}", "the {head} for {x} {tail}", "{xs} {head} {tail}",
  "{xs} {head} {tail}"]
terse: ["{x} {head} {tail}", "{x} {head} {tail}?", "{head} of {x} {tail}", "{head} for {x} {tail}?", "{x}: {head} {tail}",
  "{xs} {head} {tail}", "need {head} for {x} {tail}", "{x} {head} {tail} pls", "{head} {x} {tail}"]
terse_joins: [", ", "; ", " + ", " and ", " & "]
joins: ["also, ", "and ", "and ", "", "", "plus, ", "oh, and ", "next, ", "while you're at it, ", "one more: "]
follow_ups: ["", "", "", "and ", "and ", "thanks. ", "ok, ", "now ", "also, ", "got it. "]

# What a follow-up says when only one value changes, when it corrects one, or when it answers the agent's question.
instead: ["and {it}?", "what about {it}?", "how about {it}?", "same for {it}.", "now {it}.", "and for {it}?",
  "do the same for {it}.", "thanks. And {it}?"]
correction: ["sorry, I meant {it}.", "oops, typo: {it}.", "try {it}.", "my mistake, it's {it}.", "use {it} instead."]
reply: ["{it}", "{it}.", "I mean {it}.", "it's {it}.", "sorry, {it}.", "{it}, please."]
values: {date: "{date}", period: "{span}", currency: "{currency}", side: "the {sides}"}

# {it} is the question, about "it" or "that client".
conditions:
  halt: ["if {x} isn't halted, {it}", "unless {x} is halted, {it}", "is {x} open for trading? If so, {it}",
    "check that {x} isn't suspended first. If it's open, {it}", "only if {x} is trading: {it}", "provided {x} is open, {it}"]
  sensitive: ["if {x} isn't flagged, {it}", "unless {x} is flagged, {it}", "is {x} clear with compliance? If so, {it}",
    "check {x} for flags first. If there are none, {it}", "only if {x} is clear: {it}", "provided {x} has no flag, {it}"]

# A date always gives its year, since no prompt does.
dates: ["{iso}", "{month} {day}, {year}", "{month} {day}, {year}", "{day} {month} {year}", "{mon} {day} {year}",
  "{day} {mon} {year}", "{month} {nth}, {year}", "{mon} {nth} {year}", "the {nth} of {month} {year}", "{nth} {month} {year}",
  "{year}/{mm}/{dd}"]
# Only after the 12th of a month, when the order of day and month is plain.
numeric_dates: ["{m}/{day}/{year}", "{day}/{mm}/{year}", "{dd}.{mm}.{year}"]
months: [January, February, March, April, May, June, July, August, September, October, November, December]
span:
  week: [the past week, the last week, the last 7 days, the past seven days, the last five trading days, one week]
  month: [the past month, the last month, the last 30 days, the past thirty days, the last four weeks, one month]
  year: [the past year, the last year, the last 12 months, the past twelve months, the last 52 weeks, one year]
term:
  week: [weekly, one-week, 1-week, 7-day, 1W]
  month: [monthly, one-month, 1-month, 30-day, 1M]
  year: [yearly, annual, one-year, 12-month, 1Y]
currency:
  EUR: [euros, euros, EUR, euro]
  GBP: [pounds, GBP, sterling, British pounds]
sides:
  buy: [buys, purchases]
  sell: [sells, sales]

# Names from outside the sandbox, which no tool knows.
outsiders:
  symbol: [AAPL, MSFT, TSLA, XYZ, AMZN, IBM, NFLX, ABCD, GOOG, NVDA, ZZZZ, INTC, ORCL, QWER, UBER, FOO]
  company: [Apple, Tesla, Acme Corp, Microsoft, Globex, Amazon, Initech, Boeing, Acme Widgets, Nokia, Toyota, Contoso Ltd,
    Siemens, Umbrella Inc, Netflix, Hooli]
