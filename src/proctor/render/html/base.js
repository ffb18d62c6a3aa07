// What every page has: ways to make elements, and the theme. Users' text only ever enters a page as text nodes.
"use strict";

const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

const pill = (state, text) => el("span", { className: `pill ${state}` }, text);
const button = (properties, ...children) => el("button", { type: "button", ...properties }, ...children);

$("#theme").onclick = () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
};
