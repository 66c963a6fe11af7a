const byId = (id) => document.getElementById(id);
const controls = [...document.querySelectorAll(".question input, .question select")];
const panels = document.querySelectorAll(".result");
const cards = JSON.parse(byId("cards").textContent).map((card, at) => ({
  ...card,
  ...engine(card.rules),
  panel: panels[at],
}));

const rowFor = (rows, total) => (total === null ? undefined : rows.filter(([from]) => from <= total).pop());
const plural = (count, word) => `${count} ${word}${count === 1 ? "" : "s"}`;

/** Change text only when it differs, so that a screen reader does not repeat itself. */
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function stateOf(card, result, found, started) {
  const titles = (wanted) => card.titles.filter((_, at) => wanted(found[at], card.rules.items[at])).join(", ");
  if (!started) return "Enter the patient’s values.";
  if (result.lowest_total === null) return `No total: check ${titles(({ reason }) => reason)}.`;
  const gaps = result.not_recorded.length;
  if (!gaps) return "Every item is recorded.";
  const { lowest_total: lowest, highest_total: highest } = result;
  const range = lowest === highest ? `would still be ${lowest}` : `could be ${lowest} to ${highest}`;
  if (result.total !== null) return `${plural(gaps, "item")} not recorded: the total ${range}.`;
  return `No total without ${titles(({ band }, item) => band === null && item.missing === null)}. It ${range}.`;
}

function showResult(card, result, found, started) {
  const part = (selector) => card.panel.querySelector(selector);
  const total = started ? result.total : null;
  const risks = rowFor(card.risks, total);
  const action = rowFor(card.actions, total);
  write(part(".total"), String(total ?? "–"));
  card.panel.querySelectorAll(".risk").forEach((cell, at) => write(cell, risks?.[at + 1] ?? "–"));
  part(".alert").hidden = total === null || !result.alert;
  part(".action").hidden = !action;
  write(part(".action b"), action?.[1] ?? "");
  write(part(".action span"), action?.[2] ? `: ${action[2]}` : "");
  write(part(".state"), stateOf(card, result, found, started));
  const share = (points) => `${(100 * (started ? (points ?? 0) : 0)) / (card.max_total || 1)}%`;
  part(".possible").style.width = share(result.highest_total);
  part(".reached").style.width = share(total);
  card.panel.classList.toggle("refused", result.lowest_total === null);
  card.panel.classList.toggle("partial", started && result.not_recorded.length > 0);
}

function showItem(card, at, { band }, points) {
  const row = card.panel.querySelectorAll(".item-points")[at];
  if (row) write(row, `${band === null ? "not recorded: " : ""}${points ?? "no total"}`);
  const chip = byId(`points-${card.inputs[at]}`);
  if (!chip) return;
  write(chip, points === null ? "–" : `${points} ${points === 1 ? "pt" : "pts"}`);
  chip.classList.toggle("recorded", Number.isInteger(band));
  const bands = byId(`question-${card.inputs[at]}`).querySelectorAll(".bands li");
  bands.forEach((line, position) => line.setAttribute("aria-current", position === band));
}

function update() {
  const problems = controls.map(() => "");
  for (const card of cards) {
    const { items } = card.rules;
    const values = card.inputs.map((input) => controls[input].value);
    const found = items.map((item, at) => card.locate(item, values[at]));
    const result = card.score(Object.fromEntries(items.map((item, at) => [item.variable, values[at]])));
    found.forEach((place, at) => {
      if (place.reason) problems[card.inputs[at]] ||= `${card.titles[at]} is ${place.reason}.`;
      showItem(card, at, place, result.points[items[at].variable]);
    });
    // An empty form shows no total: it would look like a patient at low risk.
    showResult(card, result, found, values.some((value) => value.trim()));
  }
  controls.forEach((control, at) => {
    control.setAttribute("aria-invalid", Boolean(problems[at]));
    write(byId(`problem-${at}`), problems[at]);
  });
}

byId("clear").addEventListener("click", () => {
  controls.forEach((control) => (control.value = ""));
  update();
  controls[0].focus();
});
controls.forEach((control, at) =>
  control.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && control.tagName === "INPUT") controls[at + 1]?.focus();
  }),
);
for (const event of ["input", "change", "pageshow"]) addEventListener(event, update, true);
update();
