// The panel that shows one case, for any page that defines `step`.

const isFine = ({ status }) => status === "passed" || status === "collected";
const dialog = $("#case");
let source = null;
let current = null;

async function openCase(row) {
  if (!row) return;
  current = row;
  const details = await source.details(row);
  if (current !== row) return; // another was asked for meanwhile
  $("#case-title").replaceChildren(pill(row.status, row.label), row.name, el("small", {}, row.category));
  showAttempt(row, details, details.attempts.find((attempt) => !isFine(attempt)) ?? details.attempts[0]);
  if (!dialog.open) dialog.showModal();
  $("#case-body").scrollTop = 0;
  $("#case-body").focus();
  history.replaceState(null, "", `#case=${encodeURIComponent(row.id)}`);
}

function showAttempt(row, details, attempt) {
  const flip = $$(".flip").find((node) => node.dataset.case === row.name);
  const body = el(
    "div",
    {},
    details.attempts.length > 1 && attemptTabs(row, details, attempt),
    el("dl", { className: "facts" }, attempt.facts.map(([name, value]) => el("div", {}, term(name, value)))),
    attempt.error && el("p", { className: `problem ${attempt.status}` }, attempt.error),
    section("Scores", attempt.scores.map(scoreLine)),
    attempt.exchanges.map(exchange),
    attempt.state && exchange(attempt.state),
    flip && section("Against the baseline", [flip.querySelector(".pair").cloneNode(true)]),
    section("Trace", [...attempt.notes.map((note) => el("p", { className: "muted" }, note)), ...attempt.spans.map(span)]),
    attempt.traceback && section("Traceback", [el("pre", {}, attempt.traceback)]),
    section("About this case", blocks(details.about)),
  );
  $("#case-body").replaceChildren(body);
  const { number, repeat, is_confirmation: isConfirmation } = attempt;
  const detail = { caseId: row.id, number, repeat, isConfirmation, row, attempt };
  document.dispatchEvent(new CustomEvent("attemptshown", { detail }));
}

function attemptTabs(row, details, shown) {
  const tabs = details.attempts.map((attempt) => {
    const onclick = () => {
      showAttempt(row, details, attempt);
      $(".attempts [aria-pressed=true]").focus();
    };
    const tab = button({ onclick, title: attempt.label }, el("span", { className: `key ${attempt.status}` }, attempt.name));
    tab.setAttribute("aria-pressed", attempt === shown);
    return tab;
  });
  return el("div", { className: "attempts" }, tabs);
}

const term = (name, value) => [el("dt", {}, name), el("dd", {}, value)];
const section = (title, nodes) => nodes.length > 0 && el("section", {}, el("h3", {}, title), nodes);
const blocks = (parts) => parts.flatMap(([label, text]) => [el("h5", {}, label), el("pre", {}, text)]);

function scoreLine({ name, value, status, reason }) {
  return el("div", { className: "score" }, pill(status, value), el("b", {}, name), el("span", {}, reason));
}

function exchange({ title, input, expected, actual }) {
  const side = (name, parts) =>
    el("div", {}, el("h4", {}, name), parts.length ? blocks(parts) : el("p", { className: "muted" }, "Nothing"));
  return section(title, [
    input !== null && el("pre", {}, input),
    el("div", { className: "pair" }, side("Expected", expected), side("Actual", actual)),
  ]);
}

function span({ kind, name, problem, depth, bar: [start, length], time, parts }) {
  const cells = [
    el(
      "span",
      { className: "name", style: `--depth: ${Math.min(depth, 8)}` },
      el("small", {}, kind),
      problem && pill("failed", problem),
      name,
    ),
    el("span", { className: "track" }, el("i", { style: `left: ${start * 100}%; width: ${length * 100}%` })),
    el("span", { className: "time" }, time),
  ];
  const className = `span ${kind} ${problem ? "failed" : ""}`;
  if (!parts.length) return el("div", { className }, el("div", { className: "head" }, cells));
  return el("details", { className }, el("summary", { className: "head" }, cells), el("div", {}, blocks(parts)));
}

$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#close").onclick = () => dialog.close();
dialog.onclick = (event) => {
  if (event.target === dialog) dialog.close(); // the backdrop
};
dialog.onclose = () => history.replaceState(null, "", "#");
