// The address holds the question, so that it can be shared and Back works.
// Names only ever become text nodes, never markup.

const $ = (id) => document.getElementById(id);
const shown = (entity) => entity.label || entity.name;
const counted = (count, noun) => `${Number(count).toLocaleString("en")} ${noun}`;

let token = "";
let info;
let matches = [];
let active = -1;
let finding = Promise.resolve();

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

async function call(method, request, signal) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(`v1/${method}`, { method: "POST", headers, body: JSON.stringify(request), signal });
  const reply = await response.json();
  $("login").hidden = response.status !== 401;
  if (response.status === 401) {
    $("token").focus();
    throw new Error(token && "The server does not know that token.");
  }
  if (!response.ok) throw new Error(reply.message);
  return reply;
}

function report(error) {
  if (error.name !== "AbortError") {
    $("message").textContent = error instanceof TypeError ? "The server did not answer." : error.message;
  }
}

// A new run of `work` abandons the one before, so a slow reply never replaces a newer one.
function latest(work) {
  let running;
  return () => {
    running?.abort();
    running = new AbortController();
    return work(running.signal).catch(report);
  };
}

const addressOf = (question) => `#${new URLSearchParams(question)}`;
const link = (name, label, attributes = {}) =>
  element("a", { href: addressOf({ entity: name }), title: name, ...attributes }, label || name);

const find = latest(async (signal) => {
  const text = $("search").value.trim();
  const found = text ? (await call("FindEntities", { text, k: 8 }, signal)).entities : [];
  $("message").textContent = text && !found.length ? "No entity matches." : "";
  offer(found);
});

function offer(entities) {
  matches = entities;
  $("matches").replaceChildren(...entities.map((entity, at) => {
    const option = element("li", { id: `match-${at}`, role: "option" },
      shown(entity), " ", element("span", { class: "faint" }, describe(entity)));
    option.onmousedown = (event) => event.preventDefault(); // keeps the focus, and so the list
    option.onclick = () => choose(entity);
    return option;
  }));
  $("matches").hidden = !entities.length;
  $("search").setAttribute("aria-expanded", entities.length > 0);
  highlight(0);
}

function highlight(at) {
  active = matches.length ? (at + matches.length) % matches.length : -1;
  [...$("matches").children].forEach((option, own) => option.setAttribute("aria-selected", own === active));
  $("search").setAttribute("aria-activedescendant", active < 0 ? "" : `match-${active}`);
}

function choose(entity) {
  $("search").value = "";
  offer([]);
  location.hash = addressOf({ entity: entity.name });
}

function describe(entity) {
  const facts = counted(entity.fact_count, entity.fact_count === "1" ? "fact" : "facts");
  return [entity.label && entity.name, ...entity.types, facts].filter(Boolean).join(" · ");
}

const show = latest(async (signal) => {
  const asked = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  info = await call("GetModelInfo", {}, signal);
  $("about").textContent = `${counted(info.entity_count, "entities")}, ${counted(info.known_fact_count, "known facts")}`;
  $("message").textContent = "";
  if (!asked.entity) {
    $("entity").hidden = true;
    $("search").focus();
    return;
  }
  const { entity, known } = await call("GetEntity", { entity: asked.entity }, signal);
  const fullest = known.reduce((a, b) => (Number(b.total) > Number(a.total) ? b : a),
    { relation: info.relations[0], side: "tail", total: 0 });
  const question = asked.relation
    ? { entity: entity.name, relation: asked.relation, side: asked.side === "head" ? "head" : "tail" }
    : { entity: entity.name, relation: fullest.relation, side: fullest.side };
  const wantsTails = question.side === "tail";
  const { predictions } = await call(wantsTails ? "PredictTail" : "PredictHead", {
    [wantsTails ? "head" : "tail"]: entity.name,
    relation: question.relation,
    options: { types: asked.type ? [asked.type] : [] },
  }, signal);

  const isNew = $("entity").hidden || $("title").title !== entity.name;
  document.title = `${shown(entity)} · linkwell`;
  Object.assign($("title"), { textContent: shown(entity), title: entity.name });
  $("details").textContent = describe(entity);
  showChoices(known, question, asked.type ?? "");
  showKnown(known.find((group) => group.relation === question.relation && group.side === question.side));
  $("predicted").replaceChildren(...predictions.map((prediction) => answer(prediction, question)));
  if (!predictions.length) $("predicted").append(element("li", { class: "faint" }, "No candidate is left."));
  $("entity").hidden = false;
  if (isNew) $("title").focus();
});

function showChoices(known, question, type) {
  const option = ({ relation, side, total }) => {
    const name = Object.hasOwn(info.relation_labels, relation) ? info.relation_labels[relation] : relation;
    const text = side === "tail" ? `${name} → ?` : `? → ${name}`;
    return new Option(total ? `${text}  (${counted(total, "known")})` : text, `${side} ${relation}`);
  };
  const used = new Set(known.map(({ side, relation }) => `${side} ${relation}`));
  const others = info.relations
    .flatMap((relation) => ["tail", "head"].map((side) => ({ relation, side })))
    .filter(({ side, relation }) => !used.has(`${side} ${relation}`));
  $("relation").replaceChildren(
    element("optgroup", { label: "With known facts" }, ...known.map(option)),
    element("optgroup", { label: "Others" }, ...others.map(option)),
  );
  $("relation").value = `${question.side} ${question.relation}`;
  const typeOption = (name) => new Option(Object.hasOwn(info.type_labels, name) ? info.type_labels[name] : name, name);
  $("type").replaceChildren(new Option("any", ""), ...info.types.map(typeOption));
  $("type").value = type;
  $("types").hidden = !info.types.length;
}

function showKnown(group) {
  const entities = group?.entities ?? [];
  const more = Number(group?.total ?? 0) - entities.length;
  $("known").replaceChildren(...entities.map((entity) => element("li", {}, link(entity.name, entity.label))));
  if (more || !group) {
    $("known").append(element("li", { class: "faint" }, more ? `and ${counted(more, "more")}` : "None."));
  }
}

function answer({ entity, label, probability }, question) {
  const row = element("div", { class: "answer" }, link(entity, label));
  if (probability !== undefined) {
    const percent = probability < 0.001 ? "<0.1" : (100 * probability).toFixed(1);
    row.append(
      element("meter", { value: probability, "aria-hidden": true }),
      element("span", { class: "chance", title: "The chance that this fact is true" }, `${percent}%`),
    );
  }
  const evidence = element("div", { class: "evidence", hidden: "" });
  const why = element("button", { "aria-expanded": false, "aria-label": `Why ${label || entity}?` }, "Why?");
  const [head, tail] = question.side === "tail" ? [question.entity, entity] : [entity, question.entity];
  why.onclick = async () => {
    why.setAttribute("aria-expanded", evidence.hidden);
    evidence.hidden = !evidence.hidden;
    if (evidence.hasChildNodes()) return;
    try {
      const { paths } = (await call("Explain", { head, relation: question.relation, tail })).evidence;
      const none = element("p", { class: "faint" }, "No path of known facts was found to support this.");
      evidence.replaceChildren(...(paths.length ? paths.map((path) => reason(path, head)) : [none]));
    } catch (error) {
      report(error);
    }
  };
  row.append(why);
  return element("li", {}, row, evidence);
}

function reason(path, head) {
  const record = `${counted(path.support, "of")} ${counted(path.cases, path.sampled ? "sampled cases" : "cases")}`;
  const weak = path.weak ? "Weak evidence. " : "";
  const caption = (text) => element("figcaption", { class: "faint" }, weak + text);
  if (path.kind === "attribute") return element("figure", {}, caption(`${path.comparison[0].toUpperCase()}${path.comparison.slice(1)}.`));
  if (path.kind !== "likeness") return element("figure", {}, drawn(path, head), caption(`This pattern held in ${record}.`));
  // The entity's own facts, then a peer's, which are the same, and last what else that peer has.
  const count = (path.facts.length - 1) / 2;
  const side = path.facts[0].head === path.facts[count].head ? "tail" : "head";
  const one = (at) => drawn({ facts: [path.facts[at]], labelled: [path.labelled[at]] }, path.facts[at].head);
  const peer = (path.labelled[count] ?? path.facts[count])[side];
  return element("figure", {}, ...path.facts.slice(0, count).map((_, at) => one(at)),
    element("p", { class: "faint" }, `${peer} shares ${count > 1 ? "these" : "this"}, and has:`),
    one(2 * count), caption(`Among the others that share ${count > 1 ? "them" : "it"}, that held in ${record}.`));
}

// From the head to the tail. A fact that is walked backwards gets an arrow that points back.
function drawn(path, head) {
  const parts = [];
  let at = head;
  path.facts.forEach((fact, step) => {
    const labelled = path.labelled[step] ?? fact;
    const [from, to] = fact.head === at ? ["head", "tail"] : ["tail", "head"];
    if (!step) parts.push(link(at, labelled[from], { class: "node" }));
    at = fact[to];
    const title = `${labelled.head}, ${labelled.relation}, ${labelled.tail}`;
    parts.push(
      element("span", { class: from === "head" ? "edge" : "edge back", title }, element("span", {}, labelled.relation)),
      link(at, labelled[to], { class: "node" }),
    );
  });
  return element("div", { class: "path" }, ...parts);
}

function ask() {
  const [, side, relation] = $("relation").value.match(/^(\w+) (.*)$/s);
  const type = $("type").value;
  location.hash = addressOf({ entity: $("title").title, relation, side, ...(type && { type }) });
}

$("search").oninput = () => (finding = find());
$("search").onblur = () => offer([]);
$("search").onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    if (matches.length) highlight(active + step);
    else finding = find();
  }
  if (event.key === "Escape") offer([]);
};
$("find").onsubmit = async (event) => {
  event.preventDefault();
  await finding;
  if (active >= 0) choose(matches[active]);
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  token = $("token").value.trim();
  show();
};
$("relation").onchange = $("type").onchange = ask;
window.onhashchange = show;
show();
