// A text field with a list of choices. Moving through the list chooses nothing.

import { element } from "./dom.js";
import { attempt, turns } from "./server.js";

// `find(text, signal)` gives the choices, each with a `title`, a `note` and a `choose` function.
export function combobox(input, list, find, nothing) {
  const nextTurn = turns();
  let choices = [];
  let active = -1;
  let finding = Promise.resolve();

  function offer(found, note = "") {
    choices = found;
    list.replaceChildren(...found.map((choice, at) => element(
      "li", { id: `${list.id}-${at}`, role: "option", onclick: () => choose(choice) },
      choice.title, " ", element("span", { class: "faint" }, choice.note))));
    if (note) list.append(element("li", { class: "faint" }, note));
    list.hidden = !list.children.length;
    input.setAttribute("aria-expanded", !list.hidden);
    highlight(0);
  }

  function highlight(at) {
    active = choices.length ? (at + choices.length) % choices.length : -1;
    choices.forEach((_, own) => list.children[own].setAttribute("aria-selected", own === active));
    input.setAttribute("aria-activedescendant", active < 0 ? "" : list.children[active].id);
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }

  function search() {
    const signal = nextTurn();
    finding = attempt(async () => {
      signal.throwIfAborted();
      try {
        const found = await find(input.value.trim(), signal);
        signal.throwIfAborted();
        offer(found, input.value.trim() && !found.length ? nothing : "");
      } catch (error) {
        if (!signal.aborted) offer([]); // or Enter would open what an earlier text matched
        throw error;
      }
    });
  }

  function close() {
    nextTurn();
    offer([]);
  }

  function choose(choice) {
    input.value = "";
    close();
    choice.choose();
  }

  input.oninput = input.onclick = search;
  input.onblur = close;
  list.onmousedown = (event) => event.preventDefault(); // keeps the focus, and so the list
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      if (choices.length) highlight(active + step);
      else search();
    }
    if (event.key === "Escape") close();
  };
  input.form.onsubmit = async (event) => {
    event.preventDefault();
    for (let awaited; awaited !== finding;) await (awaited = finding);
    if (active >= 0) choose(choices[active]);
    else search();
  };
}
