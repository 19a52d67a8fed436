// How entities and relations are shown.

import { addressOf } from "./address.js";
import { counted, element } from "./dom.js";

let labels = new Map();
let shortNames = new Map();

export const shown = (entity) => entity.label || entity.name;
export const shortName = (relation) => shortNames.get(relation) ?? relation;
export const fullName = (relation) => [...new Set([labels.get(relation), relation])].filter(Boolean).join(": ");

export function describe(entity) {
  return [entity.label && entity.name, ...entity.types, counted(entity.fact_count, "fact")].filter(Boolean).join(" · ");
}

// `key` finds the same link again when the view is drawn anew.
export const link = (name, label, key, attributes = {}) =>
  element("a", { href: addressOf({ entity: name }), title: name, "data-key": key, ...attributes }, label || name);

export const relationName = (relation) => element("span", { class: "relation", title: fullName(relation) }, shortName(relation));

// A path or an IRI is shown by its last parts: as few as tell it from the other relations.
export function learnRelations(info) {
  labels = new Map(Object.entries(info.relation_labels));
  const parts = new Map(info.relations.map((name) => [name, partsOf(labels.get(name) ?? name)]));
  const waiting = new Set(info.relations);
  shortNames = new Map();
  for (let count = 1; waiting.size; count++) {
    const ending = (name) => parts.get(name).slice(-count).join(" / ");
    for (const [text, names] of Map.groupBy([...waiting], ending)) {
      const isWhole = names.every((name) => parts.get(name).length <= count);
      if (names.length > 1 && !isWhole) continue;
      for (const name of names) {
        shortNames.set(name, names.length > 1 ? name : text);
        waiting.delete(name);
      }
    }
  }
}

function partsOf(text) {
  if (!/^\/|:\/\/|^\w+:\w+$/.test(text)) return [text];
  return text.split(/\.?[/#:]+/).filter(Boolean).map((part) => part.replaceAll("_", " "));
}
