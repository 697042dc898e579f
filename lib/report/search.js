// Reads a search as people type or paste one: a size, with its numbers in order, and any words.
const SIDES = ["m", "n", "batch", "k"];
const NUMBER = String.raw`\d+(?:\.\.\d*)?`; // a Range row has "low..high"
const IS_NUMBER = new RegExp(`^${NUMBER}$`);
const JOINED = new RegExp(String.raw`(?<![\w.])${NUMBER}(?:\s*[x×*]\s*${NUMBER})*(?:\s*[x×*]\s*${NUMBER}|[x×*])(?!\w|\.[\w.])`);
const BRACKETED = /[[(]\s*\d[-\d\s,]*(?:[\])]|$)/;
const OF_A_HOLD = /(?<=\bsize:\s*)\[[-\d\s,]+\]/;
const NAMED = /(?<![\w-])(?:--?(m|n|k|batch(?:_count)?)[\s=]+|(m|n|k|b|batch(?:_count)?)\s*[=:]\s*)(\d+)/g;
// What a count of numbers stands for. A later reading is tried only if the earlier ones find nothing.
const READINGS = {
  2: [["m", "n"]],
  3: [["m", "n", "k"], ["m", "n", "batch"]],
  4: [SIDES],
};

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Gives the words, and the readings of the size. A reading is a list of conditions, each on one of several columns.
function readSearch(search) {
  const named = [];
  let text = search.toLowerCase().replace(NAMED, (_, option, key, number) => {
    const side = option ?? key;
    named.push({ columns: [side.startsWith("b") ? "batch" : side], number });
    return " ";
  });
  const written = (text.match(OF_A_HOLD) ?? text.match(JOINED) ?? text.match(BRACKETED))?.[0];
  if (written) text = text.replace(written, " ");
  const tokens = text.split(/[\s,;:"`[\]{}()]+|\.(?=\s|$)(?<!\.\.)/).filter(Boolean);
  const numbers = written?.match(new RegExp(`-?${NUMBER}`, "g")) ?? tokens.filter((token) => IS_NUMBER.test(token));
  // Figures and deltas come along when a whole line is pasted.
  const isFigure = (token) => IS_NUMBER.test(token) || (numbers.length > 1 && /^[-+]?[\d.]+%?\.?$/.test(token));
  const words = tokens.filter((token) => !isFigure(token));
  // In a pasted sentence that names its sides, the other numbers are counts.
  const readings = named.length && !written && words.length > 2 ? [[]] : readingsOf(numbers, Boolean(written));
  return { words, readings: readings.map((reading) => [...named, ...reading]) };
}

function readingsOf(numbers, isInOrder) {
  if (numbers.length === 0) return [[]];
  if (numbers.length === 1) return [[{ columns: isInOrder ? ["m"] : SIDES, number: numbers[0] }]];
  const conditions = (sides, own) => sides.map((side, at) => ({ columns: [side], number: own[at] }));
  const readings = READINGS[Math.min(numbers.length, 4)].map((sides) => conditions(sides, numbers));
  if (numbers.length !== 8) return readings;
  // Eight numbers are both ends of four ranges, or a size and its leading dimensions.
  const ranges = SIDES.map((_, at) => `${numbers[2 * at]}..${numbers[2 * at + 1]}`.replace("-1", ""));
  return [conditions(SIDES, ranges), ...readings];
}

function holdsNumber(text, number) {
  if (text === number) return true;
  const [low, high] = text.split("..");
  return high !== undefined && Number(low) <= Number(number) && (high === "" || Number(number) <= Number(high));
}

function spellReading(reading) {
  const name = (columns) => (columns.length > 1 ? "any side" : columns[0].replace(/^.$/, (side) => side.toUpperCase()));
  return reading.map(({ columns, number }) => `${name(columns)} = ${number}`).join(", ");
}
