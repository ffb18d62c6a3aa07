// A run's table of cases, as list.js draws it, and the links to it from the summary.

const FIGURES = ["score", "steps", "tokens", "cost", "latency"];
const FILTERS = {
  All: () => true,
  Broke: (row) => row.move === "broke",
  Failed: (row) => !isFine(row),
  Errors: (row) => row.has_error,
  Flaky: (row) => row.status === "flaky",
  Fixed: (row) => row.move === "fixed",
  Passed: (row) => row.status === "passed",
};
const collator = new Intl.Collator(undefined, { numeric: true });
const order = { key: "result", descending: false };
let chosenCategory = null;

/** What the address holds beside the filter and the search. Each is empty at its default. */
const CONTROLS = {
  category: { get: () => chosenCategory ?? "", set: (name) => chooseCategory(name || null) },
  sort: {
    get: () => (order.descending ? `-${order.key}` : order.key === "result" ? "" : order.key),
    set: (text) => sortBy(text.replace(/^-/, ""), text.startsWith("-")),
  },
};

const casesOf = (row) => [row];
const searchText = (row) => [row.name, row.category, row.line, row.text].join("\n");
const isChosen = (row) => chosenCategory === null || row.category === chosenCategory;

function sortValue(row) {
  if (order.key === "result") return row.move === "broke" ? 0 : isFine(row) ? 2 : 1;
  if (order.key === "case") return row.name;
  return order.key === "category" ? row.category : row[order.key][0];
}

function compareRows(first, second) {
  const [a, b] = [sortValue(first), sortValue(second)];
  if (a === null || b === null) return (a === null) - (b === null); // unknown comes last either way
  return (typeof a === "string" ? collator.compare(a, b) : a - b) * (order.descending ? -1 : 1);
}

function drawRow(row) {
  const move = row.move && el("span", { className: `move ${row.move}` }, row.move);
  const onclick = ({ target }) => {
    if (!target.closest("button") && getSelection().isCollapsed) openCase(row); // a drag selects text
  };
  return el(
    "tr",
    { onclick },
    el("td", {}, pill(row.status, row.label)),
    el("td", { className: "case" }, caseButton(row, row.name), move, el("div", { className: "line", dir: "auto" }, row.line)),
    el("td", { className: "muted" }, row.category),
    FIGURES.map((key) => el("td", { className: row[key][0] === null ? "muted" : "" }, row[key][1])),
  );
}

function sortBy(key, descending) {
  const headers = $$("#table th");
  Object.assign(order, { key: headers.some((header) => header.dataset.key === key) ? key : "result", descending });
  for (const header of headers) {
    header.ariaSort = header.dataset.key !== order.key ? "none" : descending ? "descending" : "ascending";
  }
}

function chooseCategory(name) {
  chosenCategory = name;
  offerCategories(name === null ? [] : [name]);
  if (name === null) $("#category").selectedIndex = 0;
  else $("#category").value = name;
}

function offerCategories(names) {
  const select = $("#category");
  const known = new Set([...select.options].slice(1).map((option) => option.value));
  for (const name of new Set(names)) if (!known.has(name)) select.add(new Option(name, name));
  select.hidden = select.length < 3 && chosenCategory === null;
}

sortBy("result", false);
document.addEventListener("rowsput", ({ detail }) => offerCategories(detail.map((row) => row.category)));
$("#skip").onclick = () => $("#search").focus();
$("#category").onchange = ({ target }) => {
  chosenCategory = target.selectedIndex ? target.value : null;
  changeView();
};

for (const header of $$("#table th")) {
  header.onclick = () => {
    const { key } = header.dataset;
    sortBy(key, key === order.key ? !order.descending : FIGURES.includes(key) && key !== "score");
    changeView();
  };
}

// By delegation, since a server replaces the summary while a run is going.
document.addEventListener("click", ({ target }) => {
  if (target.matches(".flip button")) {
    const name = target.closest(".flip").dataset.case;
    openCase(rows.get(name) ?? [...rows.values()].find((row) => row.name === name));
  }
  const bar = target.closest("[data-category]");
  if (!bar) return;
  chooseCategory(bar.dataset.category);
  changeView();
  $("#cases").scrollIntoView();
});
