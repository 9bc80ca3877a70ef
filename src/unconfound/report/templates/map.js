// Maps of rows. A colouring has each point's `look`, a `legend`, and perhaps each point's `depth`, from back to front.
const UNKNOWN = {name: "unknown", colour: "#9aa0ab", shape: "cross"};
const OUTLINES = {
  "circle": "m-.75 0a.75 .75 0 1 0 1.5 0a.75 .75 0 1 0-1.5 0",
  "square": "m-.65-.65h1.3v1.3h-1.3z",
  "triangle-up": "m0-.95l.9 1.6h-1.8z",
  "diamond": "m0-.95l.95 .95l-.95 .95l-.95-.95z",
  "cross": "m-.3-.9h.6v.6h.6v.6h-.6v.6h-.6v-.6h-.6v-.6h.6z",
};
const RAMP = [[205, 228, 245], [86, 180, 233], [0, 80, 150], [0, 16, 60]]; // it darkens steadily, for any eye
const DARKEST = 99;
const LETTER = {width: 2.3, height: 4.2}; // of a label, where the map is 100 wide
const ISLAND = 12; // its radius, on the same scale
const LONGEST_LABEL = 28;

const legendKey = (key) => html("span", {}, swatch(key), key.name);

// A code that has no key is unknown.
function byKeys(keys, codes) {
  const look = (point) => keys[codes[point]] ?? UNKNOWN;
  return {look, legend: [...keys, ...(codes.every((code) => code in keys) ? [] : [UNKNOWN])].map(legendKey)};
}

function shade(value) {
  const place = (value / DARKEST) * (RAMP.length - 1);
  const below = Math.min(Math.floor(place), RAMP.length - 2);
  const mixed = RAMP[below].map((low, channel) => Math.round(low + (place - below) * (RAMP[below + 1][channel] - low)));
  return `rgb(${mixed.join(" ")})`;
}

function byShades({shades, low, high}, front = 1) {
  const ramp = html("span", {class: "ramp", style: `background: linear-gradient(to right, ${RAMP.map((each) => `rgb(${each.join(" ")})`)})`});
  return {
    look: (point) => (shades[point] < 0 ? UNKNOWN : {colour: shade(shades[point]), shape: "circle"}),
    depth: (point) => front * shades[point],
    legend: [low, ramp, high, shades.includes(-1) ? legendKey(UNKNOWN) : ""],
  };
}

const onTheMap = ([x, y]) => [100 * x, 100 * (1 - y)];

// `codes` gives each point's cluster. That which is `chosen` is outlined, and lies in front.
function mapPoints(places, {look, depth = () => 0}, codes, chosen) {
  const isChosen = (point) => codes[point] === chosen;
  const order = [...places.keys()].sort((first, second) => isChosen(first) - isChosen(second) || depth(first) - depth(second));
  return order.map((point) => {
    const {colour, shape} = look(point);
    const d = `M${onTheMap(places[point]).join(" ")}${OUTLINES[shape]}`;
    return svg("path", {d, "fill": colour, "class": isChosen(point) ? "chosen" : "", "data-cluster": codes[point]});
  });
}

const quantile = (places, axis, share) => places.map((place) => place[axis]).sort((a, b) => a - b)[Math.floor(share * places.length)];

// The places around the one that is nearest to the median, which may itself lie between a cluster's islands.
function centralIsland(places) {
  const distance = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]);
  const median = [0, 1].map((axis) => quantile(places, axis, 0.5));
  const nearest = places.reduce((best, place) => (distance(place, median) < distance(best, median) ? place : best));
  return places.filter((place) => distance(place, nearest) < ISLAND);
}

// Labels for the chosen cluster and then the largest, but for any that would cover an earlier one.
function mapLabels(places, codes, labels, chosen) {
  const members = labels.map(() => []);
  places.forEach((place, point) => members[codes[point]]?.push(onTheMap(place)));
  const order = [...labels.keys()].filter((cluster) => members[cluster].length);
  order.sort((first, second) => (second === chosen) - (first === chosen) || members[second].length - members[first].length);
  const placed = [];
  for (const cluster of order) {
    const own = centralIsland(members[cluster]);
    const text = labels[cluster].length > LONGEST_LABEL ? `${labels[cluster].slice(0, LONGEST_LABEL - 1)}…` : labels[cluster];
    const reach = (LETTER.width * (text.length + 0.5)) / 2;
    const x = Math.min(Math.max(quantile(own, 0, 0.5), reach - 4), 104 - reach);
    const y = Math.max(quantile(own, 1, cluster === chosen ? 0.02 : 0.3) - 0.7 * LETTER.height, -2); // above its points
    const covers = (other) => Math.abs(other.x - x) < other.reach + reach && Math.abs(other.y - y) < LETTER.height;
    if (!placed.some(covers)) placed.push({x, y, reach, text, cluster});
  }
  return placed.map(({x, y, text, cluster}) => svg("text", {x, y, "data-cluster": cluster}, text));
}
