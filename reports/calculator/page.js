const byId = (id) => document.getElementById(id);
const { cards: listed, words } = JSON.parse(byId("data").textContent);
const controls = [...document.querySelectorAll(".question input, .question select")];
const panels = document.querySelectorAll(".result");
const cards = listed.map((card, at) => ({ ...card, ...engine(card.rules), panel: panels[at] }));

const rowFor = (rows, total) => (total === null ? undefined : rows.filter(([from]) => from <= total).pop());
const say = (key, blanks) => words[key].replace(/\{(\w+)\}/g, (_, name) => blanks[name]);
const titles = (things) => things.map(({ title }) => title).join(", ");

/** Change text only when it differs, so that a screen reader does not repeat itself. */
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function stateOf(card, { result, readings, items, applies }, started) {
  if (applies === false) return say("only_for", { who: card.scope });
  if (!started) return words.enter_values;
  const refused = card.items.filter((_, at) => items[at].refused);
  if (refused.length) {
    const wrong = card.inputs.filter((_, at) => readings[at].reason && refused.some(({ inputs }) => inputs.includes(at)));
    return wrong.length ? say("no_total_check", { names: titles(wrong) }) : say("undefined", { name: refused[0].title });
  }
  const gaps = card.items.filter((_, at) => items[at].band === null);
  if (!gaps.length) return words.all_recorded;
  const { lowest_total: lowest, highest_total: highest } = result;
  const range = say(lowest === highest ? "still" : "could_be", { lowest, highest });
  if (result.total !== null) return say(gaps.length === 1 ? "one_gap" : "many_gaps", { count: gaps.length, range });
  return say("no_total_without", { names: titles(gaps.filter(({ needed }) => needed)), range });
}

/** A danger sign comes first. No risk stands beside it, and no action but an urgent one. */
function showMeaning(card, signs, total) {
  const part = (selector) => card.panel.querySelector(selector);
  const danger = signs.length > 0;
  const urgent = total !== null && card.urgent_total !== null && total >= card.urgent_total;
  const action = danger && !urgent ? [total, card.danger_action] : rowFor(card.actions, total);
  const risks = rowFor(card.risks, total);
  card.panel.classList.toggle("endangered", danger);
  part(".danger").hidden = !danger;
  write(part(".found"), signs.join("; "));
  write(part(".total"), String(total ?? "–"));
  card.panel.querySelectorAll(".risk").forEach((cell, at) => write(cell, danger ? words.no_risk : (risks?.[at + 1] ?? "–")));
  part(".alert").hidden = total === null || card.threshold === null || total < card.threshold;
  part(".action").hidden = !action;
  write(part(".action b"), action?.[1] ?? "");
  write(part(".action span"), action?.[2] ? `: ${action[2]}` : "");
}

function showResult(card, found, signs) {
  const part = (selector) => card.panel.querySelector(selector);
  const { result } = found;
  const entered = card.inputs.map(({ question }) => byId(`input-${question}`).value.trim() !== "");
  // With no item entered there is no total: it would look like a patient at low risk.
  const started = card.items.some(({ inputs }) => inputs.some((at) => entered[at]));
  const total = started ? result.total : null;
  showMeaning(card, signs, total);
  write(part(".state"), stateOf(card, found, started));
  const unchecked = entered.includes(true) ? card.inputs.filter(({ variable }) => result.unchecked_signs.includes(variable)) : [];
  write(part(".unchecked"), unchecked.length ? `${words.unchecked_signs}: ${titles(unchecked)}.` : "");
  const [least, most] = card.totals;
  const share = (points) => (started && points !== null ? `${(100 * (points - least)) / (most - least || 1)}%` : "0");
  part(".possible").style.width = share(result.highest_total);
  part(".reached").style.width = share(total);
  card.panel.classList.toggle("refused", result.lowest_total === null);
  card.panel.classList.toggle("partial", started && result.not_recorded.length > 0);
}

function showItem(card, at, { band, points, refused, truths }, applies) {
  if (applies === false) points = null;
  const row = card.panel.querySelectorAll(".item-points")[at];
  const gap = band === null && !refused ? `${words.not_recorded.toLowerCase()}: ` : "";
  if (row) return write(row, `${gap}${points ?? words.no_total}`);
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
  const assessed = cards.map((card) => {
    const values = card.inputs.map(({ variable, question }) => [variable, byId(`input-${question}`).value]);
    return { card, found: card.assess(Object.fromEntries(values)) };
  });
  for (const { card, found } of assessed) {
    card.inputs.forEach(({ title, question }, at) => {
      const { reason } = found.readings[at];
      if (reason) problems[question] ||= say("value_is", { name: title, reason });
    });
    card.signs.forEach((sign, at) => {
      const input = sign.inputs.find((each) => found.readings[each].value !== null) ?? sign.inputs[0];
      if (found.signs[at]) signs[card.inputs[input].question].add(sign.words);
    });
    found.items.forEach((item, at) => showItem(card, at, item, found.applies));
    // The cards of one stage stand side by side, so a sign on any of them is shown on all.
    const beside = assessed.filter((other) => other.card.panel.parentNode === card.panel.parentNode);
    const own = found.result.danger_signs;
    const others = new Set(beside.flatMap((other) => other.found.result.danger_signs).filter((sign) => !own.includes(sign)));
    showResult(card, found, [...own, ...others]);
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
for (const event of ["input", "change", "pageshow"]) addEventListener(event, update, true);
update();
