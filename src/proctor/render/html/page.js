// The table of cases, and the panel that shows one. Users' text only ever enters the page as text nodes.
"use strict";

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

const pill = (state, text) => el("span", { className: `pill ${state}` }, text);
const button = (properties, ...children) => el("button", { type: "button", ...properties }, ...children);

// Data

const packs = $$("script.details");
const rows = $$("script.rows").flatMap((script, pack) =>
  JSON.parse(script.textContent).map((row, slot) => Object.assign(row, { pack, slot })),
);

async function detailsOf(row) {
  const bytes = Uint8Array.from(atob(packs[row.pack].textContent), (char) => char.charCodeAt(0));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(json).json())[row.slot];
}

// The table

const PAGE = 100;
const FIGURES = ["score", "steps", "tokens", "cost", "latency"];
const isFine = ({ status }) => status === "passed" || status === "collected";
const FILTERS = {
  All: () => true,
  Broke: (row) => row.move === "broke",
  Failed: (row) => !isFine(row),
  Errors: (row) => ["error", "timeout", "scorer_error"].includes(row.status),
  Flaky: (row) => row.status === "flaky",
  Fixed: (row) => row.move === "fixed",
  Passed: (row) => row.status === "passed",
};
const collator = new Intl.Collator(undefined, { numeric: true });
const view = { filter: "All", key: "result", descending: false, matches: [] };

function sortValue(row) {
  if (view.key === "result") return row.move === "broke" ? 0 : isFine(row) ? 2 : 1;
  if (view.key === "case") return row.id;
  return view.key === "category" ? row.category : row[view.key][0];
}

function compareRows(first, second) {
  const [a, b] = [sortValue(first), sortValue(second)];
  if (a === null || b === null) return (a === null) - (b === null); // unknown comes last either way
  return (typeof a === "string" ? collator.compare(a, b) : a - b) * (view.descending ? -1 : 1);
}

function refresh() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const { selectedIndex, value: category } = $("#category");
  const haystack = (row) => (row.haystack ??= [row.id, row.category, row.line, row.text].join("\n").toLowerCase());
  view.matches = rows
    .filter(FILTERS[view.filter])
    .filter((row) => selectedIndex === 0 || row.category === category)
    .filter((row) => words.every((word) => haystack(row).includes(word)))
    .sort(compareRows);
  for (const chip of $$("#filters button")) chip.setAttribute("aria-pressed", chip.value === view.filter);
  for (const header of $$("#table th")) {
    const order = view.descending ? "descending" : "ascending";
    header.setAttribute("aria-sort", header.dataset.key === view.key ? order : "none");
  }
  $("#table tbody").replaceChildren();
  showMore();
}

function showMore() {
  const body = $("#table tbody");
  const added = view.matches.slice(body.rows.length, body.rows.length + PAGE).map(tableRow);
  body.append(...added);
  const [shown, total] = [body.rows.length, view.matches.length];
  $("#more").hidden = shown === total;
  $("#count").textContent = total ? `${shown.toLocaleString("en")} of ${total.toLocaleString("en")}` : "No case matches.";
  return added;
}

function tableRow(row) {
  const move = row.move && el("span", { className: `move ${row.move}` }, row.move);
  return el(
    "tr",
    { onclick: () => openCase(row) },
    el("td", {}, pill(row.status, row.label)),
    el("td", { className: "case" }, button({}, row.id), move, el("div", { className: "line" }, row.line)),
    el("td", { className: "muted" }, row.category),
    FIGURES.map((key) => el("td", { className: row[key][0] === null ? "muted" : "" }, row[key][1])),
  );
}

// One case

const dialog = $("#case");
let current = null;

async function openCase(row) {
  if (!row) return;
  current = row;
  const details = await detailsOf(row);
  if (current !== row) return; // another was asked for meanwhile
  $("#case-title").replaceChildren(pill(row.status, row.label), row.id, el("small", {}, row.category));
  showAttempt(row, details, details.attempts.find((attempt) => !isFine(attempt)) ?? details.attempts[0]);
  if (!dialog.open) dialog.showModal();
  $("#case-body").scrollTop = 0;
  $("#case-body").focus();
  history.replaceState(null, "", `#case=${encodeURIComponent(row.id)}`);
}

function showAttempt(row, details, attempt) {
  const flip = $$(".flip").find((node) => node.dataset.case === row.id);
  const body = el(
    "div",
    {},
    details.attempts.length > 1 && attemptTabs(row, details, attempt),
    el("dl", { className: "facts" }, attempt.facts.map(([name, value]) => el("div", {}, term(name, value)))),
    attempt.error && el("p", { className: `problem ${attempt.status}` }, attempt.error),
    section("Scores", attempt.scores.map(scoreLine)),
    attempt.exchanges.map(exchange),
    attempt.state && exchange(attempt.state),
    flip && section("Against the baseline", [flip.querySelector(".pair").cloneNode(true)]),
    section("Trace", [...attempt.notes.map((note) => el("p", { className: "muted" }, note)), ...attempt.spans.map(span)]),
    attempt.traceback && section("Traceback", [el("pre", {}, attempt.traceback)]),
    section("About this case", blocks(details.about)),
  );
  $("#case-body").replaceChildren(body);
}

function attemptTabs(row, details, shown) {
  const tabs = details.attempts.map((attempt) => {
    const onclick = () => {
      showAttempt(row, details, attempt);
      $(".attempts [aria-pressed=true]").focus();
    };
    const tab = button({ onclick, title: attempt.label }, el("span", { className: `key ${attempt.status}` }, attempt.name));
    tab.setAttribute("aria-pressed", attempt === shown);
    return tab;
  });
  return el("div", { className: "attempts" }, tabs);
}

const term = (name, value) => [el("dt", {}, name), el("dd", {}, value)];
const section = (title, nodes) => nodes.length > 0 && el("section", {}, el("h3", {}, title), nodes);
const blocks = (parts) => parts.flatMap(([label, text]) => [el("h5", {}, label), el("pre", {}, text)]);

function scoreLine({ name, value, status, reason }) {
  return el("div", { className: "score" }, pill(status, value), el("b", {}, name), el("span", {}, reason));
}

function exchange({ title, input, expected, actual }) {
  const side = (name, parts) =>
    el("div", {}, el("h4", {}, name), parts.length ? blocks(parts) : el("p", { className: "muted" }, "Nothing"));
  return section(title, [
    input !== null && el("pre", {}, input),
    el("div", { className: "pair" }, side("Expected", expected), side("Actual", actual)),
  ]);
}

function span({ kind, name, problem, depth, bar: [start, length], time, parts }) {
  const cells = [
    el(
      "span",
      { className: "name", style: `--depth: ${Math.min(depth, 8)}` },
      el("small", {}, kind),
      problem && pill("failed", problem),
      name,
    ),
    el("span", { className: "track" }, el("i", { style: `left: ${start * 100}%; width: ${length * 100}%` })),
    el("span", { className: "time" }, time),
  ];
  const className = `span ${kind} ${problem ? "failed" : ""}`;
  if (!parts.length) return el("div", { className }, el("div", { className: "head" }, cells));
  return el("details", { className }, el("summary", { className: "head" }, cells), el("div", {}, blocks(parts)));
}

const step = (by) => openCase(view.matches[view.matches.indexOf(current) + by]);
const openById = (id) => openCase(rows.find((row) => row.id === id));
const openLinked = () => openById(new URLSearchParams(location.hash.slice(1)).get("case"));

// Controls

for (const [name, test] of Object.entries(FILTERS)) {
  const total = rows.filter(test).length;
  const onclick = () => {
    view.filter = name;
    refresh();
  };
  if (total) $("#filters").append(button({ value: name, onclick }, name, el("small", {}, total.toLocaleString("en"))));
}

for (const name of new Set(rows.map((row) => row.category))) $("#category").add(new Option(name, name));
$("#category").hidden = $("#category").length < 3;
$("#category").onchange = $("#search").oninput = refresh;

for (const header of $$("#table th")) {
  header.onclick = () => {
    const { key } = header.dataset;
    view.descending = key === view.key ? !view.descending : FIGURES.includes(key) && key !== "score";
    view.key = key;
    refresh();
  };
}

for (const bar of $$("[data-category]")) {
  bar.onclick = () => {
    $("#category").value = bar.dataset.category;
    refresh();
    $("#cases").scrollIntoView();
  };
}

for (const flip of $$(".flip")) flip.querySelector("button").onclick = () => openById(flip.dataset.case);

$("#more").onclick = () => showMore()[0].querySelector("button").focus();
$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#close").onclick = () => dialog.close();
dialog.onclick = (event) => {
  if (event.target === dialog) dialog.close(); // the backdrop
};
dialog.onclose = () => history.replaceState(null, "", "#");
window.onhashchange = openLinked;

$("#theme").onclick = () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
};

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const by = { j: 1, k: -1 }[event.key];
  if (by && dialog.open) {
    step(by);
  } else if (by) {
    const names = $$("#table td button");
    names[Math.max(0, names.indexOf(document.activeElement) + by)]?.focus();
  } else if (event.key === "/" && !dialog.open) {
    event.preventDefault();
    $("#search").focus();
  }
};

refresh();
openLinked();
