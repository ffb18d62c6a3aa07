// The panel of a served page: where its details come from, and the link to the case's history.

async function askDetails(row) {
  const query = { run: runOf(row), case: row.id, base: served.base ?? "" };
  return (await ask("/api/details", query)).json();
}

document.addEventListener("attemptshown", ({ detail: { row } }) => {
  const href = `/case?${new URLSearchParams({ suite: served.suites[runOf(row)], id: row.id })}`;
  $(".history-link")?.remove();
  $("#case-title").after(el("a", { className: "history-link", href, title: "This case in other runs" }, "History"));
});
