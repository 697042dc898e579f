// The shapes of the coverage page. A call is a position in the columns of `data`. The address holds the filter.
const data = JSON.parse(document.getElementById("data").textContent);
const SHAPES_AT_A_TIME = 30;
const SHAPES_OPEN = 6;
const CALLS_AT_A_TIME = 20;
const BARS = 48; // of a chart's time
const CELLS = 400; // across a chart, each of which shows one call
const REACH = 0.1; // of a mark beyond its call, as a part of the call's side
const SHAPE_NAME = /(\d+|\*)x(\d+|\*)x(\d+|\*)x(\d+|\*)/;
const hasGains = data.speedup.length > 0;
const [filter, show, shown, shapes] = ["filter", "show", "shown", "shapes"].map((id) => document.getElementById(id));

const valueOf = (column, call) => data[column].values[data[column].codes[call]];
const sum = (calls, amount) => calls.reduce((total, call) => total + amount(call), 0);
const shareOf = (calls) => sum(calls, (call) => data.share[call]);
const byTime = (calls) => calls.toSorted((first, second) => data.share[second] - data.share[first]);
const isTuned = (call) => data.tunedMatches.includes(valueOf("match", call));
const isChanged = (call) => valueOf("kernel", call)[0] !== valueOf("installKernel", call)[0];
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
const spellKernel = ([index, tile]) => (index === null ? "" : `${tile.join("x")} (${index})`);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function isShown(call, choice) {
  if (choice === "untuned") return !isTuned(call);
  if (choice === "ill-suited") return valueOf("rival", call) !== null;
  if (choice === "changed") return isChanged(call);
  return !choice || valueOf("match", call) === choice;
}

// A size is often pasted with the words round it. If no call has them all, they are passed over.
function findCalls() {
  // In a shape's name the star is a side, and not the sign between two.
  const asSides = (_, ...sides) => SIDES.map((name, at) => (sides[at] === "*" ? "" : `${name}=${sides[at]} `)).join("");
  const { words, readings } = readSearch(filter.value.replace(SHAPE_NAME, asSides));
  const spellings = { problem: String, match: String, name: String, kernel: spellKernel };
  const tests = words.map((word) => {
    const hits = Object.entries(spellings).map(([column, spell]) => [
      data[column].codes,
      data[column].values.map((value) => spell(value).toLowerCase().includes(word)),
    ]);
    return (call) => hits.some(([codes, isHit]) => isHit[codes[call]]);
  });
  const choice = show.value;
  const calls = [...data.calls.keys()].filter((call) => isShown(call, choice));
  const meets = (call, { columns, number }) => columns.some((side) => data[side][call] === Number(number));
  const results = readings.map((reading) => calls.filter((call) => reading.every((each) => meets(call, each))));
  const withWords = results.map((own) => own.filter((call) => tests.every((test) => test(call)))).find((own) => own.length);
  const ofSize = !withWords && readings[0].length && results.find((own) => own.length);
  return { calls: withWords || ofSize || [], dropped: ofSize ? words : [] };
}

// Appends some of the items, and a button for more. That passes the focus on to the first that it adds.
function appendSome(parent, place, items, count, draw, noun) {
  const more = element("button", { className: "more" });
  let drawn = 0;
  const drawMore = () => {
    const added = items.slice(drawn, drawn + count).map((item, at) => draw(item, drawn + at));
    drawn += added.length;
    parent.append(...added);
    more.textContent = `Show more (${counted(items.length - drawn, noun)} left)`;
    more.hidden = drawn === items.length;
    return added[0];
  };
  more.onclick = () => drawMore().querySelector("summary").focus();
  drawMore();
  place.append(more);
}

function drawShape(calls, position) {
  const side = SIDES[data.freeSides[data.shape[calls[0]]]];
  const share = shareOf(calls);
  const part = (fits) => percent(shareOf(calls.filter(fits)) / share, 0);
  const isTimed = new Set(calls.map((call) => valueOf("isTimed", call)));
  const origin = isTimed.size > 1 ? "partly measured" : isTimed.has(true) ? "measured" : "estimated";
  const facts = [
    valueOf("problem", calls[0]),
    `${percent(share)} of the time (${origin})`,
    counted(sum(calls, (call) => data.calls[call]), "call"),
    share && `${part(isTuned)} tuned`,
    calls.some((call) => valueOf("rival", call)) && `${part((call) => valueOf("rival", call))} ill-suited`,
  ];
  if (hasGains && share) {
    const speedup = share / sum(calls, (call) => data.share[call] / data.speedup[call]);
    facts.push(`about ${speedup.toFixed(2)}x, measured for ${part((call) => valueOf("basis", call) === "measured")}`);
  }
  const name = element("strong", {}, SIDES.map((each) => (each === side ? "*" : data[each][calls[0]])).join("x"));
  const summary = element("summary", {}, name, ...facts.filter(Boolean).map((fact) => element("span", {}, fact)));
  const shape = element("details", { className: "shape" }, summary);
  const fill = () => {
    if (!shape.open || shape.children.length > 1) return;
    const charted = side ? calls.filter((call) => data[side][call] > 0) : [];
    if (charted.length < 2) return shape.append(callTable(calls));
    const title = element("summary", {}, `${counted(calls.length, "distinct call")}, with the most time first`);
    shape.append(chart(charted, side), element("details", {}, title, callTable(calls)));
  };
  shape.open = position < SHAPES_OPEN;
  shape.ontoggle = fill;
  fill();
  return shape;
}

// The calls over their free side, on a logarithmic axis. They come in the order of their sizes.
function chart(calls, side) {
  const values = data[side];
  const [first, last] = [values[calls[0]], values[calls.at(-1)]];
  const place = (value) => Math.log(value / (first - 0.5)) / Math.log((last + 0.5) / (first - 0.5));
  const inParts = (count) => Map.groupBy(calls, (call) => Math.floor(count * place(values[call])));
  const drawn = [...inParts(CELLS).values()].map((own) => byTime(own)[0]);
  const lane = (label, kind, marks) => [
    element("div", { className: "label" }, label),
    element("div", { className: `lane ${kind}` }, ...marks),
  ];
  // Neighbours with one `key` make one mark. It ends half way to the next call, or sooner where that is far.
  const stretches = (key, mark) => {
    const starts = [...drawn.keys()].filter((at) => !at || key(drawn[at]) !== key(drawn[at - 1]));
    const edge = (at, toward) => {
      const value = values[drawn[at]];
      const gap = drawn[at + toward] === undefined ? 1 : Math.abs(values[drawn[at + toward]] - value);
      return place(value + toward * Math.min(gap / 2, Math.max(0.5, REACH * value)));
    };
    return starts.map((start, at) => {
      const end = (starts[at + 1] ?? drawn.length) - 1;
      const made = mark(drawn[start], `${side}=${values[drawn[start]]}..${values[drawn[end]]}`);
      const [left, right] = [edge(start, -1), edge(end, 1)];
      if (made) Object.assign(made.style, { left: percent(left, 2), width: percent(right - left, 2) });
      return made;
    });
  };
  const kernels = (kernel, match, isIllSuited) =>
    stretches(
      (call) => `${data[kernel].codes[call]} ${data[match].codes[call]} ${isIllSuited(call)}`,
      (call, span) =>
        element(
          "div",
          { className: `block ${valueOf(match, call)}`, title: `${span}: ${valueOf(match, call)} ${spellKernel(valueOf(kernel, call))}` },
          element("span", {}, valueOf(kernel, call)[1].join("x")),
          isIllSuited(call) && element("div", { className: "ill-suited" }),
        ),
    );
  const tick = (value) => element("span", { className: "tick", style: `left: ${percent(place(value), 2)}` }, String(value));
  const hasFigures = calls.some((call) => ["measured", "estimated"].includes(valueOf("basis", call)));
  const label = `The time, the kernels' tiles${hasFigures ? " and the speed-up" : ""} over ${side}, from ${first} to ${last}`;
  return element(
    "div",
    { className: "chart", role: "img", ariaLabel: `${label}. The table below has the figures.` },
    ...lane("time", "time", timeBars(inParts(BARS))),
    ...(hasGains ? lane("install", "install", kernels("installKernel", "installMatch", () => false)) : []),
    ...lane(hasGains ? "tuned" : "kernel", "kernels", kernels("kernel", "match", (call) => valueOf("rival", call) !== null)),
    ...(hasFigures ? lane("speed-up", "speedup", speedups(calls, side, place, stretches)) : []),
    ...lane(side, "axis", ticksBetween(first, last).map(tick)),
  );
}

function timeBars(bars) {
  const highest = Math.max(...[...bars.values()].map(shareOf)) || 1;
  return [...bars].flatMap(([bar, calls]) => {
    let below = 0;
    return [...Map.groupBy(calls, (call) => valueOf("match", call))].sort().map(([match, own]) => {
      const height = shareOf(own) / highest;
      const across = `left: ${percent(bar / BARS, 2)}; width: calc(${percent(1 / BARS, 2)} - 1px)`;
      const style = `${across}; bottom: ${percent(below)}; height: ${percent(height)}`;
      below += height;
      return element("div", { className: match, style, title: `${match}: ${percent(shareOf(own))} of the time` });
    });
  });
}

// A dot for each measured call, and a line where there is only an estimate.
function speedups(calls, side, place, stretches) {
  const all = [...new Set([1, ...calls.map((call) => data.speedup[call])])];
  const [lowest, highest] = [Math.min(...all), Math.max(...all, 1.1)];
  const bottom = (speedup) => `bottom: ${percent((speedup - lowest) / (highest - lowest))}`;
  const level = (speedup) => element("div", { className: "level", style: bottom(speedup) }, element("span", {}, `${speedup.toFixed(2)}x`));
  const mark = (call, span, left = "") => {
    const [basis, speedup] = [valueOf("basis", call), data.speedup[call]];
    return element("div", { className: basis, style: `${bottom(speedup)}; ${left}`, title: `${span}: ${speedup.toFixed(2)}x ${basis}` });
  };
  const lines = stretches(
    (call) => `${valueOf("basis", call)} ${data.speedup[call]}`,
    (call, span) => valueOf("basis", call) === "estimated" && mark(call, span),
  );
  const measured = calls.filter((call) => valueOf("basis", call) === "measured");
  const dots = measured.map((call) => mark(call, `${side}=${data[side][call]}`, `left: ${percent(place(data[side][call]), 2)}`));
  return [level(1), level(highest), ...lines, ...dots];
}

function ticksBetween(first, last) {
  const powers = [];
  for (let power = 1; power <= last; power *= 2) if (power >= first) powers.push(power);
  return powers.length > 1 ? powers : [first, last];
}

const CALL_COLUMNS = {
  size: (call) => SIDES.map((side) => data[side][call]).join("x"),
  calls: (call) => data.calls[call].toLocaleString("en"),
  time: (call) => percent(data.share[call], 2),
  match: (call) => valueOf("match", call),
  "speed-up": (call) => (hasGains ? `${data.speedup[call].toFixed(2)}x ${valueOf("basis", call)}` : ""),
  "install's tile (index)": (call) => (hasGains ? spellKernel(valueOf("installKernel", call)) : ""),
  "tile (index)": (call) => spellKernel(valueOf("kernel", call)),
  fill: (call) => (data.fill[call] ? `${data.fill[call]}%` : ""),
  "rival, and its estimated lead": (call) => {
    const rival = valueOf("rival", call);
    return rival ? `${spellKernel(rival)} ${rival[2].toFixed(1)}x` : "";
  },
  row: (call) => valueOf("row", call),
  ran: (call) => valueOf("ran", call).join(" "),
};

function callTable(calls) {
  const columns = Object.entries(CALL_COLUMNS).filter(([, spell]) => calls.some(spell));
  const classOf = (name) => (["calls", "time", "fill"].includes(name) ? "number" : "");
  const drawCall = (call) => {
    const cells = columns.map(([name, spell]) =>
      element("td", { className: name === "match" ? spell(call) : classOf(name) }, spell(call)),
    );
    const name = valueOf("name", call);
    const folded = element("details", {}, element("summary", {}, `${name.slice(0, 24)}…`), element("p", {}, name));
    return element("tr", {}, ...cells, element("td", {}, folded));
  };
  const titles = [...columns.map(([name]) => name), "name, or why there is none"];
  const head = element("thead", {}, element("tr", {}, ...titles.map((name) => element("th", { className: classOf(name) }, name))));
  const body = element("tbody", {});
  const scroller = { className: "scroll", tabIndex: 0, role: "region", ariaLabel: "Calls" };
  const whole = element("div", {}, element("div", scroller, element("table", {}, head, body)));
  appendSome(body, whole, byTime(calls), CALLS_AT_A_TIME, drawCall, "call");
  return whole;
}

function draw() {
  const { calls, dropped } = findCalls();
  const groups = [...Map.groupBy(calls, (call) => data.shape[call]).values()];
  const ranked = groups.map((own) => [shareOf(own), own]).sort(([first], [second]) => second - first);
  const amount = `${counted(calls.length, "distinct call")} in ${counted(groups.length, "shape")}`;
  shown.textContent = calls.length ? `${amount}, with ${percent(shareOf(calls))} of the time.` : `No call fits the search${show.value && ` under the filter “${show.selectedOptions[0].text}”`}.`;
  if (dropped.length) shown.append(` No call has all these words, so they were passed over: ${dropped.join(" ")}`);
  const list = element("div", {});
  shapes.replaceChildren(list);
  appendSome(list, shapes, ranked.map(([, own]) => own), SHAPES_AT_A_TIME, drawShape, "shape");
}

function readAddress() {
  const state = new URLSearchParams(location.hash.slice(1));
  filter.value = state.get("find") ?? "";
  show.value = state.get("show") ?? "";
  draw();
}

filter.oninput = show.onchange = () => {
  history.replaceState(null, "", `#${new URLSearchParams({ find: filter.value, show: show.value })}`);
  draw();
};
window.onhashchange = readAddress;
readAddress();
