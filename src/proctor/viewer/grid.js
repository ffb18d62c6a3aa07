start({ rows: $$("script.rows").flatMap((script) => JSON.parse(script.textContent)), details: askDetails });
