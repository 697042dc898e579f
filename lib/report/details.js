// The dialog that tells all about one row of the ledger. All text goes into the page as text.
const byId = (id) => document.getElementById(id);
const packed = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
const textAt = (name, row, { columns } = data) => columns[name].texts[columns[name].codes[row]];
const sizeAt = (row, table) => SIDES.map((side) => textAt(side, row, table)).join("x");
const detailedRows = new Set(data.detailed);

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

// A sentence, with what it has in backticks as code.
function addProse(parent, text) {
  text.split(/`([^`]+)`/).forEach((part, at) => (at % 2 ? add(parent, "code", part) : parent.append(part)));
}

function factsOf(row) {
  const both = (...pair) => (pair.some(Boolean) ? pair.map((text) => text || "none").join(" → ") : "");
  const compared = data.compared[row] ?? [];
  return {
    file: textAt("file", row),
    source: textAt("source", row),
    reason: textAt("reason", row),
    proof: textAt("proof", row),
    "picked by the runtime": textAt("served", row),
    library: textAt("library", row),
    "stored figures": both(textAt("old_efficiency", row), textAt("new_efficiency", row)),
    "compared figures": both(...compared),
    kernels: both(textAt("old_kernel", row), textAt("new_kernel", row)),
  };
}

function whyNoDifferences(row) {
  const [old, now] = [textAt("old_kernel", row), textAt("new_kernel", row)];
  if (!detailedRows.has(row)) return "sizes.csv has this row's figures and kernels.";
  if (!old || !now) return "";
  if (old === now) return "Both rows have the same kernel.";
  return "The page does not have both kernels' parameters. It keeps them for the rows that change a size's kernel.";
}

function showDetails(row) {
  byId("row-title").textContent = `${sizeAt(row)}: ${textAt("outcome", row)} ${textAt("delta_percent", row)}`;
  byId("row-facts").replaceChildren();
  for (const [name, text] of Object.entries(factsOf(row)).filter(([, text]) => text)) {
    add(byId("row-facts"), "dt", name);
    addProse(add(byId("row-facts"), "dd"), text);
  }
  const differences = data.kernelPairs[`${textAt("old_kernel", row)} ${textAt("new_kernel", row)}`];
  const body = byId("differences").tBodies[0];
  body.replaceChildren();
  for (const code of differences ?? []) {
    const line = body.insertRow();
    for (const text of data.differences[code]) add(line, "td", text).className = "long";
  }
  byId("comparison").hidden = !differences;
  byId("no-differences").textContent = differences ? "" : whyNoDifferences(row);
  byId("row-hold").hidden = !data.holds[row];
  byId("row-hold").querySelector("pre").textContent = `hold:\n  - ${data.holds[row]}`;
  if (!byId("row").open) byId("row").showModal();
}

for (const button of document.querySelectorAll(".paste button")) {
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(button.previousElementSibling); // so that it can be copied by hand too
    await navigator.clipboard.writeText(`${button.previousElementSibling.textContent}\n`);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
