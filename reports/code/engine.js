/** Return functions that score a patient by a card's rules: read inputs, work out tests, look up bands, add. */
function engine(card) {
  const { reading } = card;
  const space = `[${reading.spaces}]+`;
  const outerSpaces = new RegExp(`^${space}|${space}$`, "g");
  const innerSpaces = new RegExp(space, "g");
  const isNumber = new RegExp(`^(?:${reading.number})$`);
  const isAmbiguous = new RegExp(`^(?:${reading.ambiguous})$`);
  const variables = card.inputs.map((input) => input.variable);

  function numberText(value) {
    const [, sign, first, rest = "", exponent] = /^(-?)(\d)(?:\.(\d+))?e(.+)$/.exec(String(value)) ?? [];
    if (!exponent) return String(value).replace("Infinity", "inf");
    const digits = first + rest;
    return sign + (exponent < 0 ? `0.${"0".repeat(-exponent - 1)}${digits}` : digits.padEnd(+exponent + 1, "0"));
  }

  function cellText(value) {
    if (value === null || Number.isNaN(value)) return "";
    if (typeof value === "boolean") return value ? "yes" : "no";
    return typeof value === "number" ? numberText(value) : String(value).replace(outerSpaces, "");
  }

  /** Return a cell's `value`: a number, a level's position (-1 if unlisted) or null. A refusal has a `reason`. */
  function read(input, cell) {
    const refuse = (reason) => ({ value: null, reason });
    if (cell !== null && !["string", "number", "boolean", "bigint"].includes(typeof cell)) {
      return refuse("not text, a number, a boolean or null");
    }
    const text = cellText(cell);
    const [key, shown] = [text.toLowerCase(), text.slice(0, 60)];
    const level = input.spellings?.findIndex((spellings) => spellings.includes(key));
    if (level >= 0) return { value: level };
    if (reading.not_recorded.includes(key)) return { value: null };
    if (input.other) return { value: -1 };
    if (input.spellings) return refuse(`'${shown}', which is not one of ${input.accepted}`);
    const number = isNumber.test(key) && !isAmbiguous.test(key) ? Number(key.replace(",", ".")) : Infinity;
    if (Math.abs(number) > 1e300) return refuse(`'${shown}', which is not a plain number`);
    if (number < input.limits[0] || number > input.limits[1]) {
      return refuse(`${shown}, outside the accepted range (${input.accepted})`);
    }
    return { value: number };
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

  /** A ratio over zero is above every cut-off. A gap, or 0 over 0, gives null. */
  function ratioOf(names, values) {
    const [top, bottom] = names.map((name) => values.get(name));
    if (top === null || bottom === null) return null;
    if (bottom === 0) return top === 0 ? null : 1e300;
    return Math.min(top / bottom, 1e300);
  }

  /** Return how many tests are surely true, and how many may be. */
  function countOf(tests, values) {
    const truths = tests.map((test) => truthOf(test, values));
    return [truths.filter((truth) => truth).length, truths.filter((truth) => truth !== false).length];
  }

  /** Return true, false, or null if a gap leaves it unknown. */
  function truthOf(test, values) {
    if (test.all) return truthOf({ count: test.all, at_least: test.all.length }, values);
    if (test.any) return truthOf({ count: test.any, at_least: 1 }, values);
    const value = test.ratio ? ratioOf(test.ratio, values) : values.get(test.variable);
    if ("recorded" in test) return (value !== null) === test.recorded;
    if (value === null) return null;
    if (test.among) return test.among.includes(value);
    const { at_least: low = -Infinity, below: high = Infinity } = test;
    const [least, most] = test.count ? countOf(test.count, values) : [value, value];
    if (least >= low && most < high) return true;
    return most < low || least >= high ? false : null;
  }

  /** Return the bands with the fewest and the most points that the gaps allow; none if there is no value. */
  function bandsOf(item, values) {
    const last = item.points.length - 1;
    const bandOf = (number) => item.edges.filter((edge) => number >= edge).length;
    if (item.kind === "count") return countOf(item.tests, values).map(bandOf);
    if (item.kind === "highest") {
      const truths = item.tests.map((test) => truthOf(test, values));
      const best = (counts) => {
        const bands = [...truths.keys()].filter((band) => counts(truths[band]));
        return bands.sort((a, b) => item.points[b] - item.points[a])[0] ?? last;
      };
      return [best((truth) => truth), best((truth) => truth !== false)];
    }
    const value = item.kind === "ratio" ? ratioOf(item.ratio, values) : values.get(item.variable);
    if (value === null) return [];
    const band = item.kind === "levels" ? (item.level_bands[value] ?? last) : bandOf(value);
    return [band, band];
  }

  /** Return an item's `band` and `points`, its `lowest` and `highest` points, and the `reasons` for having none. */
  function lookUp(item, readings, values) {
    const reasons = item.inputs
      .filter((at) => readings[at].reason)
      .map((at) => `${variables[at]} is ${readings[at].reason}`);
    if (item.ratio?.every((name) => values.get(name) === 0)) reasons.push(item.undefined);
    if (reasons.length) return { band: null, points: null, lowest: null, highest: null, refused: true, reasons };
    const bands = bandsOf(item, values);
    const anyPoints = item.missing === null ? item.points : [...item.points, item.missing];
    const possible = bands.length ? bands.map((band) => item.points[band]) : anyPoints;
    const [lowest, highest] = [Math.min(...possible), Math.max(...possible)];
    const found = { lowest, highest, refused: false, reasons };
    if (bands.length && lowest === highest) return { band: bands[0], points: lowest, ...found };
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
    if (total === null) return null;
    if (card.threshold !== null) return total >= card.threshold;
    return card.danger_signs.length ? false : null;
  }

  /** Return the `result`, and the steps to it: `readings` of inputs, `items`, `signs` and whether the card `applies`. */
  function assess(patient) {
    const readings = cellsOf(patient).map((cell, at) => read(card.inputs[at], cell));
    const values = new Map(readings.map(({ value }, at) => [variables[at], value]));
    const items = card.items.map((item) => ({
      ...lookUp(item, readings, values),
      truths: item.tests?.map((test) => truthOf(test, values)),
    }));
    const signs = card.danger_signs.map((sign) => truthOf(sign.test, values));
    const applies = card.applies_to ? truthOf(card.applies_to.test, values) : true;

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
      unchecked_signs: variables.filter((name) => values.get(name) === null && unsettled.includes(name)),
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
