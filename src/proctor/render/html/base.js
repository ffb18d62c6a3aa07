// What every page has: ways to make elements, and the theme. Users' text only ever enters a page as text nodes.
"use strict";

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(3)) if (child) node.append(child);
  return node;
}

const pill = (state, text) => el("span", { className: `pill ${state}` }, text);
const button = (properties, ...children) => el("button", { type: "button", ...properties }, ...children);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// A browser may refuse storage to a file or a frame. The theme then lasts as long as the page.
function storedTheme(theme) {
  try {
    if (theme) localStorage.setItem("proctor-theme", theme);
    return localStorage.getItem("proctor-theme") ?? "";
  } catch {
    return theme ?? "";
  }
}

document.documentElement.style.colorScheme = storedTheme();
$("#theme").onclick = () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = storedTheme(dark ? "light" : "dark");
};
