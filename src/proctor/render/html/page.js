// The table of cases. Each row opens in the panel of case.js.

// The table

const rows = new Map();
const PAGE = 100;
const FIGURES = ["score", "steps", "tokens", "cost", "latency"];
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
  view.matches = [...rows.values()]
    .filter(FILTERS[view.filter])
    .filter((row) => selectedIndex === 0 || row.category === category)
    .filter((row) => words.every((word) => haystack(row).includes(word)))
    .sort(compareRows);
  $("#filters").replaceChildren();
  for (const [name, test] of Object.entries(FILTERS)) {
    const total = [...rows.values()].filter(test).length;
    const onclick = () => {
      view.filter = name;
      refresh();
    };
    const ariaPressed = name === view.filter;
    if (total) $("#filters").append(button({ value: name, onclick, ariaPressed }, name, el("small", {}, total.toLocaleString("en"))));
  }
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
    el("td", { className: "case" }, button({}, row.name), move, el("div", { className: "line" }, row.line)),
    el("td", { className: "muted" }, row.category),
    FIGURES.map((key) => el("td", { className: row[key][0] === null ? "muted" : "" }, row[key][1])),
  );
}

const step = (by) => openCase(view.matches[view.matches.indexOf(rows.get(current.id)) + by]);
const openById = (id) => openCase(rows.get(id) ?? [...rows.values()].find((row) => row.name === id));
const openLinked = () => openById(new URLSearchParams(location.hash.slice(1)).get("case"));

// Controls

$("#category").onchange = $("#search").oninput = refresh;

for (const header of $$("#table th")) {
  header.onclick = () => {
    const { key } = header.dataset;
    view.descending = key === view.key ? !view.descending : FIGURES.includes(key) && key !== "score";
    view.key = key;
    refresh();
  };
}

// By delegation, since a server replaces the summary while a run is going.
document.addEventListener("click", ({ target }) => {
  if (target.matches(".flip button")) openById(target.closest(".flip").dataset.case);
  const bar = target.closest("[data-category]");
  if (!bar) return;
  $("#category").value = bar.dataset.category;
  refresh();
  $("#cases").scrollIntoView();
});

$("#more").onclick = () => showMore()[0].querySelector("button").focus();
window.onhashchange = openLinked;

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

/** Adds rows, or replaces those with the same ids. A `note` says that more are to come. */
function putRows(added, note = "") {
  $("#note").textContent = note;
  for (const row of added) rows.set(row.id, row);
  const known = new Set([...$("#category").options].slice(1).map((option) => option.value));
  for (const name of new Set(added.map((row) => row.category))) {
    if (!known.has(name)) $("#category").add(new Option(name, name));
  }
  $("#category").hidden = $("#category").length < 3;
  refresh();
  if (!dialog.open) openLinked();
}

/** A source has the first `rows`, and `details(row)`, which promises what the panel shows. */
function start(from) {
  source = from;
  putRows(source.rows, source.note);
}
