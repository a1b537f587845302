// The frame around the pages: where we are, the refreshing, and what to say when something is away.

import { get, post } from "./api.js";
import * as attention from "./attention.js";
import { h, patch } from "./dom.js";
import { health, notices } from "./holdups.js";
import * as letters from "./letters.js";
import * as overview from "./overview.js";
import { clock, field, input, loading, number, problem, stuck, submitted, sum, time } from "./parts.js";
import * as repairs from "./repairs.js";
import * as replay from "./replay.js";
import * as rerun from "./rerun.js";
import * as search from "./search.js";

const PAGES = new Map(Object.entries({ overview, attention, letters, search, replay, rerun, repairs }));
const EVERY = 2000;
const PATIENCE = 6000;
const main = document.querySelector("main");
let page, app, trouble, wrongToken, timer;
let round = 0;

function navigate() {
  const [name, query] = location.hash.slice(1).split("?");
  page = PAGES.get(name) ?? overview;
  page.enter?.(Object.fromEntries(new URLSearchParams(query)));
  main.replaceChildren();
  draw();
  refresh();
}

async function refresh() {
  const mine = ++round;
  clearTimeout(timer);
  if (document.hidden && app) return;
  timer = setTimeout(() => {
    trouble ??= { slow: true };
    draw();
  }, PATIENCE);
  const frame = get("overview").then((answer) => {
    if (mine !== round) return;
    const first = !app;
    app = answer;
    clock.ahead = app.now - Date.now() / 1000;
    if (first) draw();
  });
  const failure = await Promise.all([frame, page.load?.()]).then(() => null, (error) => error);
  if (mine !== round) return;
  trouble = failure;
  clearTimeout(timer);
  if (trouble?.status !== 401) timer = setTimeout(refresh, EVERY);
  draw();
}

function draw() {
  const locked = trouble?.status === 401;
  const focused = main.contains(document.activeElement);
  const waiting = app ? sum(app.pipelines.map(stuck)) : 0;
  document.title = `${waiting ? `(${number(waiting)}) ` : ""}${page.title} · ${app?.app ?? "semel"}`;
  patch(document.querySelector("#top"), bar(waiting));
  patch(document.querySelector("#trouble"), trouble && !locked && banner());
  patch(main, locked ? signIn() : app ? [notices(app, page.tellsAll), page.view(app)] : loading());
  if (focused && document.activeElement === document.body) main.focus({ preventScroll: true });
}

function bar(waiting) {
  const [tone, state] = trouble || !app ? ["plain", "Not live"] : health(app);
  return [
    h("p.brand", h("img", { src: "icon.svg", alt: "" }), h("b", "semel"), app && h("span", app.app)),
    h("nav", { "aria-label": "Pages" }, [...PAGES].map(([name, each]) =>
      h("a", { href: `#${name}`, "aria-current": each === page && "page" },
        each.title, each === attention && waiting > 0 && h("span.count", number(waiting))))),
    h(`p.state.${tone}`, state),
  ];
}

function banner() {
  const what = trouble.slow ? "Kafka is slow to answer." : { 0: "No connection.", 503: "Kafka is away." }[trouble.status];
  return h("p.warn", h("b", what), " ", trouble.message, h("small", `${app ? `Showing ${time(app.now)}. ` : ""}Trying again…`));
}

function signIn() {
  const onsubmit = submitted(async ({ token }) => {
    const headers = { Authorization: `Bearer ${token.trim()}` };
    wrongToken = await post("sign-in", {}, headers).then(() => false, () => true);
    if (wrongToken) draw();
    else location.reload();
  });
  return h("form.gate.sheet.card", { onsubmit },
    h("h1", "Sign in"),
    field("Token", input("token", { type: "password", required: true, autofocus: true }), "The one that the console was started with."),
    wrongToken && problem("That is not the token."),
    h("button.primary", "Sign in"));
}

addEventListener("hashchange", () => {
  navigate();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("redraw", draw);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);
navigate();
