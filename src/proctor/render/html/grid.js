// The grid of cases by variants. Each cell opens in the panel of case.js.

const PAGE = 100;
let rows = [];

const FILTERS = {
  All: () => true,
  Disagree: (row) => row.ran.some((cell) => cell.rate !== row.ran[0].rate),
  "None passed": (row) => row.ran.every((cell) => cell.rate === 0),
};
const view = { filter: "All", matches: [] };

function refresh() {
  const words = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  view.matches = rows.filter(FILTERS[view.filter]).filter((row) => words.every((word) => row.text.includes(word)));
  for (const chip of $$("#filters button")) chip.setAttribute("aria-pressed", chip.value === view.filter);
  $("#grid tbody").replaceChildren();
  showMore();
}

function showMore() {
  const body = $("#grid tbody");
  body.append(...view.matches.slice(body.rows.length, body.rows.length + PAGE).map(gridRow));
  const [shown, total] = [body.rows.length, view.matches.length];
  $("#more").hidden = shown === total;
  $("#count").textContent = total ? `${shown.toLocaleString("en")} of ${total.toLocaleString("en")}` : "No case matches.";
}

function gridRow(row) {
  const cells = row.cells.map((cell) => {
    if (!cell) return el("td", { className: "muted" }, "not run");
    return el("td", {}, button({ onclick: () => openCase(cell) }, pill(cell.status, cell.label), cell.answer));
  });
  return el("tr", {}, el("td", {}, el("b", {}, row.name), el("div", { className: "muted" }, row.question)), cells);
}

function step(by) {
  const cells = view.matches.flatMap((row) => row.ran);
  openCase(cells[cells.indexOf(current) + by]);
}

$("#search").oninput = refresh;
$("#more").onclick = showMore;
document.onkeydown = (event) => {
  const by = { j: 1, k: -1 }[event.key];
  if (by && dialog.open && !(event.ctrlKey || event.metaKey || event.altKey)) step(by);
};

function start(from) {
  source = from;
  rows = source.rows;
  for (const row of rows) {
    row.ran = row.cells.filter(Boolean).map((cell) => Object.assign(cell, { id: row.id, name: row.name }));
    row.text = [row.id, row.question, ...row.ran.map((cell) => cell.answer)].join("\n").toLowerCase();
  }
  for (const [name, test] of Object.entries(FILTERS)) {
    const onclick = () => {
      view.filter = name;
      refresh();
    };
    $("#filters").append(button({ value: name, onclick }, name, el("small", {}, `${rows.filter(test).length}`)));
  }
  refresh();
  openCase(rows.find((row) => row.id === new URLSearchParams(location.hash.slice(1)).get("case"))?.ran[0]);
}
