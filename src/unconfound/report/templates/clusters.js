// A list of clusters with a search, and what is shown of one.

// It lists those whose title, traits or typical rows have every word of the search.
function drawList(clusters, titleOf, chosen, choose) {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (texts) => words.every((word) => texts.join("\n").toLowerCase().includes(word));
  const about = ({traits = [], typical = []}) =>
    [...traits.filter(({isUp}) => isUp).map(({name}) => name), ...typical.flatMap(({id, cells}) => cells.length ? cells.map(([, cell]) => cell) : id)];
  const named = clusters.filter((cluster) => has([titleOf(cluster)]));
  const found = [...new Set([...named, ...clusters.filter((cluster) => has([titleOf(cluster), ...about(cluster)]))])];
  const line = (cluster) => {
    const isChosen = cluster === chosen;
    const tabindex = cluster === (found.includes(chosen) ? chosen : found[0]) ? 0 : -1;
    const attributes = {"type": "button", "aria-pressed": isChosen, tabindex, "onclick": () => choose(cluster)};
    return html("button", attributes, swatch(cluster), html("span", {}, titleOf(cluster)), html("small", {}, count(cluster.rows)));
  };
  const list = byId("list");
  const hadFocus = list.contains(document.activeElement);
  list.replaceChildren(...found.map(line), found.length ? "" : note("No cluster has these words."));
  const pressed = list.querySelector("[aria-pressed=true]");
  if (hadFocus) pressed?.focus({preventScroll: true});
  const below = pressed ? pressed.offsetTop - list.scrollTop : 0;
  if (below < 0 || below > list.clientHeight - pressed?.offsetHeight) list.scrollTop += below - list.clientHeight / 2;
}

byId("search").addEventListener("keydown", ({key}) => key === "Enter" && byId("list").querySelector("button")?.click());
byId("list").addEventListener("keydown", (event) => {
  const next = {ArrowUp: event.target.previousElementSibling, ArrowDown: event.target.nextElementSibling}[event.key];
  if (next !== undefined) event.preventDefault();
  next?.click();
});

function traitTable({traits, pictures}) {
  if (!traits.length) return pictures.length ? "" : note("No single feature sets these rows apart.");
  const arrow = (trait) => html("span", {class: trait.isUp ? "up" : "down"}, trait.isUp ? "▲\u00a0" : "▼\u00a0");
  const row = (trait) => [[arrow(trait), trait.name], trait.inside, trait.elsewhere, count(trait.observed)];
  return table(["Trait", "Here", "Elsewhere", "Rows"], traits.map(row));
}

function rowTable({typical, pictures}) {
  if (pictures.length) return html("div", {class: "pictures"}, pictures.map((src) => html("img", {src, alt: "A row's image"})));
  if (!typical.length) return note("None of its rows is in the sample that this page was drawn from.");
  const headings = ["", ...typical[0].cells.map(([name]) => name)];
  const rows = typical.map((row) => [row.id, ...row.cells.map(([, cell]) => cell)]);
  return html("div", {class: "scroll typical"}, headings.length > 1 ? table(headings, rows, {}) : rows.join(", "));
}
