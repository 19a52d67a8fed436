// The address holds the whole view, so that it can be shared. Its history entry adds scroll and focus.

export const asked = () => new URLSearchParams(location.hash.slice(1));

export const addressOf = (fields) => `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;

// Changes the view's address without a new history entry.
export function amend(change) {
  const fields = asked();
  change(fields);
  history.replaceState(history.state, "", `#${fields}`);
}

export function rememberPlace(focused = document.activeElement) {
  history.replaceState({ scroll: scrollY, focus: focused?.closest("[data-key]")?.dataset.key }, "");
}

// Says whether this view had been seen before.
export function restorePlace() {
  const place = history.state;
  if (!place) return false;
  const keyed = [...document.querySelectorAll("[data-key]")];
  keyed.find((own) => own.dataset.key === place.focus)?.focus({ preventScroll: true });
  scrollTo(0, place.scroll);
  return true;
}

history.scrollRestoration = "manual";
