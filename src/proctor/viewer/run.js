// The source of a run's page. Rows come in batches, the worst first, and later only those that have changed.
{
  const hurried = new Set();
  let since = 0;

  async function* linesOf(response) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let piece; !(piece = await reader.read()).done; ) {
      const lines = piece.value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      yield* lines;
    }
  }

  async function readRows(afterFirst) {
    const response = await ask("/api/rows", { run: served.run, id: served.runId, base: served.base, since });
    for await (const line of linesOf(response)) {
      const batch = JSON.parse(line);
      putRows(batch.rows, batch.note ?? "Not every case could be read.");
      if (batch.problem) throw new Error(batch.problem);
      since = batch.end ?? since;
      afterFirst?.();
      afterFirst = null;
    }
  }

  async function hurry(id) {
    if (hurried.has(id)) return;
    hurried.add(id);
    // If this fails, the row still comes in its turn, or the list says why not.
    const row = await ask("/api/row", { run: served.run, base: served.base, case: id }).then((response) => response.json(), () => null);
    if (row && !rows.has(id)) putRows([row], $("#note").textContent);
  }

  start({ rows: [], note: "Reading the cases…", details: askDetails, hurry });
  readRows(() => served.lacksPlots && updatePage().catch(showTrouble)).then(
    () => follow([served.run], () => updatePage().then(() => readRows())),
    (error) => {
      putRows([], "Not every case could be read.");
      showTrouble(error);
    },
  );
}
