ask("/api/rows", { run: served.run }).then(async (response) => start({ rows: await response.json(), details: askDetails }));
