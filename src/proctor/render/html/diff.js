// What differs between two lists, and between two texts.

const MAX_DIFF_CELLS = 4_000_000;

/** Both lists in one order, as `[item, where]`. It is in the "old" list, the "new" one, or "both". */
function diff(old, now) {
  let head = 0;
  while (head < old.length && head < now.length && old[head] === now[head]) head++;
  let tail = 0;
  while (head + tail < old.length && head + tail < now.length && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const middle = align(old.slice(head, old.length - tail), now.slice(head, now.length - tail));
  return [...found(now.slice(0, head), "both"), ...middle, ...found(now.slice(now.length - tail), "both")];
}

const found = (items, where) => items.map((item) => [item, where]);

/** By their longest common subsequence. Lists too long for that are taken to share nothing. */
function align(old, now) {
  const merged = [];
  let [i, j] = [0, 0];
  if (old.length * now.length <= MAX_DIFF_CELLS) {
    const shared = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
    for (let a = old.length - 1; a >= 0; a--) {
      for (let b = now.length - 1; b >= 0; b--) {
        shared[a][b] = old[a] === now[b] ? shared[a + 1][b + 1] + 1 : Math.max(shared[a + 1][b], shared[a][b + 1]);
      }
    }
    while (i < old.length && j < now.length) {
      if (old[i] === now[j]) {
        merged.push([old[i], "both"]);
        [i, j] = [i + 1, j + 1];
      } else {
        merged.push(shared[i + 1][j] >= shared[i][j + 1] ? [old[i++], "old"] : [now[j++], "new"]);
      }
    }
  }
  return [...merged, ...found(old.slice(i), "old"), ...found(now.slice(j), "new")];
}

/** The items of a diff, with each stretch that differs as one group of its `old` and its `now`. */
function grouped(merged) {
  const groups = [];
  for (const [item, where] of merged) {
    const isSame = where === "both";
    if (groups.at(-1)?.isSame !== isSame) groups.push({ isSame, old: [], now: [] });
    groups.at(-1)[where === "old" ? "old" : "now"].push(item);
  }
  return groups;
}

/** Two texts as one, in runs: `[text, where]`. Sentences go first, since a long text has too many words to align. */
function diffWords(old, now) {
  const sentences = (text) => text.split(/(?<=\n|[.!?] )/);
  const words = (parts) => parts.join("").match(/[\p{L}\p{N}]{1,40}\s*|\s+|[^]/gu) ?? [];
  const runs = (group) =>
    group.isSame ? [[group.now.join(""), "both"]] : [[group.old.join(""), "old"], [group.now.join(""), "new"]];
  return grouped(diff(sentences(old), sentences(now)))
    .flatMap((group) => (group.isSame ? group : grouped(diff(words(group.old), words(group.now)))))
    .flatMap(runs)
    .filter(([text]) => text);
}

/** A block of those runs, scrolled to the first that differs. */
function markedText(runs) {
  const tags = { old: "del", new: "ins" };
  const block = el("pre", {}, runs.map(([text, where]) => (where === "both" ? text : el(tags[where], {}, text))));
  requestAnimationFrame(() => (block.scrollTop = (block.querySelector("del, ins")?.offsetTop ?? 0) - 48));
  return block;
}
