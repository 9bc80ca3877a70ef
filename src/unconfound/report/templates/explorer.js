// The report's explorer, on elements.js, map.js and clusters.js.
const data = JSON.parse(byId("explorer-data").textContent);
const names = JSON.parse(byId("names").textContent);
const typed = new Map(); // a cluster's key to the name that was typed for it, with its level and id
const state = {level: data.own, cluster: 0, colouring: "cluster"};

const MOST_IN_A_MIX = 8; // groups in a cluster's table
const MOST_IN_A_LEGEND = 24; // clusters; more are looked up in the list
const STRONG_EFFECT = 2; // standard deviations, at which a dot has its full colour
const LARGEST_DOT = 18; // pixels

const level = () => data.levels[state.level];
const storedName = (own, cluster) => names[own.count]?.[cluster.id] ?? "";
const nameOf = (own, cluster) => typed.get(cluster.key)?.name ?? storedName(own, cluster);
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
        "style": `flex-grow: ${cluster.rows}; --colour: ${cluster.colour}`,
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
  drawClusters();
  drawDetails();
  drawMap();
  if (isNewLevel) drawLevel();
  if (keepsFocus) byId("tree").querySelector("[aria-pressed=true]").focus({preventScroll: true});
}

function drawLevel() {
  const {count: number, clusters, clarity, confidence} = level();
  const empty = number > clusters.length ? ` (and ${count(number - clusters.length)} with no rows)` : "";
  const figures = clarity === undefined ? "" : `, clarity ${clarity.toFixed(2)}, mean confidence ${confidence.toFixed(2)}`;
  const whose = state.level === data.own ? "" : ". The rest of this report is about the result's own level";
  byId("level-note").textContent = `${count(clusters.length)} clusters${empty}${figures}${whose}.`;
  drawDots();
  drawSpaces();
}

function drawClusters() {
  const {clusters} = level();
  const pick = (cluster) => choose(state.level, clusters.indexOf(cluster));
  drawList(clusters, (cluster) => titleOf(level(), cluster), clusters[state.cluster], pick);
}

// The chosen cluster

function nameField(cluster) {
  const own = level();
  const oninput = ({target}) => {
    const name = target.value.trim();
    if (name) typed.set(cluster.key, {level: own.count, id: cluster.id, name});
    else typed.delete(cluster.key);
    showNames();
  };
  const value = nameOf(own, cluster);
  return html("label", {class: "naming"}, "Name ", html("input", {id: "name", type: "text", maxlength: 200, value, oninput}));
}

// Of many groups, it lists those that are largest here.
function mixTable(cluster, confounder, number) {
  const here = cluster.mixes[number];
  const overall = here.map((_, group) => sum(level().clusters.map((each) => each.mixes[number][group])));
  const present = [...here.keys()].filter((group) => overall[group]);
  const others = [...present].sort((first, second) => here[second] - here[first]).slice(MOST_IN_A_MIX);
  const row = (name, groups) =>
    [name, ...[here, overall].map((masses) => percent(sum(groups.map((group) => masses[group])) / (sum(masses) || 1)))];
  const rows = present.filter((group) => !others.includes(group)).map((group) => row((confounder.keys[group] ?? UNKNOWN).name, [group]));
  if (others.length) rows.push(row("the rest", others));
  return table([confounder.name, "Here", "All rows"], rows, {class: "traits mix"});
}

function drawDetails() {
  const cluster = level().clusters[state.cluster];
  const size = `${count(cluster.rows)} rows, ${(100 * cluster.share).toFixed(1)}%${data.isWeighted ? " by weight" : ""}`;
  byId("details").replaceChildren(
    html("h3", {}, swatch(cluster), `Cluster ${cluster.id}`, html("small", {}, size)),
    byId("download") ? nameField(cluster) : "",
    traitTable(cluster),
    html("h4", {}, "Typical rows"),
    rowTable(cluster),
    ...data.groups.map((confounder, number) => mixTable(cluster, confounder, number)),
  );
}

// The maps

function byCluster() {
  const keys = level().clusters.map((cluster) => ({...cluster, name: titleOf(level(), cluster)}));
  const {look, legend} = byKeys(keys, level().codes);
  return {look, legend: keys.length > MOST_IN_A_LEGEND ? ["The list of clusters gives each one's colour."] : legend};
}

function colouring() {
  const [kind, number] = state.colouring.split(" ");
  if (kind === "cluster") return {...byCluster(), legend: ["The list gives each cluster's colour. The chosen one is outlined."]};
  if (kind === "group") return byKeys(data.groups[number].keys, data.groups[number].codes);
  return kind === "confidence" ? byShades(level().sureness, -1) : byShades(data.markers[number]);
}

function drawMap() {
  const {clusters, codes} = level();
  const places = data.places.embedding ?? data.places.features;
  const colours = colouring();
  const labels = clusters.map((cluster, position) => (position === state.cluster ? titleOf(level(), cluster) : cluster.id));
  const points = mapPoints(places, colours, codes, state.colouring === "cluster" ? state.cluster : null);
  byId("map").replaceChildren(...points, ...mapLabels(places, codes, labels, state.cluster));
  byId("legend").replaceChildren(...colours.legend);
}

// The features beside the embedding, by each confounder and by the level's clusters.
function drawSpaces() {
  const spaces = ["features", "embedding"].filter((space) => space in data.places);
  const titles = spaces.length > 1 ? {features: "Before (features)", embedding: "After (embedding)"} : {};
  const colourings = data.groups.map(({name, keys, codes}) => [name, byKeys(keys, codes)]);
  if (spaces.length > 1) colourings.push(["cluster", byCluster()]);
  byId("spaces").hidden = !colourings.length;
  byId("pairs").replaceChildren(...colourings.map(([name, colours]) => {
    const figures = spaces.map((space) => {
      const title = `${titles[space] ?? `The ${space}`}, by ${name}`;
      const attributes = {"class": "map", "viewBox": byId("map").getAttribute("viewBox"), "role": "img", "aria-label": title};
      return html("figure", {}, html("figcaption", {}, title), svg("svg", attributes, mapPoints(data.places[space], colours, level().codes)));
    });
    return html("div", {class: "pair"}, figures, html("div", {class: "legend note"}, colours.legend));
  }));
}

function prepareMap() {
  const option = (value, text) => html("option", {value}, text);
  byId("colouring").append(
    option("cluster", "cluster"),
    ...data.groups.map((confounder, number) => option(`group ${number}`, confounder.name)),
    level().sureness ? option("confidence", "confidence") : "",
    html("optgroup", {label: "Markers"}, data.markers.map((marker, number) => option(`marker ${number}`, marker.name))),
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
  byId("dotted").textContent = clusters.length < level().clusters.length ? `These are the ${clusters.length} largest clusters.` : "";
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
  drawClusters();
  drawMap();
  drawLevel();
  byId("download").disabled = !typed.size;
  const own = data.levels[data.own];
  for (const span of document.querySelectorAll("[data-name-of]")) {
    const id = span.dataset.nameOf;
    const name = nameOf(own, own.clusters.find((cluster) => cluster.id === id) ?? {id});
    span.textContent = name === id ? "" : name; // the number stands before it
  }
}

// Only what was typed here, so that an old copy of the page cannot undo newer names.
function downloadNames() {
  // A leading apostrophe keeps a spreadsheet from running a name as a formula. The command takes it off again.
  const cell = (name) => `"${name.replace(/^[=@+\-\t\r]/, "'$&").replaceAll('"', '""')}"`;
  const lines = [...typed.values()].map((each) => [each.level, each.id, cell(each.name)]);
  const file = new Blob(["\ufefflevel,cluster,name\n", ...lines.map((line) => `${line}\n`)], {type: "text/csv"});
  html("a", {href: URL.createObjectURL(file), download: "names.csv"}).click();
}

byId("download")?.addEventListener("click", downloadNames);
byId("search").addEventListener("input", drawClusters);
prepareMap();
choose(state.level, state.cluster);
drawLevel();
