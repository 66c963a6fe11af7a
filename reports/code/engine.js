/** Return functions that score a patient by a card's rules: read inputs, work out tests, look up bands, add. */
function engine(card) {
  const { reading } = card;
  const space = `[${reading.spaces}]+`;
  const outerSpaces = new RegExp(`^${space}|${space}$`, "g");
  const innerSpaces = new RegExp(space, "g");
  const isNumber = new RegExp(`^(?:${reading.number})$`);
  const isAmbiguous = new RegExp(`^(?:${reading.ambiguous})$`);
  const variables = card.inputs.map((input) => input.variable);
  const exact = (span) => (span && span[0] === span[1] ? span[0] : null);

  function numberText(value) {
    const [, sign, first, rest = "", exponent] = /^(-?)(\d)(?:\.(\d+))?e(.+)$/.exec(String(value)) ?? [];
    if (!exponent) return String(value).replace("Infinity", "inf");
    const digits = first + rest;
    return sign + (exponent < 0 ? `0.${"0".repeat(-exponent - 1)}${digits}` : digits.padEnd(+exponent + 1, "0"));
  }

  function cellText(value) {
    if (value === null || Number.isNaN(value)) return "";
    return typeof value === "number" ? numberText(value) : String(value).replace(outerSpaces, "");
  }

  function numberOf(text) {
    const bare = text.replace(outerSpaces, "");
    return isNumber.test(bare) && !isAmbiguous.test(bare) ? Number(bare.replace(",", ".")) : Infinity;
  }

  /** Return a cell's `span`: the least and most of a number, or of a level's position (-1 if unlisted).
   * A gap or a refusal has none. `reason` says why it is refused, or for a limit why it might be. */
  function read(input, cell) {
    const refuse = (reason) => ({ span: null, reason });
    if (cell !== null && !["string", "number", "boolean", "bigint"].includes(typeof cell)) {
      return refuse("not text, a number, a boolean or null");
    }
    const text = cellText(cell);
    const [key, shown] = [text.toLowerCase(), text.slice(0, 60)];
    if (input.gaps.includes(key)) return { span: null };
    if (input.spellings) {
      const levelOf = (spelling) => input.spellings.findIndex((each) => each.includes(spelling));
      const level = levelOf(key) < 0 ? levelOf(key.normalize()) : levelOf(key);
      return level >= 0 || input.other ? { span: [level, level] } : refuse(`'${shown}', which is not one of ${input.accepted}`);
    }
    const mark = input.marks.find(([prefix, suffix]) => key.startsWith(prefix) && key.endsWith(suffix));
    const [prefix, suffix, below, shift] = mark ?? ["", "", false, 0];
    const written = numberOf(key.slice(prefix.length, key.length - suffix.length));
    if (!mark && input.codes.includes(written)) return { span: null };
    const number = new Map(card.number_words).get(key) ?? written + shift;
    if (Math.abs(number) > 1e300) return refuse(`'${shown}', which is not a plain number`);
    const [low, high] = input.limits;
    const span = [below ? low : Math.max(number, low), mark && !below ? high : Math.min(number, high)];
    if (span[0] > span[1]) return refuse(`${shown}, outside the accepted range (${input.accepted})`);
    return span[0] < span[1] ? { span, reason: `'${shown}', a limit that spans a cut-off` } : { span };
  }

  /** Return each input's cell, found by its exact name or else by one that differs in case or spaces. */
  function cellsOf(patient) {
    const loose = (name) => name.replace(outerSpaces, "").replace(innerSpaces, "_").toLowerCase();
    const given = Object.keys(patient).filter((key) => patient[key] !== undefined);
    const spare = given.filter((key) => !variables.includes(key));
    const used = new Set();
    return card.inputs.map(({ variable: name, optional }) => {
      const keys = given.includes(name) ? [name] : spare.filter((key) => loose(key) === loose(name));
      if (!keys.length && optional) return null;
      if (!keys.length) throw new Error(`The patient has no '${name}'. Give null if it was not recorded.`);
      if (keys.length > 1 || used.has(keys[0])) throw new Error(`Spell '${name}' exactly: its key is unclear.`);
      used.add(keys[0]);
      return patient[keys[0]];
    });
  }

  /** Return the span of the input, ratio or count that a test or an item reads; null if it is unknown. */
  function spanOf({ variable, ratio, count }, spans) {
    if (count) return countOf(count, spans);
    if (!ratio) return spans.get(variable);
    const [top, bottom] = ratio.map((name) => exact(spans.get(name)));
    if (top === null || bottom === null || (top === 0 && bottom === 0)) return null;
    const value = bottom === 0 ? 1e300 : Math.min(top / bottom, 1e300); // Over zero is above every cut-off.
    return [value, value];
  }

  /** Return how many tests are surely true, and how many may be. */
  function countOf(tests, spans) {
    const truths = tests.map((test) => truthOf(test, spans));
    return [truths.filter((truth) => truth).length, truths.filter((truth) => truth !== false).length];
  }

  /** Return true, false, or null if a gap leaves it unknown. */
  function truthOf(test, spans) {
    if (test.all) return truthOf({ count: test.all, at_least: test.all.length }, spans);
    if (test.any) return truthOf({ count: test.any, at_least: 1 }, spans);
    const span = spanOf(test, spans);
    if ("recorded" in test) return (span !== null) === test.recorded;
    if (span === null) return null;
    const [least, most] = span;
    if (test.among) return test.among.includes(least);
    const { at_least: low = -Infinity, below: high = Infinity } = test;
    if (least >= low && most < high) return true;
    return most < low || least >= high ? false : null;
  }

  /** Return the bands with the fewest and the most points that the gaps allow; none if there is no value. */
  function bandsOf(item, spans) {
    const last = item.points.length - 1;
    if (item.kind === "highest") {
      const truths = item.tests.map((test) => truthOf(test, spans));
      const best = (counts) => {
        const bands = [...truths.keys()].filter((band) => counts(truths[band]));
        return bands.sort((a, b) => item.points[b] - item.points[a])[0] ?? last;
      };
      return [best((truth) => truth), best((truth) => truth !== false)];
    }
    const bandOf = (end) => (item.edges ? item.edges.filter((edge) => end >= edge).length : (item.level_bands[end] ?? last));
    return (spanOf({ ...item, count: item.tests }, spans) ?? []).map(bandOf);
  }

  /** Return an item's `band` and `points`, its `lowest` and `highest` points, and the `reasons` for having none. */
  function lookUp(item, readings, spans) {
    const bands = bandsOf(item, spans);
    const [first, last] = item.tests ? bands.map((band) => item.points[band]) : bands;
    const settled = bands.length > 0 && first === last;
    // A limit will do only where it settles the item.
    const doubted = item.inputs.filter((at) => readings[at].reason);
    const refused = !settled || doubted.some((at) => !readings[at].span);
    const reasons = refused ? doubted.map((at) => `${variables[at]} is ${readings[at].reason}`) : [];
    if (item.ratio?.every((name) => exact(spans.get(name)) === 0)) reasons.push(item.undefined);
    if (reasons.length) return { band: null, points: null, lowest: null, highest: null, refused: true, reasons };
    const anyPoints = item.missing === null ? item.points : [...item.points, item.missing];
    const possible = bands.length ? bands.map((band) => item.points[band]) : anyPoints;
    const [lowest, highest] = [Math.min(...possible), Math.max(...possible)];
    const found = { lowest, highest, refused: false, reasons };
    if (settled) return { band: bands[0], points: lowest, ...found };
    if (item.missing === null) reasons.push(`${item.variable} is not recorded`);
    const points = item.missing === null ? null : Math.min(Math.max(item.missing, lowest), highest);
    return { band: null, points, ...found };
  }

  const rowOf = (rows, total) => (total === null ? undefined : rows.filter(([lowest]) => lowest <= total).pop());

  function riskOf(total) {
    const row = rowOf(card.risk_table, total);
    if (!row) return null;
    if (!card.risk_keys.length) return row[1];
    return Object.fromEntries(card.risk_keys.map((key, at) => [key, row[at + 1]]));
  }

  /** Beside a danger sign, only an action from the threshold upward stands. */
  function actionOf(total, danger) {
    const [lowest, name = null] = rowOf(card.actions, total) ?? [];
    const urgent = card.threshold !== null && lowest >= card.threshold;
    return danger && !urgent ? card.danger_action : name;
  }

  function alertOf(total, danger) {
    if (danger) return true;
    return total === null || card.threshold === null ? null : total >= card.threshold;
  }

  /** Return the `result`, and the steps to it: `readings` of inputs, `items`, `signs` and whether the card `applies`. */
  function assess(patient) {
    const readings = cellsOf(patient).map((cell, at) => read(card.inputs[at], cell));
    const spans = new Map(readings.map(({ span }, at) => [variables[at], span]));
    const items = card.items.map((item) => ({
      ...lookUp(item, readings, spans),
      truths: item.tests?.map((test) => truthOf(test, spans)),
    }));
    const signs = card.danger_signs.map((sign) => truthOf(sign.test, spans));
    const applies = card.applies_to ? truthOf(card.applies_to.test, spans) : true;

    const refused = [...new Set(items.flatMap((item) => item.reasons))];
    if (applies === false) refused.unshift(card.applies_to.reason);
    const sum = (key) => {
      const known = applies !== false && items.every((item) => item[key] !== null);
      return known ? items.reduce((total, item) => total + item[key], 0) : null;
    };
    const [total, danger] = [sum("points"), signs.includes(true)];
    const unsettled = card.danger_signs.filter((_, at) => signs[at] === null).flatMap((sign) => sign.variables);
    const names = card.items.map((item) => item.variable);
    const result = {
      total,
      risk: riskOf(total),
      action: actionOf(total, danger),
      alert: alertOf(total, danger),
      danger_signs: card.danger_signs.filter((_, at) => signs[at]).map((sign) => sign.words),
      unchecked_signs: variables.filter((name) => exact(spans.get(name)) === null && unsettled.includes(name)),
      points: Object.fromEntries(names.map((name, at) => [name, items[at].points])),
      not_recorded: names.filter((_, at) => items[at].band === null && !items[at].refused),
      lowest_total: sum("lowest"),
      highest_total: sum("highest"),
      refused,
    };
    return { result, readings, items, signs, applies };
  }

  return { score: (patient) => assess(patient).result, assess };
}
