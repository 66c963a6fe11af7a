const byId = (id) => document.getElementById(id);
const { cards: listed, words } = JSON.parse(byId("data").textContent);
const controls = [...document.querySelectorAll(".question input, .question select")];
const panels = document.querySelectorAll(".result");
const cards = listed.map((card, at) => ({ ...card, ...engine(card.rules), panel: panels[at] }));

const rowFor = (rows, total) => (total === null ? undefined : rows.filter(([from]) => from <= total).pop());
const say = (key, blanks) => words[key].replace(/\{(\w+)\}/g, (_, name) => blanks[name]);
const controlOf = (card, input) => byId(`input-${card.questions[input]}`);
const some = (titles, wanted) => titles.filter((_, at) => wanted(at)).join(", ");
const rangeText = (ends) => [...new Set(ends)].join(` ${words.to} `);

/** Change text only when it differs, so that a screen reader does not repeat itself. */
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Add to an assessment the items that are `pending`, and the `range` of totals that answering them allows. */
function assessed(card) {
  const { inputs, items } = card.rules;
  const found = card.assess(Object.fromEntries(inputs.map(({ variable }, at) => [variable, controlOf(card, at).value])));
  const unanswered = (input) => controlOf(card, input).validity.valueMissing;
  const pending = found.items.map(({ band, refused }, at) => band === null && !refused && items[at].inputs.some(unanswered));
  // With no item's value there is no total: it would look like a patient at low risk.
  const entered = (input) => Boolean(found.readings[input].span || found.readings[input].reason);
  const started = items.some((item) => item.inputs.some(entered));
  const end = (key) => found.items.reduce((sum, item, at) => sum + (pending[at] ? item[key] : item.points), 0);
  const known = started && found.result.lowest_total !== null && found.items.every(({ points }, at) => pending[at] || points !== null);
  const range = known ? [end("lowest"), end("highest")] : [null, null];
  return { ...found, card, pending, entered, started, range };
}

function stateOf({ card, result, readings, items, applies, started, pending }) {
  if (applies === false) return say("only_for", { who: card.scope });
  if (!started) return words.enter_values;
  const refused = card.rules.items.filter((_, at) => items[at].refused);
  if (refused.length) {
    const names = some(card.input_titles, (at) => readings[at].reason && refused.some(({ inputs }) => inputs.includes(at)));
    return names ? say("no_total_check", { names }) : say("undefined", { name: some(card.item_titles, (at) => items[at].refused) });
  }
  if (pending.includes(true)) return "";
  const { lowest_total: lowest, highest_total: highest, not_recorded: { length: count } } = result;
  const range = say(lowest === highest ? "still" : "could_be", { lowest, highest });
  if (result.total === null) return say("no_total_without", { names: some(card.item_titles, (at) => items[at].points === null), range });
  return count ? say(count === 1 ? "one_gap" : "many_gaps", { count, range }) : words.all_recorded;
}

/** Beside a danger sign or on an unfinished form, only an urgent action stands. */
function actionOf({ card, range: [lowest, highest], pending }, danger) {
  const own = rowFor(card.actions, lowest);
  const urgent = lowest !== null && card.urgent_total !== null && lowest >= card.urgent_total;
  if (danger) return urgent ? own : [lowest, card.rules.danger_action];
  const topmost = card.actions.length > 1 && own === card.actions.at(-1);
  return !pending.includes(true) || topmost || (urgent && own === rowFor(card.actions, highest)) ? own : undefined;
}

/** Return one of the risks, as a range unless the total is known. */
function riskOf({ card, range: [lowest, highest] }, column) {
  if (lowest === null) return "–";
  const [first] = rowFor(card.risks, lowest);
  const rows = card.rules.risk_table.filter(([from]) => first <= from && from <= highest).sort((a, b) => a[column] - b[column]);
  return rangeText([rows[0], rows.at(-1)].map(([from]) => rowFor(card.risks, from)[column]));
}

function showResult(found, signs) {
  const { card, result, range, pending, started } = found;
  const part = (selector) => card.panel.querySelector(selector);
  const [danger, unfinished] = [signs.length > 0, started && found.applies !== false && pending.includes(true)];
  part(".danger").hidden = !danger;
  write(part(".found"), signs.join("; "));
  const names = some(card.item_titles, (at) => pending[at]);
  write(part(".needed"), unfinished ? say("still_needed", { names }) : "");
  write(part(".total"), rangeText(range) || "–");
  card.panel.querySelectorAll(".risk").forEach((cell, at) => write(cell, danger ? words.no_risk : riskOf(found, at + 1)));
  part(".alert").hidden = range[0] === null || card.rules.threshold === null || range[0] < card.rules.threshold;
  const action = actionOf(found, danger);
  part(".action").hidden = !action;
  write(part(".action b"), action?.[1] ?? "");
  write(part(".action span"), action?.[2] ? `: ${action[2]}` : "");
  write(part(".state"), stateOf(found));
  const unchecked = some(card.input_titles, (at) => result.unchecked_signs.includes(card.rules.inputs[at].variable));
  const begun = card.questions.some((_, at) => found.entered(at));
  write(part(".unchecked"), begun && unchecked ? `${words.unchecked_signs}: ${unchecked}.` : "");
  const [least, most] = card.totals;
  const share = (points) => (started && points !== null ? `${(100 * (points - least)) / (most - least || 1)}%` : "0");
  part(".possible").style.width = share(result.highest_total);
  part(".reached").style.width = share(range[0]);
  const partial = started && result.not_recorded.length > 0;
  const looks = { endangered: danger, unfinished, partial, refused: result.lowest_total === null };
  for (const [name, on] of Object.entries(looks)) card.panel.classList.toggle(name, on);
}

function showItem({ card, items, applies, pending }, at) {
  const { band, refused, truths } = items[at];
  const points = applies === false || (pending[at] && !truths?.includes(true)) ? null : items[at].points;
  const row = card.panel.querySelectorAll(".item-points")[at];
  const gap = band === null && !refused ? `${words.not_recorded.toLowerCase()}: ` : "";
  if (row) return write(row, pending[at] ? "–" : `${gap}${points ?? words.no_total}`);
  const chip = byId(`points-${at}`);
  write(chip, points === null ? "–" : say(points === 1 ? "one_point" : "many_points", { points }));
  chip.classList.toggle("recorded", band !== null && points !== null);
  const lines = (list) => byId(`item-${at}`).querySelectorAll(`${list} li`);
  lines(".bands").forEach((line, position) => line.setAttribute("aria-current", position === band));
  lines(".ticks").forEach((line, position) => line.setAttribute("aria-current", truths?.[position] === true));
}

function update() {
  const problems = controls.map(() => "");
  const signs = controls.map(() => new Set());
  const every = cards.map(assessed);
  for (const found of every) {
    const { card, readings, items } = found;
    readings.forEach(({ span, reason }, at) => {
      // A limit is a problem only where it leaves an item without points.
      const matters = !span || card.rules.items.some(({ inputs }, item) => items[item].refused && inputs.includes(at));
      if (reason && matters) problems[card.questions[at]] ||= say("value_is", { name: card.input_titles[at], reason });
    });
    card.rules.danger_signs.forEach((sign, at) => {
      const inputs = sign.variables.map((name) => card.rules.inputs.findIndex(({ variable }) => variable === name));
      if (found.signs[at]) signs[card.questions[inputs.find(found.entered) ?? inputs[0]]].add(sign.words);
    });
    items.forEach((_, at) => showItem(found, at));
    // The cards of one stage stand side by side, so a sign on any of them is shown on all.
    const beside = every.filter((other) => other.card.panel.parentNode === card.panel.parentNode);
    const own = found.result.danger_signs;
    const others = new Set(beside.flatMap((other) => other.result.danger_signs).filter((sign) => !own.includes(sign)));
    showResult(found, [...own, ...others]);
  }
  problems.forEach((problem, at) => {
    byId(`input-${at}`).setAttribute("aria-invalid", Boolean(problem));
    write(byId(`problem-${at}`), problem);
    write(byId(`sign-${at}`), signs[at].size ? `▲ ${words.danger_sign}: ${[...signs[at]].join("; ")}` : "");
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
for (const button of document.querySelectorAll(".gap")) {
  button.addEventListener("click", () => {
    button.previousElementSibling.value = "Not recorded";
    update();
  });
}
addEventListener("focusin", ({ target }) => target.value === "Not recorded" && target.select?.());
for (const event of ["input", "change", "pageshow"]) addEventListener(event, update, true);
update();
