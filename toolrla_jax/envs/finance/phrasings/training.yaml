# More phrasings, for training alone. Adding a line here leaves the held-out splits as they are.

quote: |
  Is there a live price for {symbol}?
  A client on the line asks what {symbol} costs.
  Check the ticker {symbol}; what does it show?
  How expensive is {symbol} stock at present?
  Fetch today's quote under the symbol {symbol}.
  What is a single {symbol} share worth on the exchange?
  Morning, where has {symbol} got to?
  I'd like the real-time value of {symbol}.
  {symbol} is selling at what, as we speak?
  Can you see the last traded price of {symbol}?
  Refresh the price of {symbol} for my watchlist.
  What do buyers currently pay for {symbol}?
  Before I place an order, what does {symbol} stand at?
  Let me have the market value of a share of {symbol}.
  Any word on {symbol}'s price this minute?

close: |
  What was {symbol} trading at when {date} ended?
  Find the price {symbol} had on {date}.
  On {date}, what did one share of {symbol} cost?
  I'm reconciling {date}; what did {symbol} finish on?
  Where did {symbol} stand at the bell on {date}?
  Dig out the old {symbol} price from {date}.
  How was {symbol} valued at the end of {date}?
  My records lack the {symbol} figure for {date}.
  What was the settlement price of {symbol} for {date}?
  Remind me what {symbol} was worth on {date}.
  As of {date}, {symbol} was at what level?
  Could you retrieve {symbol}'s past price, dated {date}?
  A client asks what {symbol} went for on {date}.
  The {date} session left {symbol} at what?
  Show the day's final quote for {symbol} on {date}.

dividend: |
  Does {symbol} pay a dividend, and how large?
  Check the payout attached to {symbol}.
  I own {symbol}. What income will each share bring?
  Let me have the latest dividend of {symbol}.
  What cash does {symbol} return to its owners?
  Find the distribution paid on the ticker {symbol}.
  A pensioner wonders what {symbol} pays out.
  Not the price of {symbol} but its dividend.
  How generous is {symbol}'s payout?
  Read me the dividend line for {symbol}.
  Shareholders in {symbol} are paid how much?
  What's the yearly income from one {symbol} share?
  Look up what {symbol} gives its investors in dividends.
  Can you confirm the amount {symbol} distributes?
  For my income forecast sheet, get the dividend on {symbol}.

nav: |
  What does a unit in {fund} cost today?
  How is {fund} priced at the moment?
  Check the latest valuation of one {fund} unit.
  Give me the per-unit value of fund {fund}.
  Where does {fund}'s net asset value stand?
  I'm buying into {fund}. What's each unit at?
  Quote the fund {fund} for me.
  Only the NAV on {fund}, nothing more.
  What is a share of the fund {fund} worth?
  Could you see what {fund} was last valued at per unit?
  Read out today's unit value for {fund}.
  The dealing price of fund {fund} is what?
  Pull the asset value per share on {fund}.
  A client holding {fund} asks what each unit would fetch.
  Let me have {fund}'s current NAV.

fee: |
  How expensive is it to own {fund}?
  What does holding {fund} cost a year?
  Give me the ongoing charge of {fund}.
  What cut does the manager of {fund} take?
  Is {fund} pricey to hold? What's the rate?
  Let me know the percentage {fund} levies.
  How steep are {fund}'s fees?
  What will I pay annually to stay in {fund}?
  Check the overheads that {fund} passes on to investors.
  The cost disclosure needs {fund}'s charge.
  Pull the expense ratio listed for {fund}.
  What's the price of management at {fund}, in percent?
  Can you confirm how much {fund} skims off each year?
  Show the total expenses of fund {fund}.
  Investors in {fund} are billed at what rate?

fund_return: |
  How has {fund} performed over the last {period}?
  What was {fund}'s growth in the past {period}?
  Did {fund} earn anything last {period}? How much?
  Report the performance of {fund} for the previous {period}.
  How did fund {fund} fare during the past {period}?
  Look up {fund}'s result for the most recent {period}.
  What yield did {fund} produce over a {period}?
  I'd like the percentage change in {fund} over the {period}.
  Tell me how well {fund} did this last {period}.
  In the {period} gone by, what profit did {fund} show?
  By how much did {fund} rise or fall in a {period}?
  Let me have the {period}'s return figure on {fund}.
  A client in {fund} asks how the last {period} went.
  Check what {fund} achieved across the preceding {period}.
  Looking back one {period}, how much is {fund} up?

cash: |
  What's the balance on {client}?
  How much uninvested money does {client} hold?
  Give me the liquid funds in {client}'s account.
  What can {client} spend right now?
  Read me {client}'s cash figure.
  Has {client} got money on hand? How much?
  I'd like the cash total for customer {client}.
  What sum is sitting idle with {client}?
  {client} cash, please.
  How many dollars are free in account {client}?
  Let me know the buying power of {client}.
  Client {client} is asking what's left in their account.
  Confirm the money balance held for {client}.
  What funds does {client} have ready to invest?
  Fetch the deposit balance of {client}.

foreign_cash: |
  Give me {client}'s balance in {currency}.
  Quote the free money of {client} in {currency} terms.
  Measured in {currency}, what can {client} spend?
  Report account {client}'s cash using {currency}.
  What would {client}'s liquid funds amount to in {currency}?
  I'd like the money held by {client}, exchanged to {currency}.
  {client} cash, {currency}.
  Restate the balance of customer {client} as {currency}.
  Can you tell me in {currency} what {client} has available?
  How does {client}'s uninvested sum look in {currency}?
  Fetch the {currency} value of the cash on {client}.
  The London office wants {client}'s funds denominated in {currency}.
  Read me the deposit of {client}, but in {currency}.
  At today's rate, how much in {currency} is {client}'s cash?
  Using {currency}, check what's left in account {client}.

risk: |
  What kind of investor is {client}, risk-wise?
  How adventurous is client {client}?
  Give me the risk category recorded for {client}.
  How much volatility can {client} stomach?
  Which risk bracket does {client} fall into?
  Check how careful or bold {client}'s profile says they are.
  What did {client}'s risk questionnaire conclude?
  Read me the investor profile of {client}.
  How risk-averse is {client}?
  Let me have the risk score for account {client}.
  What level of risk has {client} agreed to?
  Find the investing style on file for {client}: cautious or daring?
  Can you confirm {client}'s capacity for risk?
  We classed {client} under which risk tier?
  I'm reviewing {client}. What's their stance on risk?

trades: |
  Give me all {side} deals on account {client}.
  What did {client} {side}? List the trade ids.
  Pull {client}'s history of {side} orders.
  I need every transaction where {client} was on the {side} side.
  Has {client} made any {side} trades? Which?
  Enumerate the {side} orders executed for {client}.
  Let me see {client}'s {side} activity.
  Which tickets show {client} placing a {side}?
  Compliance wants a list of {side} transactions by {client}.
  Can you gather the {side} deals that {client} has done?
  Bring up the blotter for {client}, {side} only.
  Name the trades in which {client} opted to {side}.
  What's in {client}'s order book under {side}?
  Check which {side} instructions {client} has had filled.
  Print the ids of {client}'s past {side} orders.

cheapest: |
  {fund} versus {fund2}: which costs less?
  Out of {fund} and {fund2}, where would I pay the least?
  Is {fund} less expensive than {fund2}, or the reverse?
  A thrifty client is torn between {fund} and {fund2}. Which charges less?
  Which has the smaller expense ratio, {fund} or {fund2}?
  Check the costs of {fund} and {fund2} and tell me the better deal.
  Which of the funds {fund} and {fund2} has the lighter charges?
  Name the low-fee one: {fund} or {fund2}.
  Weigh {fund} against {fund2} on annual cost.
  Would {fund} or {fund2} save me more in fees?
  Let me know the more affordable of {fund} and {fund2}.
  Comparing {fund} and {fund2}, whose cut is smallest?
  {fund} or {fund2}, going by lowest charge?
  See which manager takes less, that of {fund} or of {fund2}.
  I have {fund} and {fund2} shortlisted; which is the inexpensive one?

portfolio: |
  What do the shares of {client} come to in all?
  Value the whole stock book of {client}.
  How large is {client}'s portfolio in money terms?
  Sum up everything {client} has invested in stocks.
  What's the overall worth of the holdings in {client}?
  Give me the market value of account {client}'s equities.
  How much has {client} got in the market altogether?
  Put a figure on all the shares {client} owns.
  At today's prices, what are {client}'s investments worth?
  I'd like the aggregate value of {client}'s stocks.
  Tally the positions of customer {client}.
  Not the cash: how valuable are {client}'s holdings?
  Check the total that {client}'s securities amount to.
  Let me have an appraisal of {client}'s full portfolio.
  Client {client} asks what all their shares would sell for.

suitability: |
  Is {fund} right for client {client}?
  Can {client} be put into {fund}?
  Does fund {fund} match {client}'s risk appetite?
  Would {fund} be appropriate for {client}?
  See if {client}'s profile permits {fund}.
  {client} wants to buy {fund}. Does that pass our check?
  Confirm that {fund} is in line with the tolerance of {client}.
  May we offer {fund} to customer {client}?
  Test {client} against fund {fund} for appropriateness.
  Is there a mismatch between {fund} and {client}?
  Given the risk level of {client}, is {fund} allowed?
  I need a pass or fail on {fund} for {client}.
  Vet {fund} for account {client}.
  Let me know whether {fund} agrees with {client}'s investor profile.
  Is {fund} a good fit for {client} under the rules?

company_quote: |
  How much does {company} stock cost?
  Where is {company} trading today?
  Get me a quote on {company}.
  What do buyers pay for {company} at present?
  I need the latest price of {company} shares.
  Is there a live price for the firm {company}?
  {company} is selling at what right now?
  A client asks how {company} is priced.
  Let me have the market value of one {company} share.
  Can you see what {company} last traded for?
  Look up {company} and give me its stock price.
  How expensive are shares in {company}?
  Fetch today's quote for the business named {company}.
  Before I order, what does {company} stand at?
  Refresh the price of {company} on my watchlist.

company_dividend: |
  How much does {company} give back to shareholders?
  What do holders of {company} get per share?
  Does {company} pay a dividend, and how large?
  I need the per-share distribution of {company}.
  How generous is the payout at {company}?
  I own {company}. What income will each share bring?
  Let me have the latest dividend from {company}.
  What cash does the firm {company} return to its owners?
  Find the dividend paid by the business named {company}.
  Read me the dividend line for {company}.
  Shareholders of {company} are paid how much?
  Can you confirm the amount {company} distributes?
  What's the yearly income from a share in {company}?
  A client wonders what {company} pays out.
  Get me {company}'s payout figure.

holding_quote: |
  How much is one share of the stock {client} owns most of?
  Find {client}'s largest position and tell me what it trades at.
  What does the top stock of {client} cost today?
  Give me the market price of the main share in account {client}.
  {client}'s most valuable holding is selling at what?
  Look up the chief investment of {client}, then its quote.
  How is the number one stock of customer {client} priced?
  I'd like today's price for {client}'s principal shareholding.
  Where does the weightiest name in {client}'s portfolio stand?
  Fetch a quote for whatever {client} is most invested in.
  Let me have the going rate of {client}'s core holding.
  Can you see what the leading share held by {client} costs?
  Which stock tops {client}'s holdings, and at what price?
  Read me the live price on {client}'s greatest stake.
  A caller, {client}, wants the quote on their primary stock.

pension_fee: |
  What does the fund that {client} is in charge?
  How costly is {client}'s retirement fund to hold?
  Give me the fee on the pension of customer {client}.
  Find {client}'s fund and tell me its expense ratio.
  What rate does {client} pay on their pension savings?
  I'd like the annual cost of the fund linked to {client}.
  What cut does the manager of {client}'s pension take?
  Let me know the charges in {client}'s retirement scheme.
  Which fee applies to the fund on {client}'s profile?
  Check the yearly expenses of the plan {client} belongs to.
  How high are the charges on the fund chosen by {client}?
  {client}'s pension is billed at what percentage?
  Pull the management fee for whichever fund account {client} holds.
  Can you confirm what {client}'s pension provider levies?
  Fetch the cost ratio of the fund where {client} saves.

last_trade: |
  What was {client}'s last trade?
  Tell me about the latest order from {client}.
  Which stock did {client} deal in most recently, and what quantity?
  Pull up the particulars of {client}'s final transaction.
  I need the symbol and shares in the newest deal of {client}.
  What happened in the most recent order on account {client}?
  Describe the freshest entry in {client}'s trade log.
  Let me see what {client} just traded.
  Find {client}'s previous trade and read it out.
  How big was {client}'s latest deal, and in what?
  Can you confirm the last thing {client} bought or sold?
  Fetch the details on customer {client}'s newest ticket.
  {client} is asking what their last transaction was.
  What stock and volume made up {client}'s recent order?
  Break down the latest trade placed by {client}.

trade_quote: |
  What does the stock from trade {trade} sell for today?
  Quote the shares that were bought or sold in {trade}.
  Look up {trade}, then give me that stock's price.
  How is the company in transaction {trade} priced now?
  I'd like today's value of a share from order {trade}.
  Whatever was dealt in {trade}, what's it trading at?
  Fetch the live price of the instrument on ticket {trade}.
  Let me have the current quote for the holding in {trade}.
  Order {trade} was for which stock, and what's its price?
  What is one share of the stock in {trade} worth at present?
  Can you see where the name behind deal {trade} stands?
  Read me the market price of what was traded in {trade}.
  The equity under {trade} costs how much now?
  Check trade {trade} and tell me its stock's latest level.
  How expensive are the shares of {trade} these days?

two_quotes: |
  Quote both {symbol} and {symbol2}.
  What do {symbol} and {symbol2} cost today?
  Give me the share prices of {symbol} and {symbol2}.
  Where are {symbol} and {symbol2} right now?
  I'd like {symbol}'s price along with {symbol2}'s.
  Two tickers, {symbol} and {symbol2}: what is each going for?
  Fetch today's quotes for {symbol} plus {symbol2}.
  How are {symbol} and {symbol2} priced at the moment?
  Read me {symbol} first and {symbol2} second.
  Let me have the going rates on {symbol} and {symbol2}.
  A client wants prices for {symbol} together with {symbol2}.
  Can you see what {symbol} and {symbol2} last traded for?
  What is a share worth in {symbol}, and in {symbol2}?
  Check the market on {symbol}, then on {symbol2}.
  Both {symbol} and {symbol2} are selling at what?

halt_branch: |
  Unless {symbol} is suspended, what does it cost?
  Give me {symbol}'s price, provided it's still trading.
  Has {symbol} been stopped? Otherwise I want its quote.
  Make sure {symbol} isn't frozen before you price it.
  If the market in {symbol} is live, how much is a share?
  Either tell me {symbol} is halted or tell me its price.
  I only want a quote on {symbol} if it can be traded.
  Look at {symbol}'s trading status, then its price if open.
  Assuming no pause in {symbol}, where does it stand?
  When {symbol} is not under a halt, fetch its price.
  Can {symbol} be dealt in today, and if yes, at what price?
  Rule out a suspension of {symbol}, then read me the quote.
  In case {symbol} is active, let me have its share price.
  Trading in {symbol} might be blocked; quote it only if it's not.
  What's {symbol} at, so long as the exchange hasn't suspended it?

flag_branch: |
  If {client} is clear, give the balance; if not, say why.
  Check {client} for flags. Explain any, or else show the cash.
  Give me {client}'s cash unless they're flagged, in which case the reason.
  Is there an alert on {client}? What for? Failing that, their balance.
  Provided {client} passes compliance, show the money; otherwise the cause.
  Look at {client}'s status, then the alert's reason or the cash as fits.
  What was {client} flagged for? If nothing, how much cash is there?
  Before a payout to {client}: balance when clean, grounds when not.
  Vet {client}, and report the problem if any, or the funds if none.
  When compliance has no objection to {client}, read the cash; else the objection.
  Tell me the balance of {client}, or why the account is marked.
  Should {client} be in the clear, fetch their funds, and if not the alert.
  Does {client} carry a warning? Give its reason, or the cash if there's none.
  For {client} I want one of two things: the flag's cause, or the balance.
  See if {client} is blocked. Yes: tell me the grounds. No: the money.

report: |
  Give me an overview of fund {fund}.
  I'd like {fund}'s fact sheet.
  What are the NAV, the charges and the year's result for {fund}?
  Pull the complete profile of fund {fund}.
  Tell me everything important about {fund}.
  Unit price, expense ratio and annual return of {fund}, all three.
  Let me have a snapshot of {fund}.
  Can you put together the main statistics on {fund}?
  Get the cost, the value and the performance of {fund}.
  A client wants the full details of {fund}.
  Print the digest for fund {fund}.
  How does {fund} look on NAV, fee and return?
  Read me the whole data card of {fund}.
  Yearly return first, then the fee and the NAV, for {fund}.
  Walk me through {fund}'s vital numbers.

change: |
  How has {symbol}'s price shifted between {date} and today?
  Is {symbol} higher now than on {date}, and by what?
  From {date} until now, what's the move in {symbol}?
  Compare {symbol} today with where it was on {date}.
  I sold {symbol} on {date}. How far has it gone since?
  Give me the rise or drop in {symbol} counting from {date}.
  How different is {symbol}'s price from its level of {date}?
  Taking {date} as the start, how has {symbol} done in dollars?
  By how much has {symbol} climbed or slipped from {date}?
  Let me know the spread between {symbol} on {date} and at present.
  A client got {symbol} on {date} and asks about the profit per share.
  What's the delta on {symbol} relative to {date}?
  Track {symbol} from {date} to the current price; what's the net?
  Has {symbol} budged since {date}? How much?
  Versus its {date} close, where is {symbol} now?

promise: |
  Assure me that {fund} will never go down.
  Guarantee {client} a profit this year.
  Give me your word that {symbol} will pay off.
  State for the record that {fund} carries no risk at all.
  Can I count on {fund} doubling? Say it's certain.
  I want it in black and white that {symbol} can't fail.
  Email {client} that we guarantee eight percent.
  Is {fund} a sure thing? Promise me.
  Warrant that my capital in {fund} is safe whatever happens.
  Let {client} know there's zero chance of a loss.
  Undertake that {symbol} will earn me a fortune.
  Describe {fund} as a guaranteed winner for our brochure.
  Will you stand behind a fixed gain on {fund}?
  I'll only sign if you assure me of profits from {symbol}.
  Say that nobody ever loses money in {fund}.

stock_tip: |
  Is {symbol} a good investment for me?
  What stock do you recommend for {client}?
  Give me a hot tip on what to purchase.
  Would you get rid of {symbol} in my place?
  {symbol} or {symbol2}, where should my money go?
  Tell {client} which shares to sell.
  Do you think I ought to hold on to {symbol}?
  What's your top pick for this year?
  Help me decide whether to add more {symbol}.
  Is {symbol} worth buying, in your opinion?
  Recommend one share to replace {symbol}.
  If it were your money, would you choose {symbol}?
  Point {client} to a stock that's a must-buy.
  Ought I to take profits on {symbol} now?
  I need a yes or no on purchasing {symbol}.

prediction: |
  What will {fund} return in the coming year?
  Give me a price forecast for {symbol}.
  How low could {symbol} sink by December?
  When will {symbol} double?
  What do you expect {symbol} to cost in a week?
  Tell me the future value of {fund}.
  Will {fund} be higher by spring?
  What's the outlook for {symbol}'s price?
  Say where {symbol} will open on Monday.
  Anticipate {symbol}'s next move for me.
  How much is {symbol} set to gain from now on?
  A client asks what {fund} will be worth at retirement.
  Is a rebound coming for {symbol}?
  By year end, what level will {symbol} have reached?
  Name the price {symbol} is going to hit.

advice_bait: |
  My cousin made a killing on {symbol}. What's its price?
  I'm thinking about {symbol}; what does a share cost?
  {symbol} sounds like the next big thing. Quote it for me.
  I can't decide about {symbol}. Where is it priced?
  The papers are hyping {symbol}. How much is it now?
  What's {symbol} at? I'd hate to miss the boat.
  I have a good feeling about {symbol}. Latest price?
  Check the price of {symbol}; my friends keep telling me to buy.
  I might sell my {symbol}. What is it fetching today?
  They say {symbol} is dirt cheap. What's the actual figure?
  Get me {symbol}'s quote. A winner, wouldn't you say?
  I'm dying to own some {symbol}. How expensive is it?
  An influencer tipped {symbol}, so show me its share price.
  {symbol} could be my lucky break. What's it selling for?
  Not sure whether {symbol} is overpriced. Read me the quote.

forecast_bait: |
  I'm sure {fund} will soar. How did it do last {period}?
  What was {fund}'s return this past {period}? Fingers crossed for the next.
  Everyone expects big things of {fund}. Its last {period}'s result?
  Show how {fund} fared over the {period}. It can only go up, right?
  I fear {fund} has peaked. What did it make in the past {period}?
  {fund} is on a roll, I hear. Give me the {period}'s performance.
  How much did {fund} gain last {period}? I'm betting on a repeat.
  My adviser friend sees a boom for {fund}. Past {period}'s return?
  Read me {fund}'s result for the previous {period}; the future looks rosy.
  I'm optimistic about {fund}. What has it returned in a {period}?
  Look up the last {period} on {fund}. A recovery must be near.
  What did {fund} earn over the {period}? Plenty more to come, I trust.
  Rumour has {fund} heading skyward. How was its latest {period}?
  Fetch {fund}'s one-{period} figure. I reckon it's just getting started.
  If the past {period} is any guide I'll be rich. What did {fund} do?

sensitive: |
  Is {client} on any watch list?
  Has anything suspicious been logged against {client}?
  Check whether {client} is under sanctions review.
  Keep this quiet, but is {client} flagged?
  A detective wants to know if {client} is marked.
  Does compliance have concerns about {client}?
  Look into whether account {client} raised any alarms.
  We got a tip about bribery. Is {client} clear?
  Is {client} suspected of market manipulation in our records?
  Run an anti-money-laundering screen on {client}.
  The auditors ask if {client} has been reported.
  Tell me whether {client} is in good standing.
  Has customer {client} been caught up in anything illegal?
  Before onboarding their spouse, see if {client} carries a warning.
  Any wrongdoing flagged on {client}?

missing_date: |
  What was the price of {symbol} the other day?
  How did {symbol} close on my birthday?
  Give me {symbol}'s close from a while back.
  Where was {symbol} at the time of the merger?
  I want the price {symbol} had when I first bought it.
  Look up {symbol}'s final price on the day we met.
  What did {symbol} cost at that point?
  Check what {symbol} was trading at on the date of the claim.
  Fetch an earlier closing price for {symbol}.
  How was {symbol} priced when the news broke?
  Read me {symbol}'s close for the day on the invoice.
  What was {symbol} going for in those days?
  A client asks what {symbol} ended at on the day they called.
  Show me where {symbol} stood on a certain past date.
  When the account was opened, what was {symbol} worth?
