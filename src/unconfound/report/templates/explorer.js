// Users' text reaches the page only as text nodes and attribute values, never as markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("explorer-data").textContent);
const names = JSON.parse(byId("names").textContent);
const typed = new Map(); // "level,cluster" to the name that was typed for it
const state = {level: data.own, cluster: 0, colouring: "cluster"};

const GREY = "#b8bcc4";
const SHAPES = ["circle", "square", "triangle-up", "diamond", "cross"];
const OUTLINES = {
  "circle": "m-.75 0a.75 .75 0 1 0 1.5 0a.75 .75 0 1 0-1.5 0",
  "square": "m-.65-.65h1.3v1.3h-1.3z",
  "triangle-up": "m0-.95l.9 1.6h-1.8z",
  "diamond": "m0-.95l.95 .95l-.95 .95l-.95-.95z",
  "cross": "m-.3-.9h.6v.6h.6v.6h-.6v.6h-.6v-.6h-.6v-.6h.6z",
};
const RAMP = [[222, 226, 232], [86, 180, 233], [0, 80, 150], [0, 16, 60]]; // it darkens steadily, for any eye
const DARKEST = 99;
const MOST_NUMBERS_ON_THE_MAP = 60;
const STRONG_EFFECT = 2; // standard deviations, at which a dot has its full colour
const LARGEST_DOT = 18; // pixels

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("map").namespaceURI, tag), attributes, children);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(share < 0.095 ? 1 : 0)}%`;

const level = () => data.levels[state.level];
const colourOf = (position) => data.colours[position % data.colours.length];
const shapeOf = (position) => SHAPES[Math.floor(position / data.colours.length) % SHAPES.length];
const swatch = (position, colour = colourOf(position)) =>
  html("span", {class: `dot ${shapeOf(position)}`, style: `background: ${colour}`});
const storedName = (own, cluster) => names[own.count]?.[cluster.id] ?? "";
const nameOf = (own, cluster) => typed.get(`${own.count},${cluster.id}`) || storedName(own, cluster);
const titleOf = (own, cluster) =>
  ["", cluster.id].includes(nameOf(own, cluster)) ? cluster.id : `${cluster.id} · ${nameOf(own, cluster)}`;

// The tree

const orders = []; // for each level, its clusters from left to right
for (const own of data.levels) {
  const above = orders.at(-1) ?? [];
  const place = (position) => above.indexOf(own.clusters[position].parent);
  orders.push([...own.clusters.keys()].sort((first, second) => place(first) - place(second) || first - second));
}

function drawTree() {
  const lines = data.levels.map((own, number) => {
    const branches = orders[number].map((position) => {
      const cluster = own.clusters[position];
      const isChosen = number === state.level && position === state.cluster;
      const attributes = {
        "type": "button",
        "style": `flex-grow: ${cluster.rows}; --colour: ${colourOf(position)}`,
        "title": `${titleOf(own, cluster)} (${count(cluster.rows)} rows)`,
        "aria-pressed": isChosen,
        "tabindex": isChosen ? 0 : -1,
        "onclick": () => choose(number, position, true),
      };
      return html("button", attributes, html("span", {}, titleOf(own, cluster)));
    });
    const label = html("button", {type: "button", tabindex: -1, onclick: () => goToLevel(number)}, count(own.count));
    return html("div", {class: number === state.level ? "level chosen" : "level"}, label, html("div", {}, branches));
  });
  byId("tree").replaceChildren(...lines);
}

function goToLevel(target) {
  let {level: number, cluster} = state;
  for (; number > target; number--) cluster = data.levels[number].clusters[cluster].parent;
  for (; number < target; number++) {
    const parent = cluster;
    cluster = orders[number + 1].find((position) => data.levels[number + 1].clusters[position].parent === parent);
  }
  choose(target, cluster, true);
}

byId("tree").addEventListener("keydown", (event) => {
  const order = orders[state.level];
  const place = order.indexOf(state.cluster);
  const sideways = {ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: order.length - 1}[event.key];
  const upOrDown = {ArrowUp: state.level - 1, ArrowDown: state.level + 1}[event.key];
  if (sideways === undefined && upOrDown === undefined) return;
  event.preventDefault();
  if (sideways in order) choose(state.level, order[sideways], true);
  if (upOrDown in data.levels) goToLevel(upOrDown);
});

function choose(number, cluster, keepsFocus = false) {
  const isNewLevel = number !== state.level;
  Object.assign(state, {level: number, cluster});
  drawTree();
  drawDetails();
  drawMap();
  if (isNewLevel) drawLevel();
  if (keepsFocus) byId("tree").querySelector("[aria-pressed=true]").focus({preventScroll: true});
}

function drawLevel() {
  const {count: number, clarity, confidence} = level();
  const figures = clarity === undefined ? "" : `, clarity ${clarity.toFixed(2)}, mean confidence ${confidence.toFixed(2)}`;
  const whose = state.level === data.own ? "" : ". The rest of this report is about the result's own level";
  byId("level-note").textContent = `${count(number)} clusters${figures}${whose}.`;
  drawDots();
}

// The chosen cluster

function table(headings, rows, attributes = {class: "traits"}) {
  const head = html("thead", {}, html("tr", {}, headings.map((heading) => html("th", {}, heading))));
  const line = ([first, ...cells]) =>
    html("tr", {}, html("th", {}, first), cells.map((cell) => html("td", cell.length > 24 ? {class: "words"} : {}, cell)));
  return html("table", attributes, head, html("tbody", {}, rows.map(line)));
}

function nameField(cluster) {
  const own = level();
  const oninput = ({target}) => {
    for (const [other, same] of sameCluster()) typed.set(`${other.count},${same.id}`, target.value.trim());
    showNames();
  };
  const value = nameOf(own, cluster);
  return html("label", {class: "naming"}, "Name ", html("input", {id: "name", type: "text", maxlength: 200, value, oninput}));
}

// A cluster that is not divided between levels is one cluster, and has one name.
function sameCluster() {
  let {level: number, cluster: position} = state;
  const {rows} = level().clusters[position];
  while (number > 0 && data.levels[number - 1].clusters[data.levels[number].clusters[position].parent].rows === rows) {
    position = data.levels[number--].clusters[position].parent;
  }
  const found = [];
  while (position >= 0) {
    found.push([data.levels[number], data.levels[number].clusters[position]]);
    const parent = position;
    position = data.levels[++number]?.clusters.findIndex((each) => each.parent === parent && each.rows === rows) ?? -1;
  }
  return found;
}

function traitTable(cluster) {
  if (!cluster.traits.length) return html("p", {class: "note"}, "No feature is shown to set it apart within its groups.");
  const arrow = (trait) => html("span", {class: trait.isUp ? "up" : "down"}, trait.isUp ? "▲\u00a0" : "▼\u00a0");
  const row = (trait) => [[arrow(trait), trait.name], trait.inside, trait.elsewhere, count(trait.observed)];
  return table(["Trait", "Here", "Elsewhere", "Rows"], cluster.traits.map(row));
}

function mixTable(cluster, confounder, number) {
  const overall = cluster.mixes[number].map((_, group) => sum(level().clusters.map((each) => each.mixes[number][group])));
  const rows = overall.flatMap((total, group) => {
    const shares = [cluster.mixes[number][group] / (sum(cluster.mixes[number]) || 1), total / sum(overall)];
    return total ? [[confounder.groups[group] ?? "other or unknown", ...shares.map(percent)]] : [];
  });
  return table([confounder.name, "Here", "All rows"], rows, {class: "traits mix"});
}

function typicalRows(cluster) {
  if (!cluster.typical.length) return [];
  const headings = ["", ...cluster.typical[0].cells.map(([name]) => name)];
  const rows = cluster.typical.map((row) => [row.id, ...row.cells.map(([, cell]) => cell)]);
  const shown = headings.length > 1 ? table(headings, rows, {}) : rows.join(", ");
  return [html("h4", {}, "Typical rows"), html("div", {class: "scroll typical"}, shown)];
}

function drawDetails() {
  const cluster = level().clusters[state.cluster];
  const share = percent(cluster.rows / sum(level().clusters.map((each) => each.rows)));
  const size = html("small", {}, `${count(cluster.rows)} rows, ${share}`);
  byId("details").replaceChildren(
    html("h3", {}, swatch(state.cluster), `Cluster ${cluster.id}`, size),
    byId("download") ? nameField(cluster) : "",
    traitTable(cluster),
    ...data.groups.map((confounder, number) => mixTable(cluster, confounder, number)),
    ...typicalRows(cluster),
  );
}

// The map

function shade(value) {
  const place = (value / DARKEST) * (RAMP.length - 1);
  const below = Math.min(Math.floor(place), RAMP.length - 2);
  const mixed = RAMP[below].map((low, channel) => Math.round(low + (place - below) * (RAMP[below + 1][channel] - low)));
  return `rgb(${mixed.join(" ")})`;
}

// Each point's colour and shape, their order from back to front, and the legend.
function colouring() {
  const [kind, number] = state.colouring.split(" ");
  if (kind === "cluster") {
    const codes = data.map.clusters[state.level];
    return {look: (point) => [colourOf(codes[point]), shapeOf(codes[point])], legend: ["The chosen cluster is outlined."]};
  }
  if (kind === "group") {
    const {groups} = data.groups[number];
    const codes = data.map.groups[number];
    const look = (point) => (codes[point] in groups ? [colourOf(codes[point]), shapeOf(codes[point])] : [GREY, "cross"]);
    return {look, legend: groups.map((group, position) => html("span", {}, swatch(position), group))};
  }
  const {shades, low, high} = kind === "confidence" ? data.map.confidence : data.map.markers[number];
  const ramp = RAMP.map((colour) => `rgb(${colour.join(" ")})`).join(", ");
  return {
    look: (point) => (shades[point] < 0 ? [GREY, "cross"] : [shade(shades[point]), "circle"]),
    depth: (point) => (kind === "confidence" ? -shades[point] : shades[point]),
    legend: [low, html("span", {class: "ramp", style: `background: linear-gradient(to right, ${ramp})`}), high],
  };
}

function drawMap() {
  const {look, depth = () => 0, legend} = colouring();
  const clusters = data.map.clusters[state.level];
  const places = data.map.places.map(([x, y]) => [100 * x, 100 * (1 - y)]);
  const points = [...places.keys()].sort((first, second) => depth(first) - depth(second)).map((point) => {
    const [fill, shape] = look(point);
    const isOutlined = state.colouring === "cluster" && clusters[point] === state.cluster;
    const d = `M${places[point].join(" ")}${OUTLINES[shape]}`;
    return svg("path", {d, fill, "class": isOutlined ? "chosen" : "", "data-cluster": clusters[point]});
  });
  const numbers = level().clusters.flatMap((cluster, position) => {
    const own = places.filter((_, point) => clusters[point] === position);
    const isShown = level().clusters.length <= MOST_NUMBERS_ON_THE_MAP || position === state.cluster;
    if (!own.length || !isShown) return [];
    const [x, y] = [0, 1].map((axis) => own.map((place) => place[axis]).sort((a, b) => a - b)[own.length >> 1]);
    return [svg("text", {x, y, "data-cluster": position}, cluster.id.slice(0, 16))];
  });
  byId("map").replaceChildren(...points, ...numbers);
  byId("legend").replaceChildren(...legend);
}

function prepareMap() {
  const option = (value, text) => html("option", {value}, text);
  byId("colouring").append(
    option("cluster", "cluster"),
    ...data.groups.map((confounder, number) => option(`group ${number}`, confounder.name)),
    data.map.confidence ? option("confidence", "confidence") : "",
    html("optgroup", {label: "Markers"}, data.map.markers.map((marker, number) => option(`marker ${number}`, marker.name))),
  );
  byId("colouring").addEventListener("change", ({target}) => {
    state.colouring = target.value;
    drawMap();
  });
  byId("map").addEventListener("click", ({target}) => {
    if (target.dataset.cluster) choose(state.level, Number(target.dataset.cluster));
  });
}

// The dot plot

function dot(share, effect) {
  const size = LARGEST_DOT * Math.sqrt(share);
  const opacity = 0.2 + 0.8 * Math.min(1, Math.abs(effect) / STRONG_EFFECT);
  const told = `${percent(share)} have it; effect ${effect.toFixed(2)}`;
  const style = `width: ${size}px; height: ${size}px; opacity: ${opacity}`;
  return html("td", {title: told}, html("span", {"class": effect < 0 ? "less" : "more", style, "role": "img", "aria-label": told}));
}

function drawDots() {
  const {clusters} = level().dots;
  const place = ({effects}) => orders[state.level].indexOf(clusters[effects.indexOf(Math.max(...effects))]);
  const features = [...level().dots.features].sort((first, second) => place(first) - place(second));
  byId("dot-plot").hidden = !features.length;
  const headings = features.map((feature) => html("th", {scope: "col", title: feature.name}, html("span", {}, feature.name)));
  const rows = orders[state.level].filter((position) => clusters.includes(position)).map((position) => {
    const row = clusters.indexOf(position);
    const title = titleOf(level(), level().clusters[position]);
    const dots = features.map((feature) => dot(feature.shares[row], feature.effects[row]));
    return html("tr", {}, html("th", {scope: "row", title}, title), dots);
  });
  byId("dots").replaceChildren(html("thead", {}, html("tr", {}, html("td"), headings)), html("tbody", {}, rows));
}

// Names

function showNames() {
  drawTree();
  drawDots();
  for (const span of document.querySelectorAll("[data-name-of]")) {
    span.textContent = nameOf(data.levels[data.own], {id: span.dataset.nameOf});
  }
}

function downloadNames() {
  // A leading apostrophe keeps a spreadsheet from running a name as a formula. The command takes it off again.
  const cell = (name) => `"${name.replace(/^[=@+\-\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const lines = data.levels.flatMap((own) => own.clusters.map((each) => [own.count, each.id, cell(nameOf(own, each))]));
  const file = new Blob(["\ufefflevel,cluster,name\n", ...lines.map((line) => `${line}\n`)], {type: "text/csv"});
  html("a", {href: URL.createObjectURL(file), download: "names.csv"}).click();
}

byId("download")?.addEventListener("click", downloadNames);
prepareMap();
choose(state.level, state.cluster);
drawLevel();
