// Calls the server, and shows what is under way or has gone wrong where it is always in view.

import { $ } from "./dom.js";

const PATIENCE_SECONDS = 15;
const RETRY_SECONDS = 3;

let token = "";
let retry = () => {};
let retrying;
let running = 0;

// The server may answer the same call later.
class Passing extends Error {}

export async function call(method, request, signal) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const limit = AbortSignal.timeout(1000 * PATIENCE_SECONDS);
  const options = { method: "POST", headers, body: JSON.stringify(request) };
  let response, text;
  try {
    response = await fetch(`v1/${method}`, { ...options, signal: AbortSignal.any([limit, signal ?? limit]) });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new Passing(limit.aborted ? `The server did not answer within ${PATIENCE_SECONDS} seconds.` : "The server cannot be reached.");
  }
  signal?.throwIfAborted();
  return replyOf(response, text);
}

function replyOf({ ok, status, statusText }, text) {
  let reply;
  try {
    reply = JSON.parse(text);
  } catch { /* a proxy's own page */ }
  if (ok && reply?.model_version) return reply;
  const Failure = status === 429 || status > 500 ? Passing : Error;
  if (typeof reply?.status !== "string" || !reply.message) {
    throw new Failure(`Something in front of linkwell, such as a proxy, answered ${`${status} ${statusText}`.trim()}.`);
  }
  if (status === 401 || status === 403) {
    $("login").hidden = false;
    $("token").focus();
  }
  if (status === 401) throw new Error(token ? "The server does not know that token." : "Give a token to go on.");
  throw new Failure(`${reply.message[0].toUpperCase()}${reply.message.slice(1)}`);
}

// Runs `work`, and offers to run it again if it fails. A write is never repeated unasked.
export async function attempt(work, { isWrite = false, isQuiet = false } = {}) {
  showRunning(+!isQuiet);
  try {
    await work();
  } catch (error) {
    if (error.name === "AbortError") return;
    showTrouble(error.message);
    retry = () => {
      clearTrouble();
      return attempt(work, { isWrite, isQuiet });
    };
    if (error instanceof Passing && !isWrite) retrying = setTimeout(retry, 1000 * RETRY_SECONDS);
  } finally {
    showRunning(-!isQuiet);
  }
}

// Gives a signal, and aborts the one that it gave before. So a slow reply never replaces a newer one.
export function turns() {
  let last;
  return () => {
    last?.abort();
    last = new AbortController();
    return last.signal;
  };
}

export function clearTrouble() {
  showTrouble("");
}

function showTrouble(message) {
  clearTimeout(retrying);
  $("message").textContent = message;
  $("trouble").hidden = !message;
}

function showRunning(change) {
  running += change;
  $("loading").hidden = !running;
}

$("retry").onclick = () => retry();
$("login").onsubmit = (event) => {
  event.preventDefault();
  const given = $("token").value.trim();
  const [odd] = given.match(/[^!-~]/u) ?? [];
  if (odd) return showTrouble(`A token has only plain ASCII and no spaces, and this one has "${odd}". Paste it without quotes.`);
  [token, $("token").value, $("login").hidden] = [given, "", true];
  retry();
};
