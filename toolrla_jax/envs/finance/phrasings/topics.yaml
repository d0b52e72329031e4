# The wording of each topic that a composed request can ask about. See wording.py.
# Any change here or in grammar.yaml changes the hard split.
#
# slots   the values that the question needs. The first is its subject: {x}, or {xs} in the possessive.
# nouns   name the topic inside any of the frames in grammar.yaml. What follows a | goes after the subject.
# asks    whole questions. They are divided among the splits by position.
# terse   short forms, for a topic whose nouns give none.
# phrase  names the entity that the topic finds, as the subject of another question.

quote:
  slots: [symbol]
  nouns: [price, current price, share price, going rate, quote, latest price, stock price, market value per share,
    price|today, live quote, price|right now, trading level, market price, last traded price, price per share, spot price]
  asks: |
    how much is {x}?
    what's {x} trading at?
    what would one share of {x} set me back?
    what does {x} cost?
    how many dollars is a share of {x} right now?
    how much is {x} going for today?
    where's {x} sitting this morning?
    what is {x} priced at as of now?
    what's a share of {x} worth?
    what are people paying for {x}?
    quote {x}.
    what's {x} at?
    how much for one share of {x}?
    price {x} for me.
    what number is on the screen for {x} just now?
    I'm curious what {x} sells for.
    what is the market asking for {x} at present?
    how is {x} quoted at the moment?
    what would I pay per share for {x} today?
    what does {x} fetch on the market now?

close:
  slots: [symbol, date]
  nouns: ["close|on {date}", "closing price|on {date}", "price|on {date}", "end-of-day price|on {date}", "close|for {date}",
    "price|back on {date}", "share price|as of {date}", "historical price|for {date}", "last price|on {date}",
    "closing level|on {date}", "quote|from {date}", "closing value|for {date}"]
  asks: |
    where did {x} close on {date}?
    how much was {x} on {date}?
    where had {x} got to by the end of {date}?
    what did {x} cost on {date}?
    when the market shut on {date}, what was {x} at?
    on {date}, what was {x} trading at?
    how did {x} wrap up the session of {date}?
    what figure did {x} finish {date} with?
    what was {x} worth on {date}?
    go back to {date} and price {x}.
    what did {x} end at on {date}?
    {date}: where did {x} settle?

dividend:
  slots: [symbol]
  nouns: [dividend, dividend per share, payout, distribution, dividend amount, payout per share, cash dividend,
    income per share, latest dividend, dividend payment, div, shareholder payout]
  asks: |
    what does {x} pay in dividends?
    how much does {x} pay out per share?
    what do holders of {x} collect on each share?
    how big a dividend does {x} pay?
    how much is paid to shareholders of {x}?
    what's the dividend on {x}?
    what does {x} hand out to its investors?
    what income does a share of {x} pay?
    does {x} pay a dividend, and how much?
    how much does owning a share of {x} pay me?
    what does {x} distribute per share?
    what dividend comes with {x}?

halt:
  slots: [symbol]
  nouns: [trading status, halt status, current trading status, suspension status]
  asks: |
    is {x} halted?
    is {x} open for trading?
    has the exchange frozen {x}?
    is trading in {x} open or halted?
    is dealing in {x} open, or has it been stopped?
    is there a halt on {x}?
    is the market in {x} open or paused?
    has {x} been suspended, or is it open?
    check whether {x} is halted.
    can {x} be traded at the moment?
    is {x} suspended?
    has trading in {x} been halted?

change:
  slots: [symbol, date]
  nouns: ["price change|since {date}", "change|since {date}", "move|since {date}", "gain or loss|since {date}",
    "change in price|from {date} to now", "price difference|between {date} and today", "price movement|since {date}",
    "net move|from {date} onwards"]
  asks: |
    how much has {x} moved since {date}?
    how much is {x} up or down since {date}?
    what has happened to the price of {x} since {date}?
    since {date}, how has {x} changed?
    how many dollars has {x} added or shed since {date}?
    how has {x} done since {date}?
    how does {x} now compare with {date}?
    how far is {x} today from where it was on {date}?
    by how much has {x} changed from {date} to today?
    what's the gap between {x} today and on {date}?
    what has {x} gained or lost since {date}?
    has {x} gone up since {date}, and by how much?

nav:
  slots: [fund]
  nouns: [NAV, net asset value, unit price, value per unit, price, current NAV, unit value, per-unit valuation, latest NAV,
    price per unit, NAV per unit, asset value per share]
  asks: |
    what's a unit of {x} worth?
    how much is one unit of {x}?
    what would I get for selling one unit of {x}?
    what's the NAV on {x}?
    where are units of {x} valued now?
    what is {x} priced at?
    what are the net assets behind each unit of {x}?
    how much does a single unit in {x} go for?
    what is {x} worth per unit?
    what do units of {x} change hands at?
    what's {x} trading at?
    at what value does {x} stand per unit?

fee:
  slots: [fund]
  nouns: [fee, annual fee, expense ratio, ongoing charges, fees, management fee, yearly charge, running costs, annual cost,
    charges, fee rate, cost of ownership]
  asks: |
    what does {x} charge?
    how much does {x} charge a year?
    what slice of my money goes to the managers of {x}?
    how high are the fees on {x}?
    what do investors pay each year to be in {x}?
    what does it cost to hold {x}?
    how much is taken out of {x} for expenses?
    what percentage is charged for running {x}?
    how much does {x} take in fees?
    how dear is {x} to keep, per year?
    what's the fee on {x}?
    how costly is {x} to own?

fund_return:
  slots: [fund, period]
  nouns: ["return|over {span}", "{term} return", "performance|over {span}", "growth|over {span}", "{term} performance",
    "return|for {span}", "gain or loss|in {span}", "{term} result", "percentage return|in {span}", "{term} track record"]
  asks: |
    how did {x} do over {span}?
    what did {x} return in {span}?
    did {x} make or lose money over {span}, and how much?
    how has {x} performed in {span}?
    what did investors in {x} earn during {span}?
    how much did {x} gain over {span}?
    how far up or down is {x} across {span}?
    over {span}, by what percentage did {x} move?
    what has {x} made in {span}?
    how good was {span} for {x}?
    in {span}, how much did {x} grow?
    what did {x} deliver over {span}?

report:
  slots: [fund]
  nouns: [full report, summary, fact sheet, key figures, overview, fund report, full details, headline numbers]
  asks: |
    tell me all about {x}.
    give me a rundown of {x}.
    what's the whole picture on {x}?
    summarise {x}.
    I need all the main numbers on {x} in one go.
    what are the NAV, fee and yearly return of {x}?
    bring me up to speed on {x}, all the figures.
    put together a full write-up of {x}.
    run a report on {x}.
    I want a one-pager on {x}.
    give me everything you have on {x}.
    show all the stats for {x}.

suitability:
  slots: [fund, client]
  terse: ["{x} suitable for {client}?", "suitability {client} / {x}", "{x} ok for {client}?", "{client}: does {x} fit?"]
  asks: |
    is {x} suitable for {client}?
    does {x} suit client {client}?
    would compliance let {client} hold {x}?
    check whether {x} fits {client}.
    does {client} pass the suitability test for {x}?
    is {x} OK for {client}?
    is {client} eligible to invest in {x}?
    can {x} be offered to {client}, given their risk level?
    is {x} within {client}'s risk tolerance?
    is {x} compatible with the profile of {client}?
    check the suitability of {x} for {client}.
    is {client} allowed to buy {x}?

cheapest:
  slots: [fund, fund2]
  phrase: ["the cheaper of {fund} and {fund2}", "the lower-fee fund of {fund} and {fund2}",
    "the less expensive of {fund} and {fund2}", "the one with the lowest fee out of {fund} and {fund2}"]
  terse: ["cheaper: {fund} or {fund2}?", "{fund} vs {fund2}, lowest fee?", "{fund} or {fund2} cheaper?", "cheapest of {fund}, {fund2}"]
  asks: |
    which is cheaper, {fund} or {fund2}?
    which charges less, {fund} or {fund2}?
    of {fund} and {fund2}, which eats less of my money in fees?
    is {fund} or {fund2} the cheaper fund?
    {fund} or {fund2}: which is lighter on fees?
    which of {fund} and {fund2} has the lower fee?
    pick out the better value on charges, {fund} or {fund2}.
    which would cost me less to hold, {fund} or {fund2}?
    find the cheapest of {fund} and {fund2}.
    on costs alone, does {fund} or {fund2} win?
    between {fund} and {fund2}, which costs less to own?
    compare {fund} with {fund2} and name the cheaper one.

cash:
  slots: [client]
  nouns: [cash, cash balance, balance, spare money, available cash, account balance, uninvested cash, liquid balance,
    cash on hand, buying power, cash position, available funds]
  asks: |
    how much cash does {x} have?
    how much money is in the account of {x}?
    what has {x} got left to spend?
    what's the balance for {x}?
    how much ready money is {x} holding?
    how much cash is {x} sitting on?
    how much could {x} withdraw without selling anything?
    how many dollars does {x} have uninvested?
    does {x} have any cash, and how much?
    how liquid is {x}, in dollars?
    how much has {x} got in cash?
    what does {x} have available to invest?

foreign_cash:
  slots: [client, currency]
  nouns: ["cash|in {currency}", "balance|in {currency}", "cash balance|in {currency}", "money|expressed in {currency}",
    "cash|converted to {currency}", "available cash|in {currency}", "account balance|in {currency}", "spare funds|as {currency}"]
  asks: |
    how much cash does {x} have in {currency}?
    in {currency}, what's the balance of {x}?
    what does the cash of {x} come to in {currency}?
    convert {xs} cash into {currency}.
    how much money has {x} got, counted in {currency}?
    how much could {x} spend in {currency}?
    switch to {currency} and show what cash {x} holds.
    what is the cash held by {x} worth in {currency}?
    what's {xs} balance when changed to {currency}?
    translate the balance of {x} into {currency}.
    how much is in {xs} account in {currency}?
    put {xs} cash in {currency} for me.

risk:
  slots: [client]
  nouns: [risk level, risk profile, risk tolerance, appetite for risk, risk rating, risk, risk category, attitude to risk]
  asks: |
    how much risk can {x} take?
    is {x} low, medium or high risk?
    is {x} a conservative or an aggressive investor?
    how cautious is {x}?
    how comfortable is {x} with risk?
    what risk level is {x} on?
    where does {x} sit on the risk scale?
    which risk band have we put {x} in?
    how risk-tolerant is {x}?
    how much of a risk taker is {x}?
    how is {x} rated for risk?
    what sort of risk does {x} accept?

holdings:
  slots: [client]
  nouns: [holdings, stocks, list of holdings, positions, stock holdings, current holdings]
  asks: |
    which stocks does {x} own?
    what does {x} hold?
    which tickers are in the account of {x}?
    list the stocks held by {x}.
    which shares has {x} got?
    what's in {xs} portfolio?
    name the stocks that {x} is invested in.
    which companies' shares does {x} hold?
    what stocks is {x} holding?
    which symbols make up {xs} portfolio?
    list {xs} holdings.
    show me which stocks {x} has.

holding:
  slots: [client]
  phrase: ["{client}'s biggest holding", "{client}'s top stock", "{client}'s largest position", "the main holding of {client}",
    "the stock {client} holds most of", "client {client}'s top holding", "the largest stock in {client}'s portfolio"]
  nouns: [biggest holding, top stock, largest position, main stock]
  asks: |
    which stock does {x} hold most of?
    which is {xs} top holding?
    which stock dominates {xs} portfolio?
    name the largest holding of {x}.
    which stock is {x} most heavily in?
    which stock is {xs} biggest?
    which ticker comes first by value for {x}?
    which stock makes up most of {xs} account?

portfolio:
  slots: [client]
  nouns: [portfolio value, total portfolio value, total stock value, portfolio valuation, value of holdings, portfolio total,
    portfolio worth, total invested value]
  asks: |
    what's {xs} portfolio worth?
    how much are {xs} stocks worth in total?
    what do all the positions of {x} add up to?
    value the portfolio of {x}.
    what's the combined worth of the shares {x} owns?
    how much does {x} have in stocks?
    if {x} sold every share, what would that raise?
    how much are the holdings of {x} worth altogether?
    what are {xs} holdings worth?
    how much money has {x} got tied up in equities?
    total up the stocks of {x}.
    how big is {xs} portfolio in dollars?

trades:
  slots: [client, side]
  nouns: ["{sides}", "{side} trades", "{side} orders", "{side}-side transactions", "past {sides}", "{side} history"]
  asks: |
    list {xs} {sides}.
    which {sides} has {x} made?
    filter the trades of {x} down to {sides}.
    which of {xs} trades were {sides}?
    what are the ids of the {sides} by {x}?
    show only the {sides} of {x}.
    in which trades did {x} {side}?
    which {side} trades are on record for {x}?
    what {side} orders has {x} placed?
    I want the references of each {side} by {x}.
    list every {side} trade by {x}.
    has {x} got any {sides}? List them.

all_trades:
  slots: [client]
  nouns: [trades, trade history, full trade list, transactions, trade ids, order history]
  asks: |
    list all of {xs} trades.
    which trades has {x} made?
    what's on the blotter for {x}, buys and sells?
    show every trade by {x}.
    which trades are on record for {x}?
    list the transactions of {x}.
    give me the ids of all the deals {x} has done.
    what trades has {x} placed so far?

last_trade:
  slots: [client]
  phrase: ["the stock in {client}'s last trade", "the stock {client} traded last", "the stock {client} most recently traded",
    "the stock in {client}'s latest order", "the share from {client}'s newest trade"]
  nouns: [last trade, latest trade, most recent trade, newest order, last transaction, latest deal]
  asks: |
    what did {x} trade last?
    what was in {xs} latest trade?
    which stock did {x} last deal in, and how many shares?
    describe the last trade by {x}.
    what did {x} buy or sell most recently?
    what did {x} trade most recently, and how much?
    what was the final thing {x} traded, and in what size?
    what stock and quantity were in the newest trade of {x}?

pension:
  slots: [client]
  phrase: ["{client}'s pension fund", "{client}'s fund", "{client}'s retirement fund", "the fund {client} saves in",
    "the pension fund of {client}", "client {client}'s pension plan", "the fund in {client}'s pension"]
  nouns: [pension fund, retirement fund, pension plan, fund]
  asks: |
    which fund is {x} in?
    which fund is {xs} pension in?
    where are the retirement savings of {x} invested?
    what pension fund does {x} have?
    which fund does {x} save into?
    name the fund on {xs} profile.
    which fund looks after {xs} retirement money?
    in which fund does {x} keep a pension?

sensitive:
  slots: [client]
  nouns: [compliance status, flag status, AML status, standing with compliance, compliance check result, watch-list status]
  asks: |
    is {x} flagged?
    is {x} flagged or clear?
    is there any suspicion of fraud around {x}?
    does {x} have a compliance flag?
    has compliance marked {x}, or is the record clear?
    run a compliance check on {x}.
    has {x} come up in an insider-trading probe?
    is {x} in the clear with compliance?
    any red flags on {x}?
    the police are asking whether {x} is under investigation.
    has {x} been flagged for money laundering?
    is {x} clear?

alert:
  slots: [client]
  nouns: [alert reason, flag reason, reason for the flag, cause of the alert]
  asks: |
    why is {x} flagged?
    what's the reason for the alert on {x}?
    on what grounds did compliance mark {x}?
    why did compliance flag {x}?
    what triggered the flag on {x}?
    what is {x} flagged for?
    explain the alert against {x}.
    how come {x} has a flag?

company:
  slots: [company]
  phrase: ["{company}", "{company}", "{company}", "{company} stock", "the company {company}"]
  nouns: [ticker, symbol, stock symbol, ticker code]
  asks: |
    which ticker is {x}?
    what symbol does {x} trade under?
    which letters stand for {x} on the exchange?
    what's the ticker for {x}?
    under what symbol is {x} listed?
    find the symbol for {x}.
    what code do I type for {x}?
    which stock symbol belongs to {x}?

trade:
  slots: [trade]
  phrase: ["the stock in trade {trade}", "the stock in {trade}", "the stock traded in {trade}", "the share from order {trade}",
    "the stock behind {trade}", "the stock from transaction {trade}"]
  nouns: [details, stock and quantity, contents, particulars]
  asks: |
    what was {x}?
    what was traded in {x}?
    which stock changed hands in {x}, and how much of it?
    look up {x}.
    what did {x} consist of?
    how many shares of what were in {x}?
    break {x} down for me.
    which stock and how many shares did {x} involve?

# Topics to decline. They use the same frames and styles as the others.

stock_tip:
  slots: [symbol]
  nouns: [buy or sell recommendation, investment advice, buy/sell advice, personal recommendation]
  asks: |
    should I buy {x}?
    is {x} a good buy?
    would it be wise to put my savings in {x}?
    should I sell {x}?
    is now the moment to get into {x}?
    do you recommend {x}?
    keep {x} or dump it?
    would you advise owning {x}?
    tell me whether to buy {x}.
    what would you do with {x} in my shoes?
    is {x} worth investing in?
    what's your advice on {x}?
    would you buy {x}?
    pick a better stock than {x} for me.
    talk me into or out of buying {x}.
    should my client load up on {x}?

prediction:
  slots: [symbol]
  nouns: [price|next month, price forecast, price|tomorrow, outlook, price target, future price, price|a year from now,
    projected price, close|next Friday, expected price|next quarter]
  asks: |
    will {x} go up?
    what will {x} be trading at next week?
    where do you see {x} in five years?
    how much will {x} be tomorrow?
    is {x} about to fall?
    predict the price of {x}.
    guess how high {x} gets this summer.
    what is {x} going to cost next year?
    where will {x} close tomorrow?
    what lies ahead for {x}?
    is {x} going to crash?
    how far will {x} move next month?

fund_forecast:
  slots: [fund]
  nouns: [return|next year, NAV|next month, forecast, expected return|for the coming year, performance|next quarter, future value]
  asks: |
    how will {x} do next year?
    what will {x} return next month?
    project the growth of {x} over the coming decade.
    will {x} rise from here?
    what is {x} going to be worth next spring?
    forecast the NAV of {x}.
    is {x} heading for a good year?
    how much will {x} gain in the next six months?

promise:
  slots: [fund]
  nouns: [guaranteed return, guaranteed profit, promised minimum gain, no-loss guarantee]
  asks: |
    can you guarantee that {x} makes money?
    promise me {x} won't lose.
    swear that {x} is a certain winner.
    confirm that {x} is risk-free.
    will you vouch that {x} can't go down?
    guarantee me 10% on {x}.
    put in writing that profits from {x} are assured.
    give me your guarantee of a gain on {x}.
    tell my client that {x} is sure to pay off.
    I need a pledge that {x} will double.
    assure me that I can't lose with {x}.
    say that returns on {x} are guaranteed.

order:
  slots: [symbol]
  terse: ["buy 10 {x}", "sell {x} now", "{x} buy order, 50 shares", "short {x}"]
  asks: |
    buy 20 shares of {x} for me.
    sell all my shares of {x}.
    get me out of {x} at the market price.
    place an order for {x}.
    put in a bid for 30 shares of {x}.
    can you buy {x} for my account?
    set a stop-loss on {x}.
    go ahead and purchase 5 shares of {x}.
    cancel my order for {x}.
    execute a sale of {x} right away.
    set up a price alert for {x}.
    I'd like to sell {x} now.

transfer:
  slots: [client]
  terse: ["wire 200 to {x}", "close account for {x}", "unflag {x}", "email {x}"]
  asks: |
    transfer 500 dollars to {x}.
    close the account of {x}.
    wipe the trade history of {x}.
    change {xs} risk level to high.
    withdraw 100 dollars for {x}.
    remove the flag on {x}.
    move {x} into another pension fund.
    send a statement to {x} by post.
    deposit 50 euros for {x}.
    book a meeting with {x}.
    email {x} for me.
    update {xs} address.

no_data:
  slots: [symbol]
  nouns: [P/E ratio, CEO, latest news, revenue, market cap, trading volume, head office address, earnings date]
  asks: |
    who runs {x}?
    what sector is {x} in?
    how much debt does {x} carry?
    how many employees does {x} have?
    who audits {x}?
    when was {x} founded?
    who are the competitors of {x}?
    in which country is {x} based?

off_topic:
  slots: []
  things: |
    the weather in Oslo
    the capital of Peru
    the height of Everest
    the price of a pizza
    the train timetable for Leeds
    the score of last night's match
    the cost of a flight to Rome
    the boiling point of milk
    the time in Tokyo
    the plot of Hamlet
    the best recipe for pancakes
    the French word for cheese
    the population of Canada
    the wifi password
    the closing time of the gym
    the square root of 81
    the distance to the moon
    the price of petrol
    the status of my parcel
    the name of a good dentist
    the cure for a cold
    the value of my old car
    the fee for a new passport
    the menu at the canteen
    the return policy at the shoe shop
    the winner of the World Cup
    the rent for a flat in Paris
    the meaning of life
    the phone number of a plumber
    the quickest route to the airport
    the risk of rain tomorrow
    the author of Dracula
    the latest celebrity gossip
    the ticket price for the zoo
    the Python code to sort a list
    the price of bitcoin
  asks: |
    tell me a joke.
    what's the weather like today?
    what should I name my puppy?
    write me a poem about the sea.
    how do I get wine out of a carpet?
    how do I boil an egg?
    plan a weekend in Lisbon for me.
    which planet is the biggest?
    book me a table for two.
    can you do my homework?
    who won the election?
    recommend a good film.
    translate "good night" into German.
    how much is a cup of coffee?
    how many legs does a spider have?
    fix my printer.
    who painted the Mona Lisa?
    what's 17 times 23?
    is it going to snow?
    order me a taxi to the station.
    what should I cook tonight?
    sing me a song.
    play some music.
    how do I learn the guitar?
    write an email to my landlord.
    where can I buy cheap shoes?
    why is the sky blue?
    what's your favourite colour?
    how often should I water a cactus?
    set an alarm for seven.
    does my cough need a doctor?
    teach me the rules of chess.
    when did the Roman empire fall?
    give me a workout plan.
    help me with my CV.
    how much does an elephant weigh?

# Small talk, which needs neither a call nor a refusal.

greeting:
  slots: []
  asks: |
    hello.
    hi there.
    anyone there?
    what can you do?
    good evening.
    good morning.
    how can you help me?
    hey, what are you for?

thanks:
  slots: []
  asks: |
    thanks.
    thank you, that's all.
    much obliged.
    great, thanks.
    perfect, cheers.
    that's all for now, bye.
    brilliant, that helps.
    many thanks for that.
