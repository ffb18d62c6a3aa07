// What the served pages of cases share. `served` holds the facts that the server wrote into this one.

/** The key of the run that a row, or a cell of the grid, is from. */
const runOf = (row) => served.run ?? served.variants[row.variant];

/** Promises the response, or fails with the server's own words. */
async function ask(path, query, options) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The viewer does not answer. Start it again with: proctor view");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const askDetails = async (row) => (await ask("/api/details", { run: runOf(row), case: row.id })).json();
