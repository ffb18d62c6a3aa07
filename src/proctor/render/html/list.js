// The list of cases: its filters, its place in the browser's history, and the keyboard.
// A page defines FILTERS, CONTROLS, `drawRow`, `casesOf`, `searchText`, `isChosen` and `compareRows`.

const PAGE = 100;
const MAX_REVEALED = 2000;
const rows = new Map();
const view = { filter: "All", matches: [], shown: PAGE };
const openers = new Map(); // the button of each case that is drawn, by `keyOf`
const keyOf = ({ id, variant }) => JSON.stringify([id, variant]);
let source = null;
let current = null;
let position = -1; // of the open case when it was last in the list
let goingBack = null;

/**
 * A source has the first `rows`, and `details(row)`, which promises what the panel shows.
 * If more rows are to come, it has a `note` that says so, and `hurry(id)`, which puts that one ahead of its turn.
 */
function start(from) {
  source = from;
  putRows(source.rows, source.note);
}

/** Adds rows, or replaces those with the same ids. A `note` says that more are to come. */
function putRows(added, note = "") {
  for (const row of added) rows.set(row.id, row);
  $("#note").textContent = note;
  document.dispatchEvent(new CustomEvent("rowsput", { detail: added }));
  followAddress();
}

// The list

function refresh() {
  const search = $("#search").value.trim().toLowerCase();
  const words = search.split(/\s+/).filter(Boolean);
  const hasWords = (row) => words.every((word) => (row.haystack ??= searchText(row).toLowerCase()).includes(word));
  const all = [...rows.values()];
  const chosen = all.filter((row) => isChosen(row) && hasWords(row));
  const isNamed = (row) => search !== "" && row.name.toLowerCase() === search;
  const matches = chosen.filter(FILTERS[view.filter] ?? FILTERS.All).sort(compareRows);
  view.matches = [...matches.filter(isNamed), ...matches.filter((row) => !isNamed(row))];

  const focused = [...openers].find(([, node]) => node === document.activeElement);
  drawFilters(all, chosen);
  openers.clear();
  $("#cases tbody").replaceChildren();
  showRows(view.shown);
  if (focused) openers.get(focused[0])?.focus({ preventScroll: true });
}

function drawFilters(all, chosen) {
  const focused = $("#filters :focus")?.value;
  const offered = Object.entries(FILTERS).filter(([name, test]) => name === view.filter || all.some(test));
  const chips = offered.map(([name, test]) => {
    const onclick = () => {
      view.filter = name;
      changeView();
    };
    const total = el("small", {}, chosen.filter(test).length.toLocaleString("en"));
    return button({ value: name, onclick, ariaPressed: name === view.filter }, name, total);
  });
  $("#filters").replaceChildren(...chips);
  chips.find((chip) => chip.value === focused)?.focus({ preventScroll: true });
}

/** Draws the list as far as that many rows, in whole pages. */
function showRows(number) {
  const body = $("#cases tbody");
  view.shown = Math.max(view.shown, Math.ceil(number / PAGE) * PAGE);
  body.append(...view.matches.slice(body.rows.length, view.shown).map(drawRow));
  const [shown, total] = [body.rows.length, view.matches.length];
  $("#more").hidden = shown === total;
  $("#count").textContent = total ? `${shown.toLocaleString("en")} of ${total.toLocaleString("en")}` : "No case matches.";
  document.dispatchEvent(new Event("rowsdrawn"));
}

function caseButton(row, ...children) {
  const node = button({ onclick: () => openCase(row) }, ...children);
  openers.set(keyOf(row), node);
  return node;
}

function focusCase(row) {
  const index = view.matches.findIndex(({ id }) => id === row.id);
  if (index < Math.max(MAX_REVEALED, view.shown + PAGE)) showRows(index + 1);
  openers.get(keyOf(row))?.focus();
}

// The open case

async function openCase(row, attemptIndex) {
  if (!row) return;
  current = row;
  await goingBack;
  let show;
  try {
    const details = await source.details(row);
    show = () => showCase(row, details, attemptIndex);
  } catch (error) {
    show = () => fillPanel(row, el("p", { className: "problem failed" }, `This case cannot be read. ${error.message}`));
  }
  if (current !== row) return; // another was asked for meanwhile, or the panel was closed
  position = indexIn(listedCases(), row);
  say("");
  // Back closes a case that was opened from the list. Stepping from case to case adds nothing to the history.
  if (addressed().has("case")) history.replaceState(history.state, "", address());
  else history.pushState({ isOverList: true }, "", address());
  show();
}

const listedCases = () => view.matches.flatMap(casesOf);
const indexIn = (cases, row) => cases.findIndex(({ id, variant }) => id === row.id && variant === row.variant);

function step(by) {
  const cases = listedCases();
  const index = indexIn(cases, current);
  // One that has left the list, as under a filter of what is still to do, has its follower in its place.
  openCase(cases[index >= 0 ? index + by : position + Math.min(by, 0) + Number(position < 0)]);
}

function closeCase() {
  if (!current) return;
  hideCase();
  if (history.state?.isOverList) {
    goingBack = new Promise((resolve) => addEventListener("popstate", resolve, { once: true }));
    history.back();
  } else {
    history.replaceState(null, "", address());
  }
}

function hideCase() {
  const row = current;
  current = null;
  dialog.close();
  if (row) focusCase(row);
}

function say(text) {
  Object.assign($("#message"), { textContent: text, hidden: !text });
}

// The address, which holds the state of the list and the open case

const STATE = {
  filter: {
    get: () => (view.filter === "All" ? "" : view.filter),
    set: (name) => (view.filter = Object.hasOwn(FILTERS, name) ? name : "All"),
  },
  search: { get: () => $("#search").value, set: (text) => ($("#search").value = text) },
  ...CONTROLS,
};
const addressed = () => new URLSearchParams(location.hash.slice(1));

function address() {
  const list = Object.entries(STATE).map(([name, { get }]) => [name, get()]);
  const open = current ? [["case", current.id], ["variant", current.variant]] : [];
  return `#${new URLSearchParams([...list, ...open].filter(([name, value]) => value || name === "case"))}`;
}

function changeView() {
  view.shown = PAGE;
  say("");
  refresh();
  history.replaceState(null, "", address());
}

function followAddress() {
  const asked = addressed();
  for (const [name, { get, set }] of Object.entries(STATE)) {
    if (get() !== (asked.get(name) ?? "")) set(asked.get(name) ?? "");
  }
  refresh();
  const [id, variant] = [asked.get("case"), asked.get("variant")];
  if (id === null || current || goingBack) return;
  const cases = rows.has(id) ? casesOf(rows.get(id)) : [];
  const row = cases.find((each) => each.variant === variant) ?? cases[0];
  if (row) openCase(row);
  else if ($("#note").textContent) source.hurry(id);
  else say(`This run has no result for a case named “${id.slice(0, 200)}”.`);
}

addEventListener("popstate", () => {
  if (goingBack) return (goingBack = null); // the page is ahead of the address, and the list is as it was
  say("");
  hideCase();
  followAddress();
});

// Controls

$("#search").oninput = changeView;
$("#message").onclick = () => say("");
$("#more").onclick = () => focusCase(casesOf(view.matches[view.shown])[0]);
$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#close").onclick = dialog.oncancel = closeCase;

// Only a press on the backdrop closes the panel: not the second half of a double click, or a drag that ends there.
dialog.onmousedown = ({ target, detail }) => {
  dialog.onclick = (click) => {
    if (target === dialog && click.target === dialog && detail === 1) closeCase();
  };
};

document.onkeydown = (event) => {
  const isForOthers = event.defaultPrevented || event.target.matches("input, select, textarea");
  if (isForOthers || event.ctrlKey || event.metaKey || event.altKey) return;
  const by = { j: 1, k: -1 }[event.key];
  if (by && current) {
    step(by);
  } else if (by) {
    const cases = listedCases();
    const index = [...openers.values()].indexOf(document.activeElement);
    const next = cases[Math.max(0, index + by)];
    if (next) focusCase(next);
  } else if (event.key === "/" && !dialog.open) {
    event.preventDefault();
    $("#search").focus();
  }
};
