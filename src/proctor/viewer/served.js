// What every served page shares. `served` holds the facts that the server wrote into this one.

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

const trouble = el("p", { id: "trouble", className: "problem failed", role: "alert", hidden: true });
$("main").before(trouble);

function showTrouble(error) {
  trouble.hidden = !error;
  trouble.textContent = error?.message ?? "";
}

/** Calls `update` whenever the runs with these keys have changed, or any run if there are no keys. */
async function follow(keys, update, seen = served.stamp) {
  let pause = seen ? 1000 : 0;
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const began = performance.now();
    try {
      if (document.hidden && seen) continue;
      const stamp = await (await ask("/api/stamp", keys.map((key) => ["run", key]))).text();
      if (stamp !== seen) {
        await update();
        dispatchEvent(new Event("runchanged"));
      }
      seen = stamp;
      showTrouble(null);
    } catch (error) {
      showTrouble(error);
    } finally {
      pause = Math.max(1000, 4 * (performance.now() - began)); // Watching a large run must not slow it down.
    }
  }
}

// A part of the page is replaced only if the server now writes it differently, so the rest keeps its state.

const asServed = new WeakMap();
const isKept = (node) => node.matches("#cases, [data-kept]");
const remember = (page) => {
  for (const node of page.querySelectorAll(":is(main, [data-live]) > *")) asServed.set(node, isKept(node) ? node.id : node.outerHTML);
};
remember(document);

function replaceChanged(parent, fresh) {
  const old = new Map([...parent.children].map((node) => [asServed.get(node), node]));
  const wanted = new Set([...fresh.children].map((node) => old.get(asServed.get(node)) ?? node));
  for (const node of [...parent.children]) if (asServed.has(node) && !wanted.has(node)) node.remove();
  let last = null;
  for (const node of wanted) {
    if (node.parentNode !== parent) last ? last.after(node) : parent.prepend(node);
    last = node;
  }
}

/** Brings the page up to date, and promises the new copy of it. */
async function updatePage() {
  const response = await ask(location.pathname, location.search, { headers: { "Proctor-Update": "1" } });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const focused = document.activeElement.getAttribute("href");
  remember(fresh);
  document.title = fresh.title;
  for (const part of $$("[data-live]")) replaceChanged(part, fresh.getElementById(part.id));
  replaceChanged($("main"), fresh.querySelector("main"));
  if (focused && document.activeElement === document.body) {
    $$("a:not([tabindex])").find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
  return fresh;
}
