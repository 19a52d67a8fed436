// Finds an entity by its name or label.

import { addressOf } from "./address.js";
import { combobox } from "./combobox.js";
import { $ } from "./dom.js";
import { describe, shortName, shown } from "./names.js";
import { call, clearTrouble } from "./server.js";

async function find(text, signal) {
  if (!text) return [];
  const { entities } = await call("FindEntities", { text, k: 8 }, signal);
  const facts = new Map();
  const alike = Map.groupBy(entities, (own) => JSON.stringify([shown(own).toLowerCase(), own.types]));
  for (const twins of [...alike.values()].filter((own) => own.length > 1)) {
    const known = await Promise.all(twins.map((own) => factsOf(own.name, signal)));
    const isOwn = (fact) => known.filter((others) => others.includes(fact)).length === 1;
    twins.forEach((own, at) => facts.set(own, known[at].find(isOwn) ?? known[at][0]));
  }
  clearTrouble();
  return entities.map((entity) => ({
    title: shown(entity),
    note: [facts.get(entity), describe(entity)].filter(Boolean).join(" · "),
    choose: () => (location.hash = addressOf({ entity: entity.name })),
  }));
}

// In words. A relation with few answers says most about the entity.
async function factsOf(entity, signal) {
  const { known } = await call("GetEntity", { entity, k: 3 }, signal);
  known.sort((a, b) => (a.side === "head") - (b.side === "head") || a.total - b.total);
  return known.flatMap(({ relation, side, entities }) => entities.map((other) =>
    (side === "tail" ? `${shortName(relation)} → ${shown(other)}` : `${shown(other)} → ${shortName(relation)}`)));
}

combobox($("search"), $("matches"), find, "No entity matches.");
