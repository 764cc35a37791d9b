// Sorting, filtering and links to cases. The page reads in full without it.
"use strict";

const byId = (id) => document.getElementById(id);
const table = byId("overview");
const search = byId("search");
const statusFilter = byId("status");
const collator = new Intl.Collator(undefined, { numeric: true });
const entries = [...table.tBodies[0].rows].map((row) => ({
  row,
  card: byId(row.dataset.case),
  words: `${row.cells[1].textContent} ${row.dataset.words}`.toLowerCase(),
}));

function filter() {
  const terms = search.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { row, card, words } of entries) {
    const wanted = ["", row.dataset.status].includes(statusFilter.value) && terms.every((term) => words.includes(term));
    row.hidden = card.hidden = !wanted;
    shown += wanted;
  }
  byId("shown").textContent = shown === entries.length ? "" : `${shown} of ${entries.length} shown`;
  byId("unfiltered")?.toggleAttribute("hidden", shown === entries.length);
}

function sortKey(cell) {
  const value = cell.dataset.value;
  if (value === undefined) return cell.textContent.trim();
  return value === "" ? null : Number(value);
}

function sortBy(header) {
  const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction === 1 ? "ascending" : "descending");
  const keyed = entries.map(({ row }) => ({ row, key: sortKey(row.cells[header.cellIndex]) }));
  keyed.sort(({ key: a }, { key: b }) => {
    // What was not measured is neither low nor high, so it goes last either way.
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
  table.tBodies[0].append(...keyed.map(({ row }) => row));
}

function build(card) {
  const source = card?.querySelector(":scope > noscript");
  if (source) source.outerHTML = source.textContent;
}

function anchorOf(hash) {
  try {
    return decodeURIComponent(hash.slice(1));
  } catch {
    return ""; // a stray % in a typed address
  }
}

function reveal(hash) {
  const anchor = anchorOf(hash);
  const card = anchor && byId(anchor.split("/")[0]);
  if (!(card instanceof HTMLDetailsElement)) return;
  build(card);
  const target = byId(anchor) ?? card;
  if (target.closest("[hidden]")) {
    search.value = statusFilter.value = "";
    filter();
  }
  for (let part = target; part; part = part.parentElement.closest("details")) {
    part.open = true;
    part.classList.add("linked");
  }
  // After a reload other cases are open, so the old distance from the top would be another place.
  history.scrollRestoration = "manual";
  target.querySelector("summary").focus({ preventScroll: true });
  target.scrollIntoView();
}

function openAll(open) {
  for (const { card } of entries) card.open = open;
}

table.addEventListener("click", ({ target }) => {
  if (target.matches("thead button")) sortBy(target.parentElement);
});
addEventListener("click", ({ target }) => {
  // A link to the address already shown raises no hashchange.
  if (target.hash === location.hash) requestAnimationFrame(() => reveal(target.hash));
});
byId("cases").addEventListener("toggle", ({ target }) => build(target), { capture: true });
search.addEventListener("input", filter);
statusFilter.addEventListener("change", filter);
byId("open-all").addEventListener("click", () => openAll(true));
byId("close-all").addEventListener("click", () => openAll(false));
addEventListener("hashchange", () => reveal(location.hash));
// After Back, the browser fills in the filter again and raises no event for that.
addEventListener("pageshow", () => setTimeout(filter));
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});

for (const controls of document.querySelectorAll(".controls")) controls.hidden = false;
reveal(location.hash);
