// The source of a served grid. Its rows are in the page.
{
  const rowsIn = (page) => [...page.querySelectorAll("script.rows")].flatMap((script) => JSON.parse(script.textContent));
  for (const [column, header] of $$("#grid th").slice(1).entries()) {
    header.replaceChildren(el("a", { href: served.columns[column], title: "Its own report" }, header.textContent));
  }
  start({ rows: rowsIn(document), details: askDetails });
  follow(Object.values(served.variants), async () => putRows(rowsIn(await updatePage())));
}
