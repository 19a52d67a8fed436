// Builds the page's parts. Names only ever become text nodes, never markup.

export const $ = (id) => document.getElementById(id);

// An attribute that starts with "on" is a handler. A child that is false or missing is left out.
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else made.setAttribute(name, value);
  }
  made.append(...children.filter(Boolean));
  return made;
}

export const faint = (...children) => element("p", { class: "faint" }, ...children);
export const number = (count) => Number(count).toLocaleString("en");
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${Number(count) === 1 ? one : many}`;
export const percent = (probability) => `${probability < 0.001 ? "<0.1" : (100 * probability).toFixed(1)}%`;

export const chance = (probability) => element("span", { class: "chance" },
  element("meter", { value: probability, "aria-hidden": true }), element("span", {}, percent(probability)));
