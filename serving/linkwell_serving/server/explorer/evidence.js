// The reasons for a fact, behind a button. The address says which are open.

import { amend, asked } from "./address.js";
import { element, faint, number } from "./dom.js";
import { fullName, link, relationName, shortName } from "./names.js";
import { attempt } from "./server.js";

// Gives the button, the place for the reasons, and a promise of them if they are open already.
// `ask` is the view's own way to call the server. A `suspect` is no reason for what replaces it.
export function why(fact, { key, label, ask, suspect }) {
  const isOpen = asked().getAll("open").includes(key);
  const panel = element("div", { class: "evidence" });
  const button = element("button", { "aria-label": `Why ${label}?`, "data-key": `why ${key}` }, "Why?");

  async function load() {
    const { paths } = (await ask("Explain", fact)).evidence;
    const usable = paths.filter((path) => !path.facts.some((own) => JSON.stringify(own) === JSON.stringify(suspect)));
    const reasons = usable.map((path, at) => reason(path, fact.head, `${key} ${at}`));
    const relations = new Set(usable.flatMap((path) => path.facts.map((own) => own.relation)));
    panel.replaceChildren(...reasons, ...fullNames([...relations]));
    if (!usable.length) panel.append(faint("No known facts were found to support this."));
  }

  function setOpen(is) {
    panel.hidden = !is;
    button.setAttribute("aria-expanded", is);
  }

  button.onclick = () => {
    setOpen(panel.hidden);
    amend((fields) => fields[panel.hidden ? "delete" : "append"]("open", key));
    if (!panel.hidden && !panel.hasChildNodes()) attempt(load);
  };
  setOpen(isOpen);
  return { button, panel, loaded: isOpen && load() };
}

function fullNames(relations) {
  const shortened = relations.filter((own) => shortName(own) !== fullName(own));
  if (!shortened.length) return [];
  const items = shortened.map((own) => element("li", {}, element("b", {}, shortName(own)), " is ", fullName(own)));
  return [element("details", { class: "faint" }, element("summary", {}, "Full names"), element("ul", {}, ...items))];
}

function reason(path, head, key) {
  const record = `${number(path.support)} of ${number(path.cases)} ${path.sampled ? "sampled cases" : "cases"}`;
  const caption = (text) => element("figcaption", { class: "faint" }, path.weak && "Weak evidence. ", text);
  const figure = (...parts) => element("figure", {}, ...parts);
  if (path.kind === "attribute") return figure(caption(`${path.comparison[0].toUpperCase()}${path.comparison.slice(1)}.`));
  if (path.kind !== "likeness") return figure(drawn(path, head, key), caption(`This pattern held in ${record}.`));
  // The entity's own facts, then a peer's, which are the same, and last what else that peer has.
  const count = (path.facts.length - 1) / 2;
  const side = path.facts[0].head === path.facts[count].head ? "tail" : "head";
  const one = (at) => drawn({ facts: [path.facts[at]], labelled: [path.labelled[at]] }, path.facts[at].head, `${key} ${at}`);
  const peer = (path.labelled[count] ?? path.facts[count])[side];
  return figure(...path.facts.slice(0, count).map((_, at) => one(at)),
    faint(`${peer} shares ${count > 1 ? "these" : "this"}, and has:`),
    one(2 * count), caption(`Among the others that share ${count > 1 ? "them" : "it"}, that held in ${record}.`));
}

// From the head to the tail. A fact that is walked backwards gets an arrow that points back.
export function drawn(path, head, key) {
  const parts = [];
  let at = head;
  path.facts.forEach((fact, step) => {
    const labelled = path.labelled[step] ?? fact;
    const [from, to] = fact.head === at ? ["head", "tail"] : ["tail", "head"];
    if (!step) parts.push(link(at, labelled[from], `${key} start`, { class: "node" }));
    at = fact[to];
    parts.push(
      element("span", { class: from === "head" ? "edge" : "edge back" }, relationName(fact.relation)),
      link(at, labelled[to], `${key} step ${step}`, { class: "node" }),
    );
  });
  return element("div", { class: "path" }, ...parts);
}
