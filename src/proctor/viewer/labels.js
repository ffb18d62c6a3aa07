// Labelling, at the foot of the case panel. A label counts as saved only once the server says that it is on the disk.
{
  const SAVE_SECONDS = 15;
  const STORAGE = `proctor-labels:${location.pathname}`;
  const hasTable = "run" in served;

  // An entry is one answer: the server's `label` and its `version`, and what this tab holds beside them.
  //   wanted   a label that is not saved yet. null takes the label back
  //   editor   text that is being typed
  //   problem  why the last save failed
  //   theirs   the label that someone else saved first
  const entries = new Map(readKept());
  const saves = new Map();
  let undoable = [];
  const taken = new WeakSet();
  let shown = null;
  let shownRow = null;
  let shownBody = null;
  let message = "";
  let missed = ""; // unlike `message`, it is still there when the next case has opened

  const labelOf = (entry) => (entry.wanted === undefined ? entry.label : entry.wanted);
  const isUnsaved = (entry) => entry.wanted !== undefined || Boolean(entry.editor?.isChanged);
  const hasVerdict = (label) => typeof label?.passed === "boolean";

  // What is not saved outlives a reload of the tab.

  function readKept() {
    try {
      const kept = JSON.parse(sessionStorage.getItem(STORAGE)) ?? [];
      for (const [, entry] of kept) if (entry.wanted !== undefined) entry.problem ??= "The page was reloaded first.";
      return kept;
    } catch {
      return [];
    }
  }

  function keep() {
    try {
      sessionStorage.setItem(STORAGE, JSON.stringify([...entries].filter(([, entry]) => isUnsaved(entry))));
    } catch {} // Storage may be full or switched off. The warning on leaving still stands.
  }

  addEventListener("beforeunload", (event) => {
    if ([...entries.values()].some(isUnsaved)) event.preventDefault();
  });

  // Saving

  function change(entry, label) {
    undoable.push({ entry, row: shownRow, label: labelOf(entry) });
    want(entry, label);
  }

  function want(entry, label) {
    entry.wanted = label;
    message = "";
    if (!entry.theirs) save(entry);
    draw();
  }

  /** One request at a time for an answer, so that each names the version that the last one left. */
  function save(entry) {
    if (saves.has(entry)) return;
    entry.problem = null;
    const done = () => {
      saves.delete(entry);
      draw();
    };
    saves.set(entry, send(entry).catch((error) => (entry.problem = error.message)).then(done));
  }

  async function send(entry) {
    while (entry.wanted !== undefined) {
      const { attempt, wanted: label, version: seen } = entry;
      const body = JSON.stringify({ attempt, label, seen });
      const signal = AbortSignal.timeout(SAVE_SECONDS * 1000);
      const response = await ask("/api/labels", { run: entry.run }, { method: "POST", body, signal });
      const { isSaved, ...stored } = await response.json();
      if (!isSaved) {
        entry.theirs = stored;
        throw new Error("Another tab has changed this label.");
      }
      accept(entry, stored);
      if (entry.wanted === label) delete entry.wanted;
    }
  }

  function accept(entry, { label, version }) {
    Object.assign(entry, { label, version, theirs: null });
    const key = caseKey(entry.run, entry.attempt.case_id);
    const verdicts = progress.get(key) ?? Array(entry.attempts).fill(null);
    verdicts[entry.position] = label?.passed ?? null;
    progress.set(key, verdicts);
    markRows();
    if (!dialog.open) relist();
  }

  function retry(entry) {
    if (entry.theirs) accept(entry, entry.theirs);
    save(entry);
    draw();
  }

  function discard(entry) {
    if (entry.theirs) {
      accept(entry, entry.theirs);
      undoable = undoable.filter((each) => each.entry !== entry); // To undo those would replace theirs after all.
    }
    delete entry.wanted;
    entry.problem = entry.editor = null;
    draw();
  }

  // Which cases are labelled

  /** By case, the label of each attempt: true for pass, false for fail, or null. A case that is missing has none. */
  const progress = new Map();
  const caseKey = (run, id) => JSON.stringify([run, id]);
  const verdictsOf = (row) => progress.get(caseKey(runOf(row), row.id)) ?? [null];
  const isGiven = (verdict) => verdict !== null;

  let listedSignature = null;

  /** The filters change only while the panel is closed, so that the open case stays in its list. */
  function relist() {
    if (!hasTable) return;
    const listed = new Map([...progress].map(([key, verdicts]) => [JSON.parse(key)[1], [...verdicts]]));
    const signature = JSON.stringify([...listed].filter(([, verdicts]) => verdicts.some(isGiven)).sort());
    if (signature === listedSignature) return;
    listedSignature = signature;
    FILTERS.Labelled = (row) => listed.get(row.id)?.some(isGiven);
    FILTERS.Unlabelled = (row) => listed.get(row.id)?.includes(null) ?? true;
    if (source) refresh();
  }

  function markRows() {
    for (const mark of $$(".labelled")) mark.remove();
    for (const [key, opener] of openers) {
      const [id, variant] = JSON.parse(key);
      const verdicts = verdictsOf({ id, variant });
      const given = verdicts.filter(isGiven);
      if (!given.length) continue;
      const kinds = [given.includes(true) && "pass", given.includes(false) && "fail"].filter(Boolean).join(" and ");
      const share = verdicts.length > 1 ? `, ${given.length} of ${verdicts.length}` : "";
      opener.after(el("span", { className: "labelled" }, `labelled ${kinds}${share}`));
    }
  }

  document.addEventListener("rowsdrawn", markRows);

  async function readProgress() {
    for (const run of hasTable ? [served.run] : Object.values(served.variants)) {
      const cases = await (await ask("/api/labels", { run })).json();
      const open = shown && dialog.open && caseKey(shown.run, shown.attempt.case_id);
      for (const key of progress.keys()) if (key !== open && JSON.parse(key)[0] === run) progress.delete(key);
      for (const [id, verdicts] of cases) progress.set(caseKey(run, id), verdicts);
    }
    markRows();
    if (!dialog.open) relist();
  }

  // Moving

  /** Labelling keys do nothing meanwhile, since they would land on an answer that is about to be hidden. */
  async function moving(move) {
    bar.ariaBusy = true;
    try {
      await move();
    } catch (error) {
      message = error.message;
    } finally {
      bar.ariaBusy = false;
      draw();
    }
  }

  async function nextUnlabelled() {
    const [from, row] = [shown, shownRow];
    if (saves.has(from)) {
      await saves.get(from);
      if (from.problem || current !== row) return;
    }
    const sibling = verdictsOf(row).indexOf(null, from.position + 1);
    if (sibling >= 0) return openCase(row, sibling);
    let isFound = await openUnlabelled();
    if (!isFound) {
      await readProgress(); // A run that is going may have more attempts by now.
      isFound = !current || (await openUnlabelled());
    }
    if (!isFound) message = "Every answer in the list is labelled.";
    else if (shown === from) message = "This is the last unlabelled answer in the list.";
  }

  /** The first after the open case, going round the end of the list. False if there is none. */
  async function openUnlabelled() {
    const cases = listedCases();
    const after = indexIn(cases, current) + 1;
    for (const row of [...cases.slice(after), ...cases.slice(0, after)]) {
      // Opening a case reads its labels again, and another tab may have got there first.
      for (let position; (position = verdictsOf(row).indexOf(null)) >= 0; ) {
        await openCase(row, position);
        if (current !== row || !shown || verdictsOf(row)[position] === null) return true;
      }
    }
    return false;
  }

  async function undo() {
    const last = undoable.pop();
    if (!last) return void (message = "There is nothing to undo.");
    want(last.entry, last.label);
    await saves.get(last.entry);
    if (current && shown !== last.entry) await openCase(last.row, last.entry.position);
  }

  // Editing

  function mark(passed) {
    const { note = "", correction = null, turn = null } = labelOf(shown) ?? {};
    change(shown, passed ? { passed, note } : { passed, note, correction, turn });
  }

  function edit(field) {
    const label = labelOf(shown);
    const turn = shown.turns ? (label?.turn ?? shown.lastTurn) : null;
    const text = label?.[field] ?? (field === "note" ? "" : answerAt(turn));
    shown.editor ??= { field, text, turn };
    draw();
    $("#label-text").focus();
    if (field === "correction" && !shown.editor.isChanged) $("#label-text").select();
  }

  const answerAt = (turn) => shown.answers[(turn ?? 1) - 1] ?? "";

  function commit(entry) {
    const { field, text, turn } = entry.editor;
    const correction = text.trim() ? { passed: false, correction: text, turn } : { correction: null, turn: null };
    closeEditor(entry);
    change(entry, { ...labelOf(entry), ...(field === "note" ? { note: text } : correction) });
  }

  function closeEditor(entry) {
    entry.editor = null;
    draw();
    $("#case-body").focus();
  }

  const ACTIONS = {
    p: { name: "Pass", run: () => mark(true), isOn: (label) => label?.passed === true },
    f: { name: "Fail", run: () => mark(false), isOn: (label) => label?.passed === false },
    n: { name: "Note", run: () => edit("note") },
    c: { name: "Correct", run: () => edit("correction"), isOff: () => !shown.canCorrect },
    x: { name: "Clear", run: () => change(shown, null), isOff: () => !labelOf(shown) },
    u: { name: "Undo", run: () => moving(undo) },
    ".": { name: "Next unlabelled", run: () => moving(nextUnlabelled) },
  };

  function act(key) {
    if (current !== shownRow || bar.ariaBusy === "true") {
      if (ACTIONS[key].isOn) missed = `${ACTIONS[key].name} was not saved: it was pressed before a case had opened.`;
    } else if (shown && !ACTIONS[key].isOff?.()) {
      missed = "";
      ACTIONS[key].run();
    }
    draw();
  }

  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (event.target.matches("input, select, textarea")) return;
    if (event.key === "r") {
      troubled().filter(retriesByKey).forEach(retry);
    } else if (dialog.open && Object.hasOwn(ACTIONS, event.key)) {
      event.preventDefault();
      act(event.key);
    }
  });

  // Drawing

  const isInView = (entry) => entry === shown && dialog.open;
  const isLeftBehind = (entry) => entry.editor?.isChanged && !isInView(entry);
  const troubled = () => [...entries.values()].filter((entry) => entry.problem || isLeftBehind(entry));
  /** A key replaces another tab's label only while its answer is in view. */
  const retriesByKey = (entry) => entry.problem && (!entry.theirs || isInView(entry));
  const actions = (...children) => el("div", { className: "actions" }, children);
  const keyed = (key, name, onclick) =>
    button({ onclick, ariaKeyShortcuts: key }, name, key && el("kbd", { ariaHidden: true }, key));

  const controls = Object.entries(ACTIONS).map(([key, { name }]) => keyed(key, name, () => act(key)));
  const state = el("span", { id: "label-state", role: "status" });
  const toolbar = actions(controls);
  const summary = el("div", { id: "label" });
  const editorBox = el("div", { id: "label-editor" });
  const trouble = el("div", { id: "label-trouble", role: "alert" });
  const head = el("div", { className: "now" }, summary, state);
  const bar = el("section", { id: "labelling", ariaLabel: "Label" }, head, editorBox, toolbar);
  $("#case-slot").append(bar);

  function described(label) {
    const part = (name, text) => text && el("p", {}, el("small", {}, name), el("span", { dir: "auto" }, text));
    const verdict = label?.passed ? pill("passed", "LABELLED PASS") : pill("failed", "LABELLED FAIL");
    return [
      hasVerdict(label) ? verdict : pill("none", "NOT LABELLED"),
      part("Note", label?.note),
      part(label?.turn ? `Turn ${label.turn} should be` : "Should be", label?.correction),
    ].filter(Boolean);
  }

  function troubleWith(entry) {
    const version = (name, label) => el("div", { className: "version" }, el("small", {}, name), described(label));
    const why = entry.problem ?? "Open it again to finish this text.";
    return el(
      "div",
      {},
      el("p", { className: "why" }, el("b", {}, `Not saved: ${entry.name}. `), why),
      entry.theirs && version("Theirs", entry.theirs.label),
      entry.problem ? version("Yours", entry.wanted) : el("pre", { dir: "auto" }, entry.editor.text),
      actions(
        entry.problem && keyed(retriesByKey(entry) ? "r" : null, entry.theirs ? "Replace theirs" : "Try again", () => retry(entry)),
        keyed(null, entry.theirs ? "Keep theirs" : "Discard", () => discard(entry)),
      ),
    );
  }

  function editorFor(entry) {
    const { editor } = entry;
    const name = editor.field === "note" ? "Note" : "Corrected answer";
    const text = el("textarea", { id: "label-text", value: editor.text, rows: 3, dir: "auto", ariaLabel: name });
    text.oninput = () => {
      Object.assign(editor, { text: text.value, isChanged: true });
      keep();
    };
    const turns = editor.field === "correction" && entry.turns > 1 && el("select", { ariaLabel: "Turn" });
    if (turns) {
      for (let turn = 1; turn <= entry.turns; turn++) turns.add(new Option(`Turn ${turn}`, turn, false, turn === editor.turn));
      turns.onchange = () => {
        editor.turn = Number(turns.value);
        if (!editor.isChanged) text.value = editor.text = answerAt(editor.turn);
      };
    }
    const onkeydown = (event) => {
      const isSave = event.key === "Enter" && !event.shiftKey && event.target === text;
      if (event.isComposing) return;
      event.stopPropagation();
      if (!isSave && event.key !== "Escape") return;
      event.preventDefault();
      (isSave ? commit : closeEditor)(entry);
    };
    const buttons = [keyed("Enter", "Save", () => commit(entry)), keyed("Esc", "Cancel", () => closeEditor(entry))];
    const hint = el("small", {}, "Shift+Enter for a new line");
    return el("div", { onkeydown }, actions(el("b", {}, name), turns), text, actions(buttons, hint));
  }

  let drawnEditor = null;
  let drawnTrouble = "";

  function draw() {
    keep();
    // Redrawn only when they change, so that typing and focus are not disturbed.
    const now = JSON.stringify([troubled(), dialog.open, troubled().indexOf(shown)]);
    if (now !== drawnTrouble) trouble.replaceChildren(...troubled().map(troubleWith));
    drawnTrouble = now;
    if (dialog.open && !bar.contains(trouble)) bar.prepend(trouble);
    if (!dialog.open && trouble.parentNode !== document.body) document.body.append(trouble);
    const editor = shown?.editor ?? null;
    if (editor !== drawnEditor) editorBox.replaceChildren(...(editor ? [editorFor(shown)] : []));
    drawnEditor = editor;
    summary.hidden = Boolean(shown?.theirs); // Both labels are in view already.
    toolbar.hidden = !shown || Boolean(editor);
    if (!shownBody) summary.replaceChildren();
    if (!shown) return state.replaceChildren();

    const label = shown.problem && !shown.theirs ? shown.label : labelOf(shown);
    summary.replaceChildren(...described(label));
    Object.values(ACTIONS).forEach(({ isOn, isOff }, index) => {
      if (isOn) controls[index].ariaPressed = isOn(label);
      controls[index].ariaDisabled = Boolean(isOff?.());
    });
    const done = [...progress.values()].flat().filter(isGiven).length;
    const total = `${done.toLocaleString("en")} labelled`;
    if (shown.problem) state.textContent = "Not saved";
    else if (saves.has(shown)) state.textContent = "Saving…";
    else state.textContent = missed || message || (label && !editor ? `Saved · ${total}` : total);
  }

  document.addEventListener("attemptshown", ({ detail: { row, attempt, details } }) => {
    const { labelling } = attempt;
    [shown, shownRow, shownBody, message] = [null, row, $("#case-body > div"), ""];
    if (labelling.problem) {
      draw();
      return summary.replaceChildren(el("p", { className: "problem failed" }, labelling.problem));
    }
    const { label, version, progress: verdicts, ...facts } = labelling;
    const run = runOf(row);
    const id = JSON.stringify([run, facts.attempt]);
    if (!entries.has(id)) entries.set(id, { run, label, version });
    const name = verdicts.length > 1 ? `${row.name}, ${attempt.name.toLowerCase()}` : row.name;
    shown = Object.assign(entries.get(id), facts, { name, attempts: verdicts.length });
    // The tabs of attempts show the same details again, and by then those are older than what this tab knows.
    if (!taken.has(details)) progress.set(caseKey(run, row.id), verdicts);
    if (!taken.has(attempt) && shown.wanted === undefined && !shown.editor) Object.assign(shown, { label, version });
    taken.add(details).add(attempt);
    draw();
  });

  // A case that cannot be read fills the panel with no event, and must not stand over the last one's label.
  new MutationObserver(() => {
    if (!shownBody || shownBody.isConnected) return;
    shown = shownBody = null;
    draw();
  }).observe($("#case-body"), { childList: true });

  dialog.addEventListener("close", () => {
    relist();
    draw();
  });

  // A failure shows in the panel, where it matters.
  const update = () => readProgress().then(draw, () => {});
  addEventListener("focus", update);
  addEventListener("runchanged", update); // An answer that was tried again has no label.
  relist();
  update();
  draw();
}
