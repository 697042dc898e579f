"use strict";
// The ledger's table. Only one page of rows is in the document at a time, and all text goes in as text.
const PAGE = 100;
const byId = (id) => document.getElementById(id);
const { columns, count } = JSON.parse(byId("data").textContent);
const outcomes = columns.find((column) => column.name === "outcome");
const valueAt = (column, row) => (column.texts ? column.texts[column.values[row]] : column.values[row]);
const order = Array.from({ length: count }, (_, row) => row);
let visible = order;
let start = 0;

function textAt(column, row) {
  const value = valueAt(column, row);
  if (value === null) return "";
  return column.name === "delta_percent" ? `${value > 0 ? "+" : ""}${value.toFixed(2)}%` : String(value);
}

function draw() {
  const body = document.createElement("tbody");
  for (const row of visible.slice(start, start + PAGE)) {
    const line = body.insertRow();
    for (const column of columns) {
      const cell = line.insertCell();
      cell.textContent = textAt(column, row);
      cell.classList.toggle("number", !column.texts);
      cell.classList.toggle("long", cell.textContent.length > 30);
    }
  }
  byId("rows").tBodies[0].replaceWith(body);
  const end = Math.min(start + PAGE, visible.length);
  byId("shown").textContent = visible.length ? `${start + 1} to ${end} of ${visible.length}` : "No rows";
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === visible.length;
}

// A number must equal a size. Any other word may be part of any text.
function matcher(word) {
  if (/^\d+$/.test(word)) {
    const sizes = columns.filter((column) => ["m", "n", "batch", "k"].includes(column.name));
    return (row) => sizes.some((column) => String(valueAt(column, row)) === word);
  }
  const hits = columns
    .filter((column) => column.texts)
    .map((column) => [column.values, column.texts.map((text) => text.toLowerCase().includes(word))]);
  return (row) => hits.some(([values, isHit]) => isHit[values[row]]);
}

function filter() {
  const matchers = byId("filter").value.toLowerCase().split(/[\s,]+/).filter(Boolean).map(matcher);
  const outcome = byId("outcome").value;
  visible = order.filter((row) => (!outcome || valueAt(outcomes, row) === outcome) && matchers.every((fits) => fits(row)));
  start = 0;
  draw();
}

function sortBy(column, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  order.sort((first, second) => {
    const [a, b] = [valueAt(column, first), valueAt(column, second)];
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * ((a > b) - (a < b));
  });
  filter();
}

for (const column of columns) {
  const heading = byId("rows").tHead.rows[0].appendChild(document.createElement("th"));
  heading.classList.toggle("number", !column.texts);
  heading.appendChild(document.createElement("button")).textContent = column.title;
  heading.addEventListener("click", () => sortBy(column, heading));
}
for (const outcome of [...(outcomes.texts || [])].sort()) byId("outcome").add(new Option(outcome));
byId("filter").addEventListener("input", filter);
byId("outcome").addEventListener("change", filter);
for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
  byId(id).addEventListener("click", () => {
    start += step;
    draw();
  });
}
draw();
