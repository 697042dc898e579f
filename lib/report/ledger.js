// The ledger's table. The address holds all that it shows, so Back and a copied link restore the controls and the rows.
const PAGE = 100;
const NUMBER_COLUMNS = ["delta_percent", "old_efficiency", "new_efficiency"];
const DETAIL_COLUMNS = ["old_efficiency", "new_efficiency", "reason"]; // which only some rows of a long ledger have in full
const FLAGGED_SHOWN = 10;
const IS_PATH = /[/…]|\.yaml$|cijk_/;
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
const shortened = (path) => (Object.hasOwn(data.shortPaths, path) ? data.shortPaths[path] : path);
const withShortPaths = (text) => shortened(text).replace(/[^\s,;]+/g, shortened);
let state = {}; // find, show, sort, page and row

// A test of a table's rows that asks once about each distinct text.
function rowTest(table, names, fits) {
  const hits = names.map((name) => [table.columns[name].codes, table.columns[name].texts.map(fits)]);
  return (row) => hits.some(([codes, isHit]) => isHit[codes[row]]);
}

const passingAll = (rows, tests) => rows.filter((row) => tests.every((test) => test(row)));

function rowsOfSize(table, reading) {
  const tests = reading.map(({ columns, number }) => rowTest(table, columns, (text) => holdsNumber(text, number)));
  return passingAll([...Array(table.count).keys()], tests);
}

function withWords(table, rows, words) {
  const names = Object.keys(table.columns).filter((name) => ![...SIDES, "search"].includes(name));
  const test = (word) => rowTest(table, names, (text) => `${text} ${withShortPaths(text)}`.toLowerCase().includes(word));
  return passingAll(rows, words.map(test));
}

// A size is often pasted with the words round it. If no row has them all, it keeps only its paths, and then no word.
function search(text) {
  const { words, readings } = readSearch(text);
  const paths = words.filter((word) => IS_PATH.test(word));
  const choices = [words, ...(paths.length ? [paths] : []), ...(readings[0].length ? [[]] : [])];
  const attempt = (reading, kept) => {
    const ofSize = rowsOfSize(data, reading);
    const flagged = text.trim() ? withWords(data.flagged, rowsOfSize(data.flagged, reading), kept) : [];
    const dropped = words.filter((word) => !kept.includes(word));
    return { reading, words: kept, dropped, ofSize, rows: withWords(data, ofSize, kept), flagged };
  };
  let first;
  for (const kept of choices) {
    for (const reading of readings) {
      const found = attempt(reading, kept);
      if (found.rows.length || found.flagged.length) return found;
      first ??= found;
    }
  }
  return first;
}

function inView(rows) {
  if (!state.show) return rows;
  const classes = new Set(data.views.find((view) => view.name === state.show)?.classes);
  return rows.filter((row) => classes.has(data.classes[row]));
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

function addCell(line, name, row, table = data) {
  const cell = line.insertCell();
  if (name === "size") {
    Object.assign(cell, { className: name, textContent: sizeAt(row, table) });
  } else if (name === "file" || name === "source") {
    const path = textAt(name, row, table);
    Object.assign(add(cell, "span", shortened(path)), { className: "path", title: path });
    cell.className = name;
  } else if (name === "delta_percent" && textAt("proof", row) === "same-kernel") {
    Object.assign(cell, { className: "number aside", textContent: "same kernel" });
  } else {
    addProse(cell, withShortPaths(textAt(name, row)));
    if (name.endsWith("_efficiency")) cell.dataset.label = name.split("_")[0]; // for a narrow screen, which has no columns
    cell.classList.toggle("number", NUMBER_COLUMNS.includes(name));
    cell.classList.toggle("long", name === "reason");
  }
}

// Says what the table cannot show: words that were passed over, rows under another filter, and rows without details.
function drawRemarks(found, rows) {
  const remarks = byId("remarks");
  const lackingDetails = (own) => own.filter((row) => !detailedRows.has(row)).length;
  remarks.replaceChildren();
  if (found.dropped.length) add(remarks, "p", `No row has all these words, so they were passed over: ${found.dropped.join(" ")}`);
  if (state.show && state.find && found.rows.length > rows.length) {
    const hidden = add(remarks, "p", `The filter hides ${counted(found.rows.length - rows.length, "row")} of this search. `);
    add(hidden, "a", "Show all rows").href = `#ledger?${new URLSearchParams({ find: state.find })}`;
  }
  const unsearched = found.words.length + found.dropped.length && lackingDetails(inView(found.ofSize));
  if (unsearched) {
    const lack = `the page lacks the figures, kernels and full reasons of ${counted(unsearched, "row")}`;
    add(remarks, "p", `This count may be too low, since ${lack}. Search sizes.csv for those.`);
  }
  const unsorted = DETAIL_COLUMNS.includes(state.sort?.replace(/^-/, "")) && lackingDetails(rows);
  if (unsorted) {
    const lack = `the page lacks the figures and full reasons of ${counted(unsorted, "row")}`;
    add(remarks, "p", `This order is incomplete, since ${lack}. Sort sizes.csv for all.`);
  }
}

function drawFlagged(rows) {
  const table = byId("flagged-sizes");
  table.hidden = !rows.length;
  table.caption.textContent = counted(rows.length, "flagged size");
  if (rows.length > FLAGGED_SHOWN) table.caption.append(`, of which ${FLAGGED_SHOWN} are shown. selection.csv has all`);
  table.tBodies[0].replaceChildren();
  for (const row of rows.slice(0, FLAGGED_SHOWN)) {
    const line = table.tBodies[0].insertRow();
    const [flag, cause, find] = ["flag", "cause", "search"].map((name) => textAt(name, row, data.flagged));
    for (const name of ["file", "size"]) addCell(line, name, row, data.flagged);
    add(line, "td", flag);
    const cell = Object.assign(add(line, "td"), { className: "long" });
    add(cell, "a", cause).href = find ? `#ledger?${new URLSearchParams({ find })}` : "#flags";
  }
}

function draw() {
  const found = search(state.find ?? "");
  const rows = inView(found.rows);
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
  const view = data.views.find((each) => each.name === state.show)?.title ?? state.show;
  byId("shown").textContent = [
    rows.length > PAGE ? `Rows ${first} to ${last} of ${all}` : rows.length ? counted(rows.length, "row") : "No rows",
    found.flagged.length && ` and ${counted(found.flagged.length, "flagged size")}`,
    found.reading.length && ` with ${spellReading(found.reading)}`,
    view && ` under the filter “${view}”`,
  ].filter(Boolean).join("");
  drawRemarks(found, rows);
  drawFlagged(found.flagged);
  Object.assign(byId("previous"), { disabled: start === 0, value: start / PAGE - 1 });
  Object.assign(byId("next"), { disabled: end === rows.length, value: start / PAGE + 1 });
}

// The rows stay as they are while a dialog comes and goes, so that the link that opened it gets the focus back.
let drawn;
function render() {
  byId("filter").value = state.find ?? "";
  byId("show").value = state.show ?? "";
  COLUMNS.forEach(([name], at) => {
    byId("rows").tHead.rows[0].cells[at].ariaSort = { [name]: "ascending", [`-${name}`]: "descending" }[state.sort] ?? null;
  });
  const wanted = JSON.stringify([state.find, state.show, state.sort, state.page]);
  if (wanted !== drawn) draw();
  drawn = wanted;
  if (state.row && Number(state.row) in data.classes) showDetails(Number(state.row));
  else byId("row").close();
}

const stateOf = (address) => Object.fromEntries(new URLSearchParams(address.split("?").slice(1).join("?")));
const placeOf = (address) => address.slice(1).split("?")[0];

function go(next, { isNewStep = true, place = "ledger" } = {}) {
  state = Object.fromEntries(Object.entries(next).filter(([, value]) => value));
  const address = `#${place}?${new URLSearchParams(state)}`.replace(/\?$/, "");
  history[isNewStep ? "pushState" : "replaceState"](null, "", address);
  render();
}

function goToRows(next, options) {
  go(next, options);
  byId("ledger").scrollIntoView();
}

// Scrolls to a part of the page, and has the keyboard go on from there.
function arriveAt(place) {
  const target = byId(place) ?? document.body;
  target.scrollIntoView();
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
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
// The box is at the top and its results at the end, so Tab would leave them.
byId("filter").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && !(event.key === "Tab" && !event.shiftKey && state.find)) return;
  event.preventDefault();
  arriveAt("ledger");
});
byId("show").addEventListener("change", ({ target }) => goToRows({ ...state, show: target.value, page: "" }));
for (const id of ["previous", "next"]) {
  byId(id).addEventListener("click", ({ target }) => {
    goToRows({ ...state, page: target.value });
    if (target.disabled) arriveAt("ledger");
  });
}
byId("close").addEventListener("click", () => byId("row").close());
byId("row").addEventListener("close", () => {
  if (state.row) go({ ...state, row: "" }, { isNewStep: false, place: placeOf(location.hash) });
  if (!document.activeElement.matches("a")) arriveAt("ledger"); // the address opened it, and no link
});
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const [next, place] = [stateOf(link.hash), placeOf(link.hash)];
  // A count leads to just its own rows. Any other link keeps the search.
  go(next.show || next.find ? next : { ...state, ...next }, { place });
  if (!next.row) arriveAt(place);
});
addEventListener("popstate", () => {
  isTyping = false;
  followAddress();
});
followAddress();
if (location.hash.includes("?") && !state.row) arriveAt(placeOf(location.hash));
