// An attempt's trace: its steps by turn, and what each model call was sent, beside what the baseline's was.

const muted = (text) => el("p", { className: "muted" }, text);
const blocks = (parts) =>
  parts.flatMap(([label, text]) => [el("h5", {}, label), text.nodeType ? text : el("pre", {}, text)]);

function traceOf(details, attempt) {
  const calls = withWholePrompts(attempt.calls);
  const before = new Map(withWholePrompts(details.baseline_calls ?? []).map((call) => [call.place, call]));
  for (const call of calls) if (details.baseline_calls && call.place) call.baseline = before.get(call.place) ?? null;

  const marked = attempt.against?.step;
  // The model call that chose the marked step is what a reader came for.
  const deciding = marked && calls.findLast((call) => call.step && call.step <= marked);
  const turns = attempt.exchanges.filter((exchange) => exchange.turn);
  let turn = null;
  const lines = attempt.spans.flatMap((span) => {
    const heading = turns.length > 0 && span.turn !== turn && turnHeading(span.turn, turns[span.turn - 1]);
    turn = span.turn;
    const call = calls[span.call];
    return [heading, spanLine(details, span, call, marked, call && call === deciding)];
  });
  const failed = turns.find((each) => each.problem);
  if (lines.length) {
    if (failed && failed.turn !== turn) lines.push(turnHeading(failed.turn, failed));
    lines.push(spanLine(details, { ...attempt.ending, depth: 0, parts: [] }, null, marked));
  }
  return [...attempt.notes.map(muted), ...lines];
}

function withWholePrompts(calls) {
  const prompts = [];
  return calls.map((call) => {
    const whole = (part) => (Array.isArray(part) ? prompts[part[0]].slice(part[1], part[1] + part[2]) : part);
    prompts.push(call.prompt.flatMap(whole));
    return { ...call, prompt: prompts.at(-1) };
  });
}

function turnHeading(number, exchange) {
  return el("h4", { className: "turn" }, `Turn ${number}`, el("span", { dir: "auto" }, exchange?.input?.slice(0, 300)));
}

function spanLine(details, { kind, name, step, problem, depth, bar, time, parts }, call, marked, isDeciding) {
  const isMarked = Boolean(step) && step === marked;
  const cells = [
    el("span", { className: "number" }, step && String(step)),
    el(
      "span",
      { className: "name", style: `--depth: ${Math.min(depth, 8)}` },
      el("small", {}, kind),
      isMarked && pill("failed", "parts from the baseline"),
      problem && pill("failed", problem),
      call?.baseline && !isSentTheSame(call, call.baseline) && pill("differs", "prompt differs"),
      el("bdi", {}, name),
    ),
    bar && el("span", { className: "track" }, el("i", { style: `left: ${bar[0] * 100}%; width: ${bar[1] * 100}%` })),
    bar && el("span", { className: "time" }, time),
  ];
  const className = `span ${bar ? kind : "ending"} ${problem ? "failed" : ""} ${isMarked ? "marked" : ""}`;
  if (!parts.length) return el("div", { className, tabIndex: -1 }, el("div", { className: "head" }, cells));

  const line = el("details", { className, open: Boolean(isDeciding) }, el("summary", { className: "head" }, cells));
  // Filled when it opens: the prompts of a long trace come to the square of its length.
  const fill = () => {
    const texts = blocks(parts.map(([label, number]) => [label, details.texts[number]]));
    if (line.children.length === 1) line.append(el("div", {}, call && modelCall(details, call), texts));
  };
  line.firstChild.onclick = line.ontoggle = fill;
  if (isDeciding) fill();
  line.classList.toggle("deciding", Boolean(isDeciding));
  return line;
}

function isSentTheSame(call, other) {
  const isAlike = call.settings === other.settings && call.prompt.length === other.prompt.length;
  return isAlike && call.prompt.every((id, at) => id === other.prompt[at]);
}

function modelCall(details, { prompt, settings, reply, baseline }) {
  // A call whose prompt was not recorded tells nothing about what was left out of it.
  const isCompared = baseline?.prompt.length > 0 && prompt.length > 0;
  const sent = diffMessages(details, isCompared ? baseline.prompt : prompt, prompt);
  const [offered] = settings === null ? [] : diffMessages(details, [baseline?.settings ?? settings], [settings]);
  const label = `Parameters and tools${offered?.where === "changed" ? ", which differ from the baseline's" : ""}`;
  return [
    el("h5", {}, prompt.length ? `Prompt, ${counted(prompt.length, "message")}` : "No prompt was recorded"),
    baseline === null && muted("The baseline made no model call here."),
    isCompared && el("p", { className: "verdict" }, promptVerdict(sent, baseline.step)),
    el("div", { className: "prompt" }, sent.map(messageLine)),
    offered && el("details", { open: offered.where === "changed" }, el("summary", {}, label), messageText(offered)),
    reply !== null && blocks([["Reply", messageOf(details, reply).text]]),
  ];
}

/** Where as many messages went as came, with the same roles, each pair is one message that changed. */
function diffMessages(details, oldIds, newIds) {
  const read = (ids, where) => ids.map((id) => ({ ...messageOf(details, id), where }));
  return grouped(diff(oldIds, newIds)).flatMap((group) => {
    if (group.isSame) return read(group.now, "both");
    const [old, now] = [read(group.old, "old"), read(group.now, "new")];
    const isEdit = old.length === now.length && old.every(({ role }, at) => role === now[at].role);
    return isEdit ? now.map((each, at) => ({ ...each, where: "changed", before: old[at].text })) : [...old, ...now];
  });
}

const messageOf = ({ messages, texts }, id) => ({ role: messages[id][0], text: texts[messages[id][1]] });

const CHANGES = { old: "missing", new: "added", changed: "changed" };

function promptVerdict(messages, step) {
  const changes = Object.entries(CHANGES).flatMap(([side, word]) => {
    const total = messages.filter(({ where }) => where === side).length;
    return total ? `${counted(total, "message")} ${word}` : [];
  });
  const isCut = messages.some(({ text }) => text.endsWith("more characters cut]"));
  const same = isCut ? "the same messages, as far as they were stored" : "the same messages";
  return `Against the baseline's step ${step}: ${changes.join(", ") || same}.`;
}

const messageText = ({ text, where, before }) =>
  where === "changed" ? markedText(diffWords(before, text)) : el("pre", {}, text);

function messageLine(message) {
  const remark = { old: "only in the baseline", new: "only in this run", changed: "changed" }[message.where];
  const role = el("div", {}, el("b", {}, message.role), remark && el("small", {}, remark));
  return el("div", { className: `message ${message.where}` }, role, messageText(message));
}
