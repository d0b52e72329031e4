// Lists, filters and shows the episodes and groups. An episode's HTML is already escaped by episode.html.
// All other text enters the page as text nodes. Rewards arrive already rounded, as text.
"use strict";

const PAGE = 100; // Items that a list shows before "Show more".
const MARKS = { completed: ["✓", "right"], failed: ["✗", "wrong"], unscored: ["·", ""], unknown: ["?", ""] };
const $ = (id) => document.getElementById(id);
const distinct = (values) => [...new Set(values)];
let data;

// The address holds the section, the filters and the chosen items, so a reload or a link shows the same view.
const [start, query] = location.hash.slice(1).split("?");
const linked = new URLSearchParams(query); // What the address asked for, until the first view is drawn.
const view = new URLSearchParams();
let section = start;

function remember(values, inSection) {
  for (const [key, value] of Object.entries(values)) value ? view.set(key, value) : view.delete(key);
  if (!("ready" in document.body.dataset)) return;
  section = inSection;
  history.replaceState(null, "", `#${section}?${view}`);
}

// The text of an episode's messages and calls, as it is shown, in lower case. The system message is left out.
const texts = new Map();
function searchable({ html }) {
  if (!texts.has(html)) {
    const { content } = element("template", { innerHTML: data.html[html] });
    const parts = [...content.querySelectorAll(".messages dd:not(.system)")].map((part) => part.textContent);
    texts.set(html, parts.join("\n").toLowerCase());
  }
  return texts.get(html);
}

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function episodeView(item) {
  return element("div", { innerHTML: data.html[item.html] });
}

function mark(outcome) {
  const [symbol, className] = MARKS[outcome];
  return element("span", { className, title: outcome }, symbol);
}

// Replace a select's options. Its choice is kept if it is still among them.
function offer(select, values, otherwise) {
  const chosen = linked.get(select.id) ?? select.value;
  select.replaceChildren(...values.map((value) => new Option(value || "all", value)));
  select.value = values.includes(chosen) ? chosen : otherwise;
}

// Disable the runs that have none of these items.
function offerArms(select, items) {
  for (const option of select.options) option.disabled = !items.some((item) => item.arm === option.index);
  select.value = (items.find((item) => String(item.arm) === linked.get(select.id)) ?? items[0]).arm;
}

// A list of buttons with `first` chosen. It is one tab stop, and the arrow keys move within it.
function fillList(list, detail, items, describe, choose, first = items[0]) {
  let shown = 0;
  const pick = (item, button) => {
    const before = list.querySelector("[aria-current]");
    before?.removeAttribute("aria-current");
    before?.setAttribute("tabindex", -1);
    button.setAttribute("aria-current", "true");
    button.tabIndex = 0;
    choose(item);
  };
  const more = element("button", { className: "more", onclick: () => extend(shown + PAGE) }, "Show more");
  const extend = (end) => {
    for (const item of items.slice(shown, end)) {
      const onclick = (event) => {
        pick(item, button);
        // On a narrow screen the item is shown below the list, where a tap would seem to do nothing.
        if (event.isTrusted && detail.offsetLeft <= list.offsetLeft) detail.scrollIntoView();
      };
      const button = element("button", { onclick, tabIndex: -1 }, ...describe(item));
      list.append(button);
      if (item === first) pick(item, button);
    }
    shown = end;
    shown < items.length ? list.append(more) : more.remove();
  };
  list.onkeydown = (event) => {
    const from = [...list.children].indexOf(event.target);
    const to = { ArrowDown: from + 1, ArrowUp: from - 1, Home: 0, End: Math.min(shown, items.length) - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    if (!items[to]) return;
    if (to >= shown) extend(shown + PAGE);
    list.children[to].focus();
    list.children[to].click();
  };
  list.replaceChildren();
  extend(Math.max(PAGE, items.indexOf(first) + 1));
  const current = list.querySelector("[aria-current]");
  if (current) list.scrollTop += current.getBoundingClientRect().top - list.getBoundingClientRect().top - 1;
  else choose(undefined);
}

function startEpisodes() {
  let pool;
  let chosen = { id: linked.get("id") };
  const has = (episode, outcome) => !outcome || episode.outcome === outcome || episode.faults.includes(outcome);
  const at = (episode, level) => !level || episode.level === level;

  function changePool() {
    pool = data.episodes.filter((episode) => episode.arm === Number($("arm").value));
    for (const key of ["split", "stage"]) {
      const values = distinct(pool.map((episode) => episode[key]));
      offer($(key), values, values.at(key === "stage" ? -1 : 0));
      pool = pool.filter((episode) => episode[key] === $(key).value);
    }
    const peers = data.episodes.filter((episode) => ["split", "stage"].every((key) => episode[key] === $(key).value));
    const levels = distinct(["", ...peers.map((episode) => episode.level)]);
    levels.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    const outcomes = [...Object.keys(MARKS), ...data.faults];
    offer($("level"), levels, "");
    offer($("change"), ["", "fixed", "broken"], "");
    offer($("outcome"), ["", ...outcomes], "");
    const seen = outcomes.filter((outcome) => peers.some((episode) => has(episode, outcome)));
    const table = (arm) => errorTable(peers.filter((episode) => episode.arm === arm), levels, seen);
    $("errors").replaceChildren(...distinct(peers.map((episode) => episode.arm)).map(table));
    filter();
  }

  // One run's counts. Each is a button that lists its episodes.
  function errorTable(episodes, levels, outcomes) {
    const { arm } = episodes[0];
    const cell = (outcome, level) => {
      const all = episodes.filter((episode) => at(episode, level));
      const count = all.filter((episode) => has(episode, outcome)).length;
      // As in the results, completion is a share of the episodes that have a verdict.
      const whole = ["completed", "failed"].includes(outcome) ? all.filter((one) => one.outcome !== "unscored") : all;
      const onclick = () => {
        for (const [id, value] of Object.entries({ arm, outcome, level, change: "", search: "" })) $(id).value = value;
        changePool();
        $("list").scrollIntoView({ block: "nearest" });
      };
      const share = element("small", {}, count ? `${Math.round((100 * count) / whole.length)}%` : "");
      const style = `--share: ${count && count / whole.length}`;
      return element("td", {}, element("button", { onclick, style, disabled: !count }, String(count), share));
    };
    const row = (outcome) => {
      const className = outcome === "completed" ? outcome : "";
      return element("tr", { className }, element("th", {}, outcome), ...levels.map((level) => cell(outcome, level)));
    };
    const chip = element("b", { className: `arm arm${arm % 8}`, hidden: $("arm").length === 1 }, String(arm + 1));
    const headings = levels.map((level) => element("th", {}, level ? `Level ${level}` : "All"));
    return element("table", {}, element("tr", {}, element("th", {}, chip), ...headings), ...outcomes.map(row));
  }

  function filter() {
    const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = pool.filter(
      (episode) =>
        has(episode, $("outcome").value) &&
        at(episode, $("level").value) &&
        ["", episode.change].includes($("change").value) &&
        words.every((word) => episode.id.toLowerCase().includes(word) || searchable(episode).includes(word)),
    );
    $("count").textContent = `${found.length} of ${pool.length} episodes`;
    const describe = (episode) => [
      mark(episode.outcome),
      element("span", {}, episode.request),
      element("small", { title: "reward" }, episode.reward),
      element("small", {}, episode.faults.join(", ") || episode.reply),
    ];
    fillList($("list"), $("episode"), found, describe, show, found.find((episode) => episode.id === chosen?.id));
  }

  function show(episode) {
    chosen = episode;
    const filters = ["arm", "split", "stage", "outcome", "change", "level", "search"].map((id) => [id, $(id).value]);
    remember({ ...Object.fromEntries(filters), id: episode?.id }, "episodes");
    $("episode").replaceChildren(episode ? episodeView(episode) : "No episode matches.");
    const same = data.episodes.filter((other) => ["arm", "split", "id"].every((key) => other[key] === episode?.[key]));
    const heading = (other) => element("h4", {}, `${other.stage} `, element("small", {}, `reward ${other.reward}`));
    $("stages").replaceChildren(...same.map((other) => element("div", {}, heading(other), episodeView(other))));
  }

  offerArms($("arm"), data.episodes);
  for (const id of ["arm", "split", "stage"]) $(id).onchange = changePool;
  for (const id of ["outcome", "change", "level", "search"]) $(id).oninput = filter;
  $("search").value = linked.get("search") ?? "";
  changePool();
}

function startGroups() {
  const kind = (group) => (group.rollouts.some((rollout) => rollout.advantage) ? "not flat" : "flat");

  function filter() {
    const pool = data.groups.filter((group) => group.arm === Number($("group-arm").value));
    const found = pool.filter((group) => ["all", kind(group)].includes($("group-kind").value));
    $("all-flat").hidden = pool.some((group) => kind(group) !== "flat");
    $("group-count").textContent = `${found.length} of ${pool.length} groups`;
    const describe = (group) => [
      element("span", { title: kind(group) }, kind(group) === "flat" ? "=" : "±"),
      element("span", {}, group.request),
      element("small", {}, `step ${group.step}`),
      element("small", {}, `rewards ${distinct(group.rollouts.map((rollout) => rollout.reward)).join(", ")}`),
    ];
    const first = found.find((group) => group === data.groups[linked.get("group")]);
    fillList($("group-list"), $("group"), found, describe, show, first);
  }

  function show(group) {
    const filters = { "group-arm": $("group-arm").value, "group-kind": $("group-kind").value };
    remember({ ...filters, group: group && String(data.groups.indexOf(group)) }, "groups");
    if (!group) return $("group").replaceChildren("No group matches.");
    const largest = Math.max(...group.rollouts.map((rollout) => Math.abs(rollout.advantage))) || 1;
    const line = (rollout) => {
      const { advantage } = rollout;
      const end = 50 + (50 * advantage) / largest;
      const style = `--from: ${Math.min(end, 50)}%; --to: ${Math.max(end, 50)}%`;
      const guided = rollout.guided ? element("b", { className: "badge" }, "guided") : "";
      const summary = element(
        "summary",
        { className: "rollout" },
        element("span", {}, `${rollout.count}×`),
        element("span", {}, rollout.reward),
        element("span", { className: `bar ${advantage > 0 ? "right" : "wrong"}`, style }),
        element("b", {}, `${advantage > 0 ? "+" : ""}${advantage.toFixed(2)}`),
        element("span", {}, mark(rollout.outcome), " ", guided, ` ${rollout.reply}`),
      );
      return element("details", {}, summary, episodeView(rollout));
    };
    const headings = ["", "Reward", "Advantage", "", "Rollout (click to open)"].map((text) => element("span", {}, text));
    $("group").replaceChildren(
      element("h3", {}, `${group.request} `, element("small", {}, `step ${group.step}`)),
      element("div", { className: "rollout" }, ...headings),
      ...group.rollouts.map(line),
    );
  }

  offerArms($("group-arm"), data.groups);
  const changeArm = () => {
    const moving = data.groups.some((group) => group.arm === Number($("group-arm").value) && kind(group) !== "flat");
    $("group-kind").value = linked.get("group-kind") ?? (moving ? "not flat" : "all");
    filter();
  };
  $("group-arm").onchange = changeArm;
  $("group-kind").onchange = filter;
  changeArm();
}

// Pointing at a curve shows each run's value at the nearest step.
function startCurve(figure) {
  const [svg, output] = [figure.querySelector("svg"), figure.querySelector("output")];
  const lines = Object.entries(JSON.parse(figure.dataset.lines));
  svg.onpointermove = (event) => {
    const { left, width } = svg.getBoundingClientRect();
    const first = Number(figure.dataset.first);
    const step = first + ((event.clientX - left) / width) * (figure.dataset.steps - first);
    const nearest = (line) => line.reduce((a, b) => (Math.abs(b[0] - step) < Math.abs(a[0] - step) ? b : a));
    const label = ([arm, line]) => {
      const [at, value] = nearest(line);
      const chip = element("b", { className: `arm arm${arm % 8}` }, String(Number(arm) + 1));
      return element("div", {}, chip, ` step ${Math.round(at)}: ${Number(value.toPrecision(4))}`);
    };
    output.replaceChildren(...lines.map(label));
  };
  svg.onpointerleave = () => output.replaceChildren();
}

async function main() {
  document.querySelectorAll(".plot").forEach(startCurve);
  const text = atob($("data").textContent);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  if (data.episodes.length) startEpisodes();
  if (data.groups.length) startGroups();
  for (const key of [...linked.keys()]) linked.delete(key);
  $(section)?.scrollIntoView(); // The browser scrolled before the lists above the section were filled.
  // A link to a section keeps the view. An address that was pasted in brings its own.
  onhashchange = () => (location.hash.includes("?") ? location.reload() : remember({}, location.hash.slice(1)));
  document.body.dataset.ready = "";
}

main();
