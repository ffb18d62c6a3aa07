// The tables of runs: searching, choosing runs to compare, and the keys.

const search = $("#search");
const ticked = () => $$("#rows :checked").map((box) => box.value).reverse(); // the oldest first
const visibleRows = () => $$("#rows tr:not([hidden])");

function refresh() {
  if (!search) return;
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const rows = $$("#rows tr");
  for (const row of rows) {
    const text = `${row.textContent} ${row.querySelector(".name").title}`.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const matches = visibleRows().length;
  $("#count").textContent = !rows.length ? "No run yet." : matches ? `${matches} of ${rows.length}` : "No run matches.";

  const keys = ticked();
  const query = keys.length === 2 ? { base: keys[0], run: keys[1] } : keys.map((key) => ["run", key]);
  $("#compare").href = `/${keys.length === 2 ? "compare" : "ranking"}?${new URLSearchParams(query)}`;
  $("#compare").textContent = `${keys.length === 2 ? "Compare" : "Rank"} ${keys.length} runs`;
  $("#compare").hidden = keys.length < 2;
  $("#hint").hidden = keys.length >= 2;
}

document.addEventListener("input", refresh);
window.addEventListener("pageshow", refresh); // after Back, the browser has filled the boxes in again

document.addEventListener("click", ({ target }) => {
  if (target.closest("a, input") || !getSelection().isCollapsed) return;
  (target.closest("td")?.querySelector("input") ?? target.closest("#rows tr")?.querySelector(".open"))?.click();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = visibleRows();
  const row = event.target.closest("#rows tr");
  const move = (by) => rows[Math.max(0, rows.indexOf(row) + by)]?.querySelector(".open").focus();
  const actions =
    event.target === search
      ? { Enter: () => move(1) }
      : {
          j: () => move(1),
          k: () => move(-1),
          x: () => row?.querySelector("input")?.click(),
          c: () => ticked().length >= 2 && $("#compare").click(),
          "/": () => search?.focus(),
        };
  if (!actions[event.key]) return;
  event.preventDefault();
  actions[event.key]();
});

refresh();
if ("stamp" in served) follow([], () => updatePage().then(refresh));
if (served.next) addEventListener("load", () => setTimeout(() => location.replace(served.next + location.hash), 50));
