// What the user has made of facts. This browser keeps it, apart for each graph and list.

import { element } from "./dom.js";

export class Verdicts {
  constructor(info, list) {
    // An update or a reload seldom changes the relations.
    const digest = [...JSON.stringify(info.relations)].reduce((sum, letter) => (31 * sum + letter.codePointAt(0)) % 2 ** 40, 0);
    this.name = `linkwell ${list} ${location.pathname} ${digest}`;
  }

  get all() {
    return new Map(JSON.parse(localStorage.getItem(this.name) ?? "[]"));
  }

  of(fact) {
    return this.all.get(keyOf(fact));
  }

  set(fact, isTrue) {
    localStorage.setItem(this.name, JSON.stringify([...this.all.set(keyOf(fact), isTrue)]));
  }

  clear() {
    localStorage.removeItem(this.name);
  }

  get rows() {
    return [...this.all].map(([key, isTrue]) => {
      const [head, relation, tail] = JSON.parse(key);
      return { head, relation, tail, true: isTrue };
    });
  }
}

// As JSON lines, in which no name needs a guard against a spreadsheet.
export function download(name, rows) {
  const lines = new Blob(rows.map((row) => `${JSON.stringify(row)}\n`), { type: "application/jsonl" });
  element("a", { href: URL.createObjectURL(lines), download: name }).click();
}

export const keyOf = ({ head, relation, tail }) => JSON.stringify([head, relation, tail]);
