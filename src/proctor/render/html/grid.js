// The grid of cases by variants, as list.js draws it. Each cell is a case to open.

const casesOf = (row) => row.cells.filter(Boolean);

const FILTERS = {
  All: () => true,
  Disagree: (row) => new Set(casesOf(row).map((cell) => cell.rate)).size > 1,
  "None passed": (row) => casesOf(row).every((cell) => cell.rate === 0),
};
const CONTROLS = {};

const searchText = (row) => [row.name, row.question, ...casesOf(row).map((cell) => cell.answer)].join("\n");
const isChosen = () => true;
const compareRows = () => 0;

function drawRow(row) {
  const cells = row.cells.map((cell, column) => {
    const answer = cell && caseButton(cell, pill(cell.status, cell.label), el("bdi", {}, cell.answer));
    const node = el("td", { className: cell ? "" : "muted" }, answer ?? "not run");
    node.dataset.variant = $("#grid thead tr").cells[column + 1].textContent; // a phone has no columns
    return node;
  });
  const question = el("div", { className: "muted", dir: "auto" }, row.question);
  return el("tr", {}, el("td", {}, el("b", {}, row.name), question), cells);
}

document.addEventListener("rowsput", ({ detail }) => {
  for (const row of detail) for (const cell of casesOf(row)) Object.assign(cell, { id: row.id, name: row.name });
});
