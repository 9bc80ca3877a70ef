// The review's page, on elements.js, map.js and clusters.js. The server holds the state, and the page only shows it.
const places = JSON.parse(byId("places").textContent);
let state; // as the server last gave it
let question; // the row that is asked about
let chosen = null; // the number of the class whose details are open

const GONE = "The review is not running, so that was not kept. Run the command again, and open its new address. Your earlier answers are safe.";
const isChecking = () => byId("check").checked;
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const button = (onclick, ...words) => html("button", {type: "button", onclick}, words);

async function request(path, body) {
  const options = body ? {method: "POST", body: JSON.stringify(body)} : {};
  const response = await fetch(`${path}${location.search}`, options).catch(() => Promise.reject(new Error(GONE)));
  const reply = await response.json().catch(() => ({error: "That failed. The terminal says why. Your earlier answers are safe."}));
  if (reply.error) throw new Error(reply.error);
  return reply;
}

// One thing at a time, so that a second press cannot answer a question that has not yet been seen.
async function act(work) {
  const page = byId("review");
  if (page.ariaBusy === "true") return;
  page.ariaBusy = "true";
  byId("problem").textContent = "";
  try {
    await work();
  } catch ({message}) {
    byId("problem").textContent = message;
    await request("state").then(show).catch(() => {}); // the first failure is the one to tell
  }
  page.ariaBusy = "false";
}

const take = (step) => act(async () => {
  const fresh = await request("step", {step, seen: state.steps});
  byId("answering").reset();
  document.activeElement.blur(); // so that the keys answer
  await show(fresh);
});
const answer = (name) => question && take({step: "answer", row: question.row, name, check: question.isCheck});
const refresh = () => act(async () => show(await request("state")));

async function show(fresh) {
  state = fresh;
  await ask(isChecking() ? state.check : state.question, isChecking());
  drawProgress();
  drawClasses();
  await drawDetails();
}

// The question

async function ask(row, isCheck) {
  question = row === null ? null : {...(await request(`row/${row}`)), isCheck};
  drawQuestion();
  drawMap();
}

// A key stays with its name, so that fingers can learn it. A name that is a digit has that key, if it is free.
function keyed(names) {
  const free = [..."1234567890"];
  return names.map((name) => ({name, key: free.splice(Math.max(free.indexOf(name), 0), 1)[0]}));
}

function drawQuestion() {
  byId("answering").hidden = !question;
  byId("given").replaceChildren(...state.given.map((value) => html("option", {value})));
  const choice = ({name, key}) => button(() => answer(name), key ? html("kbd", {}, key) : "", " ", html("span", {}, name));
  byId("choices").replaceChildren(...keyed(question ? state.given : []).map(choice));
  byId("around").replaceChildren(...(question ? [html("h4", {}, "The rows around it"), traitTable(question.around), rowTable(question.around)] : []));
  if (!question) return byId("question").replaceChildren(note("No row is left to ask about."));
  const {id, texts, pictures, cells, isCheck} = question;
  byId("question").replaceChildren(
    html("h3", {}, "What is this?", html("small", {}, `${isCheck ? "random row" : "row"} ${id}`)),
    ...texts.map((text) => html("blockquote", {}, text)),
    ...pictures.map((src) => html("img", {src, alt: "The row's image"})),
    cells.length ? html("dl", {}, cells.map(([name, cell]) => html("div", {}, html("dt", {}, name), html("dd", {}, cell || "–")))) : "",
  );
}

function drawProgress() {
  byId("progress").textContent = `${plural(state.answers, "answer")} and ${plural(state.checks, "check")}, all kept on disk`;
  byId("undo").disabled = !state.canUndo;
  const [estimate, low, high] = state.accuracy?.map(percent) ?? [];
  byId("accuracy").replaceChildren(
    estimate ? html("strong", {}, `${estimate} of the rows are named rightly`) : "The accuracy is not measured yet. Check about 40 random rows.",
    estimate ? ` (${low} to ${high}).` : "",
    ` ${state.advice}`,
  );
  const doubt = ({row, id, answer, likelier}) =>
    html("p", {}, `You called row ${id} “${answer}”, but it looks like “${likelier}”. `, button(() => act(() => ask(row, false)), "Look again"));
  byId("doubts").replaceChildren(...state.doubts.map(doubt));
}

// The classes

const chosenPosition = () => state.clusters.findIndex(({id}) => id === chosen);

function choose({id}) {
  chosen = id;
  drawClasses();
  drawMap();
  act(drawDetails).then(() => byId("name")?.scrollIntoView({block: "nearest"}));
}

const drawClasses = () => drawList(state.clusters, ({name}) => name, state.clusters[chosenPosition()], choose);

// A check is not marked on the map, which would give away the expected answer.
function drawMap() {
  const {clusters, codes} = state;
  const position = chosenPosition() < 0 ? null : chosenPosition();
  const [cx, cy] = question && !question.isCheck ? onTheMap(places[question.point]) : [];
  byId("map").replaceChildren(
    ...mapPoints(places, byKeys(clusters, codes), codes, position),
    cx === undefined ? "" : svg("circle", {cx, cy, r: 2.6}),
    ...mapLabels(places, codes, clusters.map(({name}) => name), position),
  );
}

async function drawDetails() {
  const own = state.clusters[chosenPosition()];
  byId("details").hidden = !own;
  if (!own) return;
  const cluster = own.name;
  const about = await request(`cluster/${own.id}`);
  const field = html("input", {"id": "name", "maxlength": 200, "value": own.name, "aria-label": "The class's name"});
  const onsubmit = (event) => {
    event.preventDefault();
    take({step: "name", cluster, name: field.value});
  };
  const others = state.clusters.filter((each) => each !== own).map(({name}) => html("option", {value: name}, name));
  const menu = html("select", {"id": "other", "aria-label": "The class to merge with"}, others);
  const merge = () => take({step: "merge", cluster, other: menu.value});
  const split = html("button", {id: "split", type: "button", onclick: () => take({step: "split", cluster})}, "Split");
  byId("details").replaceChildren(
    html("h3", {}, swatch(own), own.name, html("small", {}, plural(own.rows, "row"))),
    html("form", {class: "naming", onsubmit}, field, html("button", {}, "Rename"), split),
    others.length ? html("p", {class: "naming"}, menu, button(merge, "Merge")) : "",
    traitTable(about),
    html("h4", {}, "Typical rows"),
    rowTable(about),
  );
}

// The controls

byId("answering").addEventListener("submit", (event) => {
  event.preventDefault();
  answer(byId("answer").value);
});
byId("skip").addEventListener("click", () => question && take({step: "skip", row: question.row}));
byId("undo").addEventListener("click", () => take({step: "undo"}));
byId("modes").addEventListener("change", ({target}) => {
  target.blur(); // so that the keys answer
  refresh();
});
byId("search").addEventListener("input", drawClasses);
byId("map").addEventListener("click", ({target}) => target.dataset.cluster in state.clusters && choose(state.clusters[target.dataset.cluster]));
byId("finish").addEventListener("click", () => act(async () => {
  byId("progress").textContent = "Writing and auditing the new result…";
  const {verdict, out} = await request("finish", {});
  document.onkeydown = document.onvisibilitychange = null;
  const where = html("p", {}, "The new result is in ", html("code", {}, out), ", with its labels.csv and report.html. You can close this page.");
  byId("review").replaceChildren(html("h1", {}, "Finished"), html("p", {}, verdict), where);
}));
document.onvisibilitychange = () => document.hidden || refresh(); // another tab may have moved on
document.onkeydown = (event) => {
  const {key, target} = event;
  if (key === "Escape") target.blur();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  // No letter is a command, so that a name can be typed at any time.
  const choice = [...byId("choices").querySelectorAll("kbd")].find((each) => each.textContent === key);
  const control = {ArrowRight: byId("skip"), ArrowLeft: byId("undo")}[key] ?? choice;
  if (control) control.click();
  else if (/^\S$/u.test(key)) byId("answer").focus();
};
refresh();
