// The ledger's table. The address holds all that it shows, so Back and a copied link restore the controls and the rows.
const PAGE = 100;
const NUMBER_COLUMNS = ["delta_percent", "old_efficiency", "new_efficiency"];
const WORD_COLUMNS = Object.keys(data.columns).filter((name) => !SIDES.includes(name));
const COLUMNS = Object.entries({
  file: "file",
  size: "M x N x batch x K",
  delta_percent: "delta",
  old_efficiency: "old figure",
  new_efficiency: "new figure",
  outcome: "outcome",
  reason: "reason",
  library: "library",
  source: "source",
}).filter(([name]) => name !== "library" || data.columns.library.texts.some(Boolean));
const ALL_ROWS = Array.from({ length: data.count }, (_, row) => row);
const shortened = (path) => (Object.hasOwn(data.shortPaths, path) ? data.shortPaths[path] : path);
const withShortPaths = (text) => shortened(text).replace(/[^\s,;]+/g, shortened);
let state = {}; // find, show, sort, page and row

// A test of rows that asks once about each distinct text.
function rowTest(names, fits) {
  const hits = names.map((name) => [data.columns[name].codes, data.columns[name].texts.map(fits)]);
  return (row) => hits.some(([codes, isHit]) => isHit[codes[row]]);
}

function findRows() {
  const { words, readings } = readSearch(state.find ?? "");
  const tests = words.map((word) =>
    rowTest(WORD_COLUMNS, (text) => `${text} ${withShortPaths(text)}`.toLowerCase().includes(word)),
  );
  if (state.show) {
    const classes = new Set(data.views.find((view) => view.name === state.show)?.classes);
    tests.push((row) => classes.has(data.classes[row]));
  }
  const rows = ALL_ROWS.filter((row) => tests.every((test) => test(row)));
  const results = readings.map((reading) => {
    const own = reading.map(({ columns, number }) => rowTest(columns, (text) => holdsNumber(text, number)));
    return { rows: rows.filter((row) => own.every((test) => test(row))), reading };
  });
  return results.find((result) => result.rows.length) ?? results[0];
}

// `sort` is a column's name, after a minus for the largest first. Empty cells come last either way.
function sortRows(rows, sort) {
  const name = sort.replace(/^-/, "");
  if (!COLUMNS.some(([own]) => own === name)) return;
  const sign = sort.startsWith("-") ? -1 : 1;
  const keyOf = name === "size" || NUMBER_COLUMNS.includes(name) ? parseFloat : String;
  const keys = (name === "size" ? SIDES : [name]).map((own) => {
    const { codes, texts } = data.columns[own];
    return [codes, texts.map((text) => (text ? keyOf(text) : null))];
  });
  rows.sort((first, second) => {
    for (const [codes, values] of keys) {
      const [a, b] = [values[codes[first]], values[codes[second]]];
      if (a !== b) return a === null || b === null ? (a === null) - (b === null) : sign * (a > b ? 1 : -1);
    }
    return 0;
  });
}

function addCell(line, name, row) {
  const cell = line.insertCell();
  if (name === "size") {
    cell.textContent = sizeAt(row);
  } else if (name === "file" || name === "source") {
    Object.assign(add(cell, "span", shortened(textAt(name, row))), { className: "path", title: textAt(name, row) });
    cell.className = name;
  } else if (name === "delta_percent" && textAt("proof", row) === "same-kernel") {
    Object.assign(cell, { className: "number aside", textContent: "same kernel" });
  } else {
    cell.textContent = withShortPaths(textAt(name, row));
    cell.classList.toggle("number", NUMBER_COLUMNS.includes(name));
    cell.classList.toggle("long", name === "reason");
  }
}

function draw() {
  const { rows, reading } = findRows();
  sortRows(rows, state.sort ?? "");
  const start = Math.max(0, Math.min(parseInt(state.page) || 0, Math.ceil(rows.length / PAGE) - 1)) * PAGE;
  const end = Math.min(start + PAGE, rows.length);
  const body = document.createElement("tbody");
  for (const row of rows.slice(start, end)) {
    const line = body.insertRow();
    for (const [name] of COLUMNS) addCell(line, name, row);
    add(line.insertCell(), "a", "details").href = `#ledger?row=${row}`;
  }
  byId("rows").tBodies[0].replaceWith(body);
  const [first, last, all] = [start + 1, end, rows.length].map((count) => count.toLocaleString("en"));
  const counts = rows.length ? `Rows ${first} to ${last} of ${all}` : "No rows";
  byId("shown").textContent = reading.length ? `${counts} with ${spellReading(reading)}` : counts;
  Object.assign(byId("previous"), { disabled: start === 0, value: start / PAGE - 1 });
  Object.assign(byId("next"), { disabled: end === rows.length, value: start / PAGE + 1 });
}

function render() {
  byId("filter").value = state.find ?? "";
  byId("show").value = state.show ?? "";
  COLUMNS.forEach(([name], at) => {
    byId("rows").tHead.rows[0].cells[at].ariaSort = { [name]: "ascending", [`-${name}`]: "descending" }[state.sort] ?? null;
  });
  draw();
  if (state.row && Number(state.row) in ALL_ROWS) showDetails(Number(state.row));
  else byId("row").close();
}

const stateOf = (address) => Object.fromEntries(new URLSearchParams(address.split("?").slice(1).join("?")));

function go(next, { isNewStep = true } = {}) {
  state = Object.fromEntries(Object.entries(next).filter(([, value]) => value));
  history[isNewStep ? "pushState" : "replaceState"](null, "", `#ledger?${new URLSearchParams(state)}`);
  render();
}

function goToRows(next, options) {
  go(next, options);
  byId("ledger").scrollIntoView();
}

function followAddress() {
  state = stateOf(location.hash);
  render();
}

for (const [name, title] of COLUMNS) {
  const heading = add(byId("rows").tHead.rows[0], "th");
  heading.classList.toggle("number", NUMBER_COLUMNS.includes(name));
  add(heading, "button", title);
  heading.addEventListener("click", () => goToRows({ ...state, sort: state.sort === name ? `-${name}` : name, page: "" }));
}
add(byId("rows").tHead.rows[0], "th");
for (const view of data.views) byId("show").add(new Option(view.title, view.name));

// One search is one step back, however many keys it took.
let isTyping = false;
byId("filter").addEventListener("input", ({ target }) => {
  goToRows({ ...state, find: target.value, page: "" }, { isNewStep: !isTyping });
  isTyping = true;
});
byId("filter").addEventListener("change", () => (isTyping = false));
byId("show").addEventListener("change", ({ target }) => goToRows({ ...state, show: target.value, page: "" }));
for (const id of ["previous", "next"]) {
  byId(id).addEventListener("click", ({ target }) => goToRows({ ...state, page: target.value }));
}
byId("close").addEventListener("click", () => byId("row").close());
byId("row").addEventListener("close", () => state.row && go({ ...state, row: "" }, { isNewStep: false }));
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#ledger?"]');
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const next = stateOf(link.hash);
  if (next.row) go({ ...state, ...next });
  else goToRows(next);
});
addEventListener("popstate", () => {
  isTyping = false;
  followAddress();
});
followAddress();
if (state.find || state.show) byId("ledger").scrollIntoView();
