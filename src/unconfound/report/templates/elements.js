// Users' text reaches the page only as text nodes and attribute values, never as markup.
const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== null));
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("map").namespaceURI, tag), attributes, children);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const count = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(share < 0.095 ? 1 : 0)}%`;

const swatch = ({colour, shape}) => html("span", {class: `dot ${shape}`, style: `background: ${colour}`});
const note = (...words) => html("p", {class: "note"}, words);

function table(headings, rows, attributes = {class: "traits"}) {
  const head = html("thead", {}, html("tr", {}, headings.map((heading) => html("th", {}, heading))));
  const line = ([first, ...cells]) =>
    html("tr", {}, html("th", {}, first), cells.map((cell) => html("td", cell.length > 24 ? {class: "words"} : {}, cell)));
  return html("table", attributes, head, html("tbody", {}, rows.map(line)));
}
