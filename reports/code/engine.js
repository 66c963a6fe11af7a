/** Return functions that score a patient, and that find one value's band, by a card's rules. */
function engine(card) {
  const { reading } = card;
  const space = `[${reading.spaces}]+`;
  const outerSpaces = new RegExp(`^${space}|${space}$`, "g");
  const innerSpaces = new RegExp(space, "g");
  const isNumber = new RegExp(`^(?:${reading.number})$`);
  const isAmbiguous = new RegExp(`^(?:${reading.ambiguous})$`);
  const variables = card.items.map((item) => item.variable);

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

  /** Return the value's `band` (null if it is not recorded), or the `reason` why it is refused. */
  function locate(item, value) {
    if (value !== null && !["string", "number", "boolean", "bigint"].includes(typeof value)) {
      return { reason: "not text, a number, a boolean or null" };
    }
    const text = cellText(value);
    const key = text.toLowerCase();
    if (item.spellings) {
      const band = item.spellings.findIndex((spellings) => spellings.includes(key));
      if (band >= 0) return { band: band < item.points.length ? band : null };
      if (item.other) return { band: item.points.length - 1 };
      return { reason: `'${text.slice(0, 60)}', which is not one of ${item.accepted}` };
    }
    if (reading.not_recorded.includes(key)) return { band: null };
    const number = isNumber.test(key) && !isAmbiguous.test(key) ? Number(key.replace(",", ".")) : Infinity;
    if (Math.abs(number) > 1e300) return { reason: `'${text.slice(0, 60)}', which is not a plain number` };
    if (number < item.limits[0] || number > item.limits[1]) {
      return { reason: `${text.slice(0, 60)}, outside the accepted range (${item.accepted})` };
    }
    return { band: item.edges.filter((edge) => number >= edge).length };
  }

  /** Return each item's value, found by its exact name or else by one that differs in case or spaces. */
  function valuesOf(patient) {
    const loose = (name) => name.replace(outerSpaces, "").replace(innerSpaces, "_").toLowerCase();
    const given = Object.keys(patient).filter((key) => patient[key] !== undefined);
    const spare = given.filter((key) => !variables.includes(key));
    const used = new Set();
    return variables.map((name) => {
      const keys = given.includes(name) ? [name] : spare.filter((key) => loose(key) === loose(name));
      if (!keys.length) throw new Error(`The patient has no '${name}'. Give null if it was not recorded.`);
      if (keys.length > 1 || used.has(keys[0])) throw new Error(`Spell '${name}' exactly: its key is unclear.`);
      used.add(keys[0]);
      return patient[keys[0]];
    });
  }

  function riskOf(total) {
    const row = card.risk_table.filter(([lowest]) => lowest <= total).pop();
    if (!row) return null;
    if (!card.risk_keys.length) return row[1];
    return Object.fromEntries(card.risk_keys.map((key, at) => [key, row[at + 1]]));
  }

  function score(patient) {
    const values = valuesOf(patient);
    const [points, notRecorded, refused] = [[], [], []];
    let [sum, lowest, highest, readable] = [0, 0, 0, true];
    card.items.forEach((item, at) => {
      const { band, reason } = locate(item, values[at]);
      const gap = band === null;
      const given = reason ? null : gap ? item.missing : item.points[band];
      if (gap) notRecorded.push(item.variable);
      if (given === null) refused.push(`${item.variable} is ${reason ?? "not recorded"}`);
      if (reason) readable = false;
      points.push([item.variable, given]);
      sum += given ?? 0;
      lowest += gap ? 0 : given;
      highest += gap ? Math.max(...item.points, item.missing ?? 0) : given;
    });
    const total = refused.length ? null : sum;
    return {
      total,
      risk: total === null ? null : riskOf(total),
      action: total === null ? null : (card.actions.filter(([from]) => from <= total).pop()?.[1] ?? null),
      alert: total === null || card.threshold === null ? null : total >= card.threshold,
      points: Object.fromEntries(points),
      not_recorded: notRecorded,
      lowest_total: readable ? lowest : null,
      highest_total: readable ? highest : null,
      refused,
    };
  }

  return { score, locate };
}
