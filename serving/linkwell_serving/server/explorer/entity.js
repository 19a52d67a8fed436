// One question about an entity: its known answers, and then those that may be missing.

import { addressOf, asked } from "./address.js";
import { combobox } from "./combobox.js";
import { $, chance, counted, element, faint, number, percent } from "./dom.js";
import { why } from "./evidence.js";
import { describe, fullName, link, shortName, shown } from "./names.js";

const LIKELY = 0.05; // answers below this are shown only on request
const FIRST_KNOWN = 10;
const FIRST_PREDICTED = 10;
const GROWTH = 5;

let questions = [];

// Gives the view's parts. `view.ask` calls the server, and `view.more` is a button that changes the address.
export async function entityView(fields, info, view) {
  const types = fields.get("type") ? [fields.get("type")] : [];
  const { entity, known } = await view.ask("GetEntity", { entity: fields.get("entity"), k: 1 });
  showEntity(entity, known, info, types[0] ?? "");

  const fullest = known.reduce((a, b) => (Number(b.total) > Number(a.total) ? b : a), { relation: info.relations[0], side: "tail", total: 0 });
  const side = fields.get("relation") ? (fields.get("side") === "head" ? "head" : "tail") : fullest.side;
  const size = (name, usual) => Math.min(Math.max(1, parseInt(fields.get(name)) || usual), info.limits.max_k);
  const [knownCount, k] = [size("known", FIRST_KNOWN), size("k", FIRST_PREDICTED)];
  const request = { relation: fields.get("relation") || fullest.relation, [side === "tail" ? "head" : "tail"]: entity.name };
  const [{ known: sides }, { predictions }] = await Promise.all([
    view.ask("GetEntity", { entity: entity.name, relation: request.relation, k: knownCount, types }),
    view.ask(side === "tail" ? "PredictTail" : "PredictHead", { ...request, k, options: { types } }),
  ]);
  const group = sides.find((own) => own.side === side);
  const factOf = (answer) => ({ ...request, relation: group.relation, [side]: answer });
  return [
    ...question(entity, group),
    ...knownAnswers(group, view, info.limits.max_k),
    ...await predicted(predictions, factOf, { k, showsAll: fields.has("all"), most: info.limits.max_k }, view),
  ];
}

function showEntity(entity, known, info, type) {
  document.title = `${shown(entity)} · linkwell`;
  Object.assign($("title"), { textContent: shown(entity), title: entity.name });
  $("details").textContent = describe(entity);
  const used = new Set(known.map(({ side, relation }) => `${side} ${relation}`));
  const others = info.relations.flatMap((relation) => ["tail", "head"].map((side) => ({ relation, side })));
  questions = [...known, ...others.filter(({ side, relation }) => !used.has(`${side} ${relation}`))];
  const labels = new Map(Object.entries(info.type_labels));
  $("type").replaceChildren(new Option("any", ""), ...info.types.map((name) => new Option(labels.get(name) ?? name, name)));
  $("type").value = info.types.find((name) => name === type) ?? info.types.find((name) => labels.get(name) === type) ?? "";
  $("types").hidden = !info.types.length;
  $("entity").hidden = false;
}

function question(entity, { relation, side }) {
  const blank = element("b", {}, side === "tail" ? "what?" : "What");
  const [name, kind] = [shown(entity), shortName(relation)];
  const words = side === "tail" ? [`${name} → ${kind} → `, blank] : [blank, ` → ${kind} → ${name}?`];
  return [element("h2", { id: "question" }, ...words), kind !== fullName(relation) && faint(fullName(relation))];
}

// Entities that share a label show their names too.
function toldApart(entities) {
  const alike = Map.groupBy(entities, (own) => own.label);
  return (own) => (own.label && alike.get(own.label).length > 1 ? `${own.label} (${own.name})` : shown(own));
}

function knownAnswers({ entities, total }, view, most) {
  const label = toldApart(entities);
  const next = Math.min(total, most, GROWTH * entities.length);
  return [
    element("h3", {}, "Known", Number(total) > entities.length && ` (${number(entities.length)} of ${number(total)})`),
    entities.length
      ? element("ul", { id: "known" }, ...entities.map((own) => element("li", {}, link(own.name, label(own), `known ${own.name}`))))
      : element("p", { id: "known", class: "faint" }, "None."),
    next > entities.length && view.more(`Show ${number(next - entities.length)} more known`, { known: next }),
  ];
}

async function predicted(predictions, factOf, { k, showsAll, most }, view) {
  const hasChances = predictions[0]?.probability !== undefined;
  const listed = predictions.filter((own) => showsAll || !hasChances || own.probability >= LIKELY);
  const label = toldApart(listed.map((own) => ({ name: own.entity, label: own.label })));
  const rows = await Promise.all(listed.map(async ({ entity, label: own, probability }) => {
    const text = label({ name: entity, label: own });
    const { button, panel, loaded } = why(factOf(entity), { key: entity, label: text, ask: view.ask });
    await loaded;
    const row = element("div", { class: "answer" }, link(entity, text, `answer ${entity}`), hasChances && chance(probability), button);
    return element("li", {}, row, panel);
  }));
  const [best] = predictions.slice(listed.length);
  const meaning = hasChances ? "The number is the chance that the fact is true." : "The likeliest come first. This model gives no probabilities.";
  return [
    element("h3", {}, "Predicted"),
    rows.length && faint(meaning),
    element("ol", { id: "predicted" }, ...rows),
    !predictions.length && faint("No candidate is left."),
    best && element("p", { id: "unlikely" }, rows.length ? "Nothing else is likely: the next" : "No missing answer is likely: the best",
      ` guess has a chance of ${percent(best.probability)}. `, view.more("Show unlikely answers", { all: 1 })),
    !best && predictions.length === k && k < most && view.more("Show more predicted", { k: GROWTH * k }),
  ];
}

function findQuestions(text) {
  const words = text.toLowerCase().split(/[\s_]+/);
  const has = (name) => words.every((word) => name.toLowerCase().includes(word));
  const byShortName = questions.filter((own) => has(shortName(own.relation)));
  const found = new Set([...byShortName, ...questions.filter((own) => has(fullName(own.relation)))]);
  const entity = $("title").title;
  return [...found].map(({ relation, side, total }) => ({
    title: side === "tail" ? `${shortName(relation)} → ?` : `? → ${shortName(relation)}`,
    note: [total && counted(total, "known", "known"), fullName(relation) !== shortName(relation) && fullName(relation)].filter(Boolean).join(" · "),
    choose: () => (location.hash = addressOf({ entity, relation, side, type: $("type").value })),
  }));
}

combobox($("relation"), $("relations"), findQuestions, "No relation matches.");
// In place, since some browsers report a change for each press of an arrow key.
$("type").onchange = () => {
  const { entity, relation, side } = Object.fromEntries(asked());
  location.replace(addressOf({ entity, relation, side, type: $("type").value }));
};
