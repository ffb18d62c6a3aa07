// The panel that shows one case.

const isFine = ({ status }) => status === "passed" || status === "collected";
const dialog = $("#case");

/** Shows the first attempt that failed, unless `index` names another. */
function showCase(row, details, index) {
  const { attempts } = details;
  showAttempt(row, details, attempts[index] ?? attempts.find((attempt) => !isFine(attempt)) ?? attempts[0]);
}

function fillPanel(row, ...body) {
  // The focus stays on a button such as Next, so that it can be pressed again.
  const losesFocus = !dialog.open || $("#case-body").contains(document.activeElement);
  $("#case-title").replaceChildren(pill(row.status, row.label), el("bdi", {}, row.name), el("small", {}, row.category));
  $("#case-body").replaceChildren(el("div", {}, body));
  if (!dialog.open) dialog.showModal();
  $("#case-body").scrollTop = 0;
  if (losesFocus) $("#case-body").focus();
}

function showAttempt(row, details, attempt) {
  fillPanel(
    row,
    details.attempts.length > 1 && attemptTabs(row, details, attempt),
    el("dl", { className: "facts" }, attempt.facts.map(([name, value]) => el("div", {}, term(name, value)))),
    attempt.error && el("p", { className: `problem ${attempt.status}` }, attempt.error),
    section("Scores", attempt.scores.map(scoreLine)),
    attempt.exchanges.map((each) => exchange(each, !isFine(attempt))),
    attempt.state && exchange(attempt.state),
    attempt.against && against(attempt),
    section("Trace", traceOf(details, attempt)),
    attempt.traceback && section("Traceback", [el("pre", {}, attempt.traceback)]),
    section("About this case", blocks(details.about)),
  );
  if ($(".span.marked")) $("#case-body .facts").after(linkToStep(attempt.against.step));
  document.dispatchEvent(new CustomEvent("attemptshown", { detail: { row, attempt, details } }));
}

function attemptTabs(row, details, shown) {
  const tabs = details.attempts.map((attempt) => {
    const onclick = () => {
      showAttempt(row, details, attempt);
      $(".attempts [aria-pressed=true]").focus();
    };
    return button({ onclick, ariaPressed: attempt === shown }, attempt.name, " ", pill(attempt.status, attempt.label));
  });
  return el("div", { className: "attempts" }, tabs);
}

const term = (name, value) => [el("dt", {}, name), el("dd", {}, value)];
const section = (title, nodes) => nodes.length > 0 && el("section", {}, el("h3", {}, title), nodes);

function scoreLine({ name, value, status, reason }) {
  return el("div", { className: "score" }, pill(status, value), el("b", {}, name), el("span", {}, reason));
}

function exchange({ title, problem, input, expected, actual }, marksDifferences) {
  const side = (name, parts) => el("div", {}, el("h4", {}, name), parts.length ? blocks(parts) : muted("Nothing"));
  const [wanted, got] = [new Map(expected), new Map(actual)];
  for (const [label, text] of wanted) {
    if (!marksDifferences || !differsLate(text, got.get(label))) continue;
    const runs = diffWords(text, got.get(label));
    wanted.set(label, markedText(runs.filter(([, where]) => where !== "new")));
    got.set(label, markedText(runs.filter(([, where]) => where !== "old")));
  }
  const sides = [wanted.size > 0 && side("Expected", [...wanted]), side("Actual", [...got])];
  return section(
    [title, problem && pill("failed", problem)],
    [input !== null && el("pre", {}, input), el("div", { className: "pair" }, sides)],
  );
}

/** Whether two texts agree for so long that a reader would not find where they differ. */
const differsLate = (first, second) => second && first !== second && first.slice(0, 60) === second.slice(0, 60);

function against({ status, against: { step, outlines, baseline_status } }) {
  const line = ({ step, text, kind }) => {
    const item = el("li", { className: kind }, text);
    item.dataset.step = step ?? "";
    return item;
  };
  const side = (title, tone, lines) =>
    el("div", { className: `outline ${tone}` }, el("h4", {}, title), el("ol", {}, lines.map(line)));
  const sides = [side("Baseline", baseline_status, outlines[0]), side("This attempt", status, outlines[1])];
  return section("Against the baseline", [
    !step && muted("It took the same steps, and ended in the same way."),
    el("div", { className: "pair" }, sides),
  ]);
}

function linkToStep(step) {
  const onclick = () => {
    const target = $(".span.deciding") ?? $(".span.marked");
    target.scrollIntoView();
    (target.querySelector("summary") ?? target).focus({ preventScroll: true });
  };
  const link = button({ className: "link", onclick }, "Show it in the trace");
  return el("p", {}, `It parts from the baseline at step ${step}. `, link);
}
