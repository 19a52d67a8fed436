// The graph's likeliest missing facts, and its most suspect ones, to mark as true or false.

import { chance, counted, element, faint } from "./dom.js";
import { drawn, why } from "./evidence.js";
import { attempt, call } from "./server.js";
import { Verdicts, download, keyOf } from "./verdicts.js";

const PAGE = 20;
const MOST = 1000;

export async function reviewView(fields, info, view) {
  const isMissing = fields.get("list") !== "suspects";
  const k = Math.min(MOST, Math.max(1, parseInt(fields.get("k")) || PAGE));
  const list = () => view.ask(isMissing ? "ListSuggestions" : "ListSuspects", { k });
  const { facts, searched = 1, has_audit: hasAudit = true } = await list();
  const title = isMissing ? "Missing facts" : "Suspect facts";
  document.title = `${title} · linkwell`;
  if (!hasAudit) return [element("h1", {}, title), ...howToAudit()];

  const verdicts = new Verdicts(info, isMissing ? "suggestions" : "suspects");
  const footer = element("div", { id: "verdicts" });
  const onVerdict = () => footer.replaceChildren(...saving(verdicts, isMissing, view));
  onVerdict();
  const rows = await Promise.all(facts.map((own) => row(own, { isMissing, writes: info.has_journal, verdicts, onVerdict }, view)));
  const effect = isMissing ? "True adds the fact to the graph, and False bars it." : "False retracts the fact from the graph.";
  return [
    element("h1", {}, title),
    element("p", {}, isMissing ? "The graph lacks these facts, and the likeliest come first. " : "The graph has these facts, and the most suspect come first. ",
      "The number is the chance that the fact is true. ",
      info.has_journal ? effect : "This server has no journal, so a verdict changes nothing in the graph."),
    searched < 1 && progress(searched, list, view, () => footer.dataset.isUsed),
    footer,
    element("ol", { id: "review", onclick: () => (footer.dataset.isUsed = true) }, ...rows),
    !rows.length && searched === 1 && faint(isMissing ? "No missing fact has a chance of 10% or more." : "The graph has none of the audit's facts."),
    facts.length === k && k < MOST && view.more("Show more", { k: k + PAGE }),
  ];
}

function howToAudit() {
  return [
    element("p", {}, "Finding wrong facts trains models that have not seen them, which a server cannot do. Audit the run, and start the server with the result:"),
    element("pre", {}, "linkwell audit RUN --out suspects.csv\nlinkwell serve BUNDLE --http-port 8080 --suspects suspects.csv"),
  ];
}

// Asks on until the whole graph is searched. The list is never changed under someone who is using it.
function progress(searched, list, view, isUsed) {
  const line = element("p", { id: "searched", class: "faint" });
  const show = () => line.replaceChildren(`Searched ${Math.floor(100 * searched)}% of the graph so far. `, view.more("Update the list", {}));
  show();
  attempt(async () => {
    while (searched < 1) {
      ({ searched } = await list());
      show();
    }
    if (!isUsed()) view.redraw();
  }, { isQuiet: true });
  return line;
}

// The model has learnt the suspects, so verdicts on those could not check its probabilities.
function saving(verdicts, isMissing, view) {
  const count = verdicts.all.size;
  if (!count) return [];
  const clear = () => {
    if (!confirm(`Forget ${counted(count, "verdict")} in this browser? The graph stays as it is.`)) return;
    verdicts.clear();
    view.redraw();
  };
  const rows = isMissing ? verdicts.rows : verdicts.rows.filter((row) => !row.true).map(({ true: _, ...fact }) => fact);
  const [name, noun, use] = isMissing ? ["checked", "verdict", "export --checked"] : ["wrong", "false fact", "update --retract"];
  return [
    element("button", { onclick: () => download(`${name}.jsonl`, rows) }, `Download ${counted(rows.length, noun)}`),
    element("button", { onclick: clear }, "Forget them"),
    element("span", { class: "faint" }, `The file is for linkwell ${use}.`),
  ];
}

async function row(rated, review, view) {
  const { fact, labelled, probability, mirror, reason, expected } = rated;
  const key = keyOf(fact);
  const label = `${labelled.head}, ${labelled.relation}, ${labelled.tail}`;
  const evidence = (review.isMissing || expected) && why(expected ?? fact, { key, label, ask: view.ask, suspect: fact });
  await evidence?.loaded;
  const line = (own, ownLabels, part) => drawn({ facts: [own], labelled: [ownLabels] }, own.head, `${key} ${part}`);
  return element("li", {},
    element("div", { class: "answer" }, line(fact, labelled, "fact"), chance(probability), review.isMissing && evidence.button, judging(rated, label, review)),
    mirror && faint("Its reverse is missing too, and gets the same verdict."),
    reason && faint(`${reason[0].toUpperCase()}${reason.slice(1)}.`),
    expected && element("div", { class: "answer" }, element("span", { class: "faint" }, "Expected:"), line(expected, rated.expected_labelled, "expected"), evidence.button),
    evidence?.panel);
}

function judging({ fact, mirror }, label, { isMissing, writes, verdicts, onVerdict }) {
  const facts = mirror ? [fact, { head: fact.tail, relation: mirror, tail: fact.head }] : [fact];
  const buttons = [true, false].map((isTrue) => element("button", {
    "data-key": `${isTrue} ${keyOf(fact)}`,
    onclick: () => attempt(() => judge(isTrue), { isWrite: true }),
  }, isTrue ? "True" : "False"));
  const show = () => buttons.forEach((own, at) => own.setAttribute("aria-pressed", verdicts.of(fact) === !at));

  async function judge(isTrue) {
    const isAsItWas = !isMissing && isTrue && verdicts.of(fact) !== false;
    if (writes && !isAsItWas) await call(isTrue ? "AddFacts" : "RetractFacts", { facts });
    verdicts.set(fact, isTrue);
    show();
    onVerdict();
  }

  show();
  return element("span", { class: "verdict", role: "group", "aria-label": label }, ...buttons);
}
