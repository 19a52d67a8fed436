// Draws the view that the address asks for. Until that has come, no other view's answers are shown.

import { amend, asked, rememberPlace, restorePlace } from "./address.js";
import { $, counted, element } from "./dom.js";
import { entityView } from "./entity.js";
import { learnRelations } from "./names.js";
import { reviewView } from "./review.js";
import "./search.js";
import { attempt, call, clearTrouble, turns } from "./server.js";

const nextTurn = turns();
let isDrawn = false;
let remembering;

function draw() {
  const signal = nextTurn();
  clearTrouble();
  return attempt(async () => {
    const fields = asked();
    const info = await call("GetModelInfo", {}, signal);
    learnRelations(info);
    $("about").textContent = `${counted(info.entity_count, "entity", "entities")}, ${counted(info.known_fact_count, "known fact")}`;

    // After a reload, what is shown would be one model's, and what is added to it another's.
    async function ask(method, request) {
      const reply = await call(method, request, signal);
      if (reply.model_version !== info.model_version) redraw();
      signal.throwIfAborted();
      return reply;
    }

    const viewOf = fields.has("list") ? reviewView : fields.has("entity") ? entityView : () => [];
    const parts = await viewOf(fields, info, { ask, more, redraw });
    signal.throwIfAborted();
    $("view").replaceChildren(...parts.filter(Boolean));
    if (!restorePlace()) begin(fields);
    isDrawn = true;
  });
}

function begin(fields) {
  const isChoosing = $("entity").contains(document.activeElement);
  if (!isChoosing) scrollTo(0, 0);
  if (!isChoosing && !fields.has("list")) $(fields.has("entity") ? "title" : "search").focus();
  document.querySelector("#view [aria-expanded=true]")?.closest("li").scrollIntoView({ block: "nearest" });
}

// The same question again, so its answers stay until the new ones come.
function redraw() {
  if (isDrawn) rememberPlace();
  draw();
}

function more(text, changes) {
  const onclick = () => {
    amend((fields) => Object.entries(changes).forEach(([name, value]) => fields.set(name, value)));
    redraw();
  };
  return element("button", { onclick, "data-key": `more ${Object.keys(changes)}` }, text);
}

function navigate() {
  const fields = asked();
  const page = fields.has("list") ? (fields.get("list") === "suspects" ? "suspects" : "suggestions") : "entities";
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.id === `to-${page}` ? "page" : null;
  isDrawn = false;
  document.title = "linkwell";
  $("view").replaceChildren();
  $("find").hidden = page !== "entities";
  if (page !== "entities" || fields.get("entity") !== $("title").title) $("entity").hidden = true;
  draw();
}

addEventListener("click", (event) => isDrawn && rememberPlace(event.target), true);
addEventListener("scroll", () => {
  clearTimeout(remembering);
  remembering = setTimeout(() => isDrawn && rememberPlace(), 300); // browsers limit how often history may change
});
addEventListener("hashchange", navigate);
navigate();
