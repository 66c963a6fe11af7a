// The paper card and the observation chart. A card's words arrive as JSON strings, so none is read as markup.
// Sizes are in em: each page takes the largest type, and then the most air, that fits.
#let input = json(bytes(sys.inputs.document))
#let say = input.words

// One hue that darkens with the points, so that it survives greyscale and colour blindness.
#let ink = rgb("#14232e")
#let deep = rgb("#0d4a6b")
#let muted = rgb("#4f606c")
#let rule = rgb("#b4c0c8")
#let wash = rgb("#f1f4f6")
// Danger signs alone are red. They also have the only heavy frame and solid bar, for printers without colour.
#let red = rgb("#9c1c16")
#let pale-red = rgb("#fdf1ef")
#let tint(share) = if share == 0 { white } else {
  color.mix((rgb("#7dbbdb"), share * 100%), (rgb("#ecf5fa"), (1 - share) * 100%), space: rgb)
}

#set document(title: input.cards.map(card => card.title).join("; "))
#set page(paper: input.paper, margin: (x: 12mm, top: 12mm, bottom: 11mm))
#set text(font: input.fonts, fallback: false, fill: ink, lang: say.language, ligatures: false, overhang: false)
#set par(leading: 0.5em, spacing: 0.6em)
#set block(spacing: 0pt)

// The rules are drawn last, so that no colour covers them on a screen.
#let ruled(body) = block(width: 100%, {
  body
  for edge in (top, bottom) { place(edge, line(length: 100%, stroke: 0.7pt + ink)) }
})
#let small(body) = text(0.8em, fill: muted, body)
#let tick = box(width: 1.15em, height: 1.15em, radius: 0.15em, stroke: 0.8pt + ink, fill: white)
#let score(points) = if points == none { text(0.8em, weight: "bold", say.no_total) } else {
  text(1.3em, weight: "bold", fill: deep, points)
}
#let ticked(body, gap: 0.45em) = grid(columns: 2, column-gutter: gap, align: horizon, tick, body)

// A word wider than its cell, such as a column name, breaks after an underscore, or else anywhere.
#let unbroken = regex("^[\p{Latin}\p{Greek}\p{Cyrillic}\p{Common}]{8,}$")
#let wrapped(words) = layout(cell => words.split(" ").map(word => {
  if not word.contains(unbroken) or measure(word).width <= cell.width { return [#word] }
  word.matches(regex("[^_]+_*|_+")).map(piece => box(piece.text.clusters().map(box).join())).join()
}).join(" "))

// A line breaks between the levels of a band, and inside one only if it must: "Head / injury" would mislead.
#let band-words(band) = band.pieces.map(piece => box(if piece.len() > 50 { wrapped(piece) } else { piece })).join(" ")

#let step(card, number, title, note) = grid(
  columns: (auto, auto, 1fr), column-gutter: 0.6em, align: (horizon, horizon, horizon + right),
  circle(radius: 0.78em, fill: if number == 0 { red } else { deep }, inset: 0pt, align(center + horizon, {
    // Step 0 is the danger signs, which not every card has.
    text(white, weight: "bold", str(number + int(card.danger != none)))
  })),
  text(1.1em, weight: "bold", fill: if number == 0 { red } else { deep }, title),
  small(note),
)

#let masthead(card) = {
  let blank(name) = block(width: 100%, inset: (top: 0.85em, bottom: 0.25em), stroke: (bottom: 0.5pt + rule), small(name))
  grid(
    columns: (1fr, 31%), column-gutter: 2em, align: (horizon, top),
    {
      let size = if card.title.clusters().len() > 60 { 1.4em } else { 1.9em }
      block(text(size, weight: "bold", fill: deep, tracking: -0.02em, wrapped(card.title)))
      v(1em)
      grid(
        columns: (auto, 1fr), column-gutter: 0.8em, row-gutter: 0.6em,
        ..card.facts.map(((name, words)) => (text(0.92em, fill: muted, name), text(0.92em, wrapped(words)))).flatten(),
      )
    },
    block(stroke: 0.6pt + rule, radius: 0.3em, inset: (x: 0.7em, top: 0.1em, bottom: 0.7em), {
      blank(say.patient)
      blank(say.number)
      blank(if input.layout == "card" { say.date_and_time } else { say.ward })
    }),
  )
}

#let name-of(item) = {
  text(weight: "bold", size: 0.95em, wrapped(item.title))
  let unit = if item.unit != "" { text(0.85em, item.unit) + h(0.3em) + [ ] }
  let note = if item.note != "" { box(text(if item.is_column { 0.68em } else { 0.8em }, fill: muted, item.note)) }
  if unit != none or note != none { v(0.45em); block(unit + note) }
}

// Danger signs.

#let danger-frame(danger, signs) = block(width: 100%, fill: red, inset: 1.8pt, {
  block(width: 100%, fill: pale-red, signs)
  set text(fill: white)
  pad(x: 0.5em, top: 0.55em, bottom: 0.4em, {
    text(weight: "bold")[▲ #danger.rule]
    if danger.instead != "" { v(0.45em); block(text(0.85em, danger.instead)) }
  })
})

#let danger-strip(card, air) = {
  let groups = card.danger.groups
  let heading(group) = grid.cell(inset: (x: 0.5em, top: 0.3em + air * 0.4, bottom: 0.1em), {
    set text(0.85em)
    if group.title != "" { text(weight: "bold", wrapped(group.title)) }
    if group.unit != "" { v(0.35em); block(text(0.9em, fill: muted, group.unit)) }
  })
  let signs(group) = grid.cell(inset: (x: 0.5em, top: 0.4em, bottom: 0.3em + air * 0.4), {
    set text(0.88em)
    set par(leading: 0.35em)
    stack(spacing: 0.25em + air * 0.3, ..group.signs.map(sign => ticked(wrapped(sign), gap: 0.4em)))
  })
  // Names may wrap to keep the strip on one line, but signs should not.
  let width(group, names) = calc.min(18em.to-absolute(), 1.1em.to-absolute() + calc.max(
    ..names.map(name => measure(text(0.85em, weight: "bold", name)).width),
    ..group.signs.map(sign => measure(text(0.88em, ticked(sign))).width),
  ))
  let roomy(group) = width(group, (group.title,))
  let tight(group) = width(group, group.title.split(" "))
  let line(groups, room) = grid(
    columns: groups.map(if groups.map(roomy).sum() <= room { roomy } else { tight }).map(width => width / 1pt * 1fr),
    stroke: (x, y) => (left: if x > 0 { 0.5pt + red }),
    ..groups.map(heading), ..groups.map(signs),
  )
  step(card, 0, card.danger.heading, [])
  v(0.45em)
  danger-frame(card.danger, layout(room => {
    let across = calc.ceil(groups.len() / calc.ceil(groups.map(tight).sum() / room.width))
    groups.chunks(across).map(groups => line(groups, room.width)).join(block(width: 100%, height: 0.5pt, fill: red))
  }))
  v(0.6em + air * 0.6)
}

// The card: a row of boxes for each item.

#let tile(band, air) = grid.cell(fill: tint(band.shade), inset: (x: 0.25em, y: air), align: center + horizon, {
  block(text(0.88em, band.text))
  v(0.25em + air * 0.4)
  ticked(score(band.points))
})

#let stacked(bands, air) = {
  let amount = bands.map(band => band.text.len()).sum()
  let size = if amount > 2500 { 0.7em } else if amount > 400 { 0.8em } else { 0.88em }
  grid(
    columns: (auto, auto, 1fr), align: (horizon, horizon + right, horizon),
    inset: (x, y) => (left: (0.6em, 0.45em, 0.9em).at(x), right: if x == 2 { 0.4em } else { 0em }, y: 0.1em + air * 0.55),
    fill: (x, y) => tint(bands.at(y).shade),
    stroke: (x, y) => if y > 0 { (top: 0.4pt + rule) },
    ..bands.map(band => (tick, score(band.points), text(size, band-words(band)))).flatten(),
  )
}

#let tick-list(item, air) = layout(room => {
  let widest = calc.max(..item.ticks.map(words => measure(text(0.88em, words)).width)) + 2.4em.to-absolute()
  let most = calc.clamp(calc.floor((room.width - 0.6em.to-absolute()) / widest), 2, 4)
  let across = calc.ceil(item.ticks.len() / calc.ceil(item.ticks.len() / most))
  pad(x: 0.6em, y: 0.2em + air * 0.6, grid(
    columns: (1fr,) * across, column-gutter: 0.5em, row-gutter: 0.2em + air * 0.5, align: horizon,
    ..item.ticks.map(words => ticked(text(0.88em, wrapped(words)))),
  ))
})

// Bands stand side by side where they fit. Otherwise numbers take more lines, and words make a list.
#let band-cells(item, room, air) = {
  let widths = item.bands.map(band => calc.max(
    measure(text(0.88em, band.text)).width + 0.7em.to-absolute(),
    measure(score(band.points)).width + 2.6em.to-absolute(),
  ))
  let (count, widest) = (widths.len(), calc.max(..widths))
  let tiles = item.bands.map(band => tile(band, air))
  if widest * count <= room { return ((1fr,) * count, tiles) }
  if widths.sum() <= room { return (widths.map(width => width / 1pt * 1fr), tiles) }
  if not item.numeric { return ((1fr,), (stacked(item.bands, air),)) }
  let lines = calc.ceil(count / calc.max(1, calc.floor(room / widest)))
  ((1fr,), (grid(columns: (1fr,) * calc.ceil(count / lines), stroke: 0.4pt + rule, ..tiles),))
}

#let item-row(item, air) = layout(row => {
  let (columns, cells) = if item.bands == () { ((), ()) } else {
    band-cells(item, row.width * 0.79 - 10.4em.to-absolute(), air)
  }
  if item.ticks != () {
    let counted = if cells != () { grid(columns: columns, stroke: 0.4pt + rule, ..cells) }
    (columns, cells) = ((1fr,), (tick-list(item, air) + counted,))
  }
  grid(
    columns: (21%, ..columns, 6.4em, 4em), align: horizon,
    stroke: (x, y) => (left: if x > 0 { 0.4pt + rule }),
    grid.cell(inset: (right: 0.4em, y: 0.4em), name-of(item)),
    ..cells,
    grid.cell(fill: wash, inset: (y: air), align: center + horizon, {
      block(text(0.8em, fill: muted, if item.gap == none { say.not_recorded } else { item.gap.text }))
      v(0.3em + air * 0.4)
      if item.gap == none { small(say.counts_as_no) } else { ticked(score(item.gap.points)) }
    }),
    grid.cell(stroke: (x: 0.7pt + ink))[],
  )
})

#let tick-rows(card, air) = {
  if card.danger != none { danger-strip(card, air) }
  let how = if card.items.any(item => item.ticks != ()) { say.tick_rows } else { say.tick_one }
  grid(
    columns: (1fr, 4em), align: (horizon, center + bottom),
    step(card, 1, how, []), text(0.8em, weight: "bold", say.points),
  )
  v(0.55em)
  for item in card.items { ruled(item-row(item, air)) }
  v(0.6em)
  grid(
    columns: (1fr, auto, 4em), column-gutter: 0.8em, align: horizon,
    step(card, 2, say.add_up, []),
    align(right)[#text(1.2em, weight: "bold", say.total) \ #small(card.totals)],
    rect(width: 100%, height: 2.2em + air, stroke: 1.8pt + deep, radius: 0.3em),
  )
}

// The chart: a line for each band, and a column for each set of observations.

#let chart-rows(card, air) = layout(room => {
  // Where a line for each band would be too small to read, an item gets one line, and its bands become a key.
  let texts = card.items.map(item => item.ticks + item.bands.map(band => band.text)).flatten()
  let groups = if card.danger == none { () } else { card.danger.groups }
  let keyed = texts.len() + card.items.len() + groups.len() > 52 or texts.any(words => words.len() > 90)
  let wordy = keyed or texts.any(words => words.len() > 30)
  let times = if keyed { 8 } else if wordy { 10 } else { 12 }
  let name-width = room.width * 19%
  let band-width = room.width * if keyed { 42% } else if wordy { 32% } else if groups != () { 21% } else { 17% }
  let points-width = if card.items.any(item => item.gap != none and item.gap.points == none) { 4.2em } else { 2.6em }
  let margin = name-width + band-width + points-width
  let upright = 0.4pt + muted
  let blanks = ([],) * times
  let written(name, height: 0.3em + air * 0.4, edge: 0.4pt + rule) = grid(
    columns: (margin, ..(1fr,) * times), align: right + horizon,
    inset: (right: 0.5em, y: height), stroke: (x, y) => if x > 0 { (x: upright, y: edge) },
    name, ..blanks,
  )
  let sign-line(group) = {
    set text(0.85em)
    let name = [#text(weight: "bold", group.title) #box(text(0.9em, fill: muted, group.unit))]
    let signs = group.signs.map(sign => box(if sign.len() > 50 { wrapped(sign) } else { sign })).join("; ")
    grid(columns: (auto, 1fr), column-gutter: 0.5em, align: (left + horizon, right + horizon), name, signs)
  }
  // The frame stands outside the columns, so that they run straight down the page.
  let sign-lines() = pad(x: -1.8pt, danger-frame(card.danger, grid(
    columns: (margin, ..(1fr,) * times), inset: (x: 0.5em, y: 0.2em + air * 0.4), fill: (x, y) => if x > 0 { white },
    stroke: (x, y) => (left: if x > 0 { upright }, top: if y > 0 { 0.4pt + rule }),
    ..groups.map(group => (sign-line(group), blanks)).flatten(),
  )))
  let points-text(points) = if points == none { text(0.7em, say.no_total) } else { points }
  // Each of an item's ticks, bands and gap as its words, its points and its colour.
  let entries(item) = (
    ..item.ticks.map(words => (wrapped(words), if item.bands == () { "+1" } else { "✓" }, white)),
    ..item.bands.map(band => (band-words(band), band.points, tint(band.shade))),
    ..if item.gap != none { ((item.gap.text, item.gap.points, wash),) },
  )
  let line((words, points, fill)) = (
    text(0.85em, words), align(center, text(weight: "bold", fill: deep, points-text(points))), ..blanks,
  ).map(body => grid.cell(fill: fill, body))
  let lines(item) = grid(
    columns: (name-width, 1fr), align: horizon,
    pad(right: 0.4em, y: 0.3em, name-of(item)),
    grid(
      columns: (band-width, points-width, ..(1fr,) * times), align: right + horizon,
      inset: (x: 0.4em, y: 0.1em + air * 0.4),
      stroke: (x, y) => (x: if x > 1 { upright } else { 0.4pt + rule }, top: if y > 0 { 0.4pt + rule }),
      ..entries(item).map(line).flatten(),
    ),
  )
  let chip((words, points, fill)) = box(stroke: 0.5pt + deep, radius: 0.2em, clip: true, grid(
    columns: 2, align: horizon, inset: (x: 0.3em, y: 0.27em), fill: (fill, deep),
    text(0.85em, words), text(0.85em, weight: "bold", fill: white, points-text(points)),
  ))
  let key(item) = grid(
    columns: (name-width, band-width + points-width, ..(1fr,) * times), align: horizon,
    inset: (right: 0.4em, y: air * 0.7), stroke: (x, y) => if x > 1 { (x: upright) },
    name-of(item), par(leading: 0.25em, entries(item).map(chip).join(text(spacing: 0.8em, " "))), ..blanks,
  )
  let has-ticks = card.items.any(item => item.ticks != ())
  let how = if keyed { say.write_points } else if has-ticks { say.tick_lines } else { say.tick_line }
  if groups == () { step(card, 1, say.one_column, how) } else { step(card, 0, card.danger.heading, say.mark_signs) }
  v(0.55em)
  written(text(0.85em, say.date))
  written(text(0.85em, say.time))
  if groups != () {
    sign-lines()
    pad(y: 0.2em + air * 0.5, step(card, 1, say.score_items, how))
  }
  card.items.map(if keyed { key } else { lines }).map(ruled).join()
  v(0.3em)
  written(step(card, 2, say.add_up, [#say.total, #card.totals]), height: 0.2em + air * 0.3, edge: 1.4pt + deep)
  written(text(0.85em, say.initials), edge: none)
  grid(columns: (margin, 1fr), stroke: (x, y) => if x > 0 { (top: upright) }, [], [])
})

// From total to risk to action.

#let risk-block(card, sections, air) = {
  let lines = sections.map(section => section.lines).flatten()
  let bars = lines.first().bar != none
  // Bars get the same width in every block, so that they share a scale.
  let ranged = card.blocks.flatten().any(section => section.lines.any(line => line.risks.any(risk => " " in risk)))
  let flags = card.alert != ""
  let bar(line) = box(
    width: calc.max(line.bar, 0.01) * 100%, height: 0.62em, fill: if line.alert { deep } else { tint(1) },
  )
  let action(section) = grid.cell(
    rowspan: section.lines.len(), fill: tint(section.level * 0.7), align: left + horizon, inset: (x: 0.7em, y: 0.45em),
    if section.action != none {
      text(weight: "bold", wrapped(section.action.name))
      if section.action.text != "" { v(0.5em); text(0.9em, wrapped(section.action.text)) }
    },
  )
  let cells(section) = section.lines.enumerate().map(((at, line)) => (
    if at == 0 { (grid.hline(stroke: 0.7pt + ink),) } else { () },
    if flags { (if line.alert { text(0.85em, fill: deep)[▲] } else [],) } else { () },
    text(weight: "bold", line.totals),
    line.risks.map(risk => [#risk]),
    if bars { (grid.cell(align: left + horizon, bar(line)),) } else { () },
    if card.has_actions and at == 0 { (action(section),) } else { () },
  ))
  let only(wanted, ..members) = if wanted { members.pos() } else { () }
  let heading(words) = grid.cell(align: bottom + right, text(0.88em, fill: muted, if bars { words } else { wrapped(words) }))
  set text(if card.headings.len() > 5 { 0.72em } else { 0.88em })
  grid(
    columns: (
      ..only(flags, 0.8em), auto, ..(if bars and card.has_actions { auto } else { 1fr },) * card.headings.len(),
      ..only(bars, if card.has_actions { 1fr } else if ranged { 22% } else { 45% }),
      ..only(card.has_actions, if card.headings.len() > 2 { 30% } else if card.headings == () { 1fr } else { 52% }),
    ),
    align: right + horizon,
    inset: (x, y) => (x: if flags and x == 0 { 0em } else { 0.55em }, y: 0.2em + air * 0.28),
    stroke: (x, y) => if y > 0 { (bottom: 0.4pt + rule) },
    ..only(flags, []), grid.cell(align: bottom + right, text(0.88em, fill: muted, say.total)),
    ..card.headings.map(heading), ..only(bars, []),
    ..only(card.has_actions, grid.cell(align: left + bottom, inset: (x: 0.7em), text(0.88em, fill: muted, say.action))),
    ..sections.map(cells).flatten(),
  )
}

#let meaning(card, air) = {
  let alert = if card.alert != "" { text(1.15em, fill: deep, weight: "bold")[▲ #card.alert] }
  if card.blocks == () { return align(right, small(alert)) }
  let title = if card.headings == () { say.read_action } else if card.has_actions { say.read_both } else { say.read_risk }
  let unless = if card.danger != none { text(0.85em, fill: red)[ #h(0.5em)#say.unless_danger] }
  step(card, 3, title + unless, alert)
  v(0.4em)
  grid(
    columns: (1fr,) * card.blocks.len(), column-gutter: 1.6em,
    ..card.blocks.map(sections => risk-block(card, sections, air)),
  )
}

#let small-print(card) = block(width: 100%, stroke: (top: 0.4pt + rule), inset: (top: 0.7em), {
  set text(0.74em, fill: muted)
  if card.footnote != "" { par(card.footnote) }
  par(card.notes)
  par[#text(fill: ink, weight: "bold", say.caution) #say.unofficial #card.provenance]
})

#let sheet(card, size, air, spare: none) = {
  set text(size)
  if card.warning != "" {
    block(width: 100%, fill: ink, inset: 0.7em, below: 1em, text(1.15em, white, weight: "bold", wrapped(card.warning)))
  }
  masthead(card)
  v(0.6em + air)
  if input.layout == "card" { tick-rows(card, air) } else { chart-rows(card, air) }
  v(0.2em + air * 0.7)
  meaning(card, air)
  v(0.9em)
  spare
  small-print(card)
}

// From roomy to tight.
#let settings = (
  ((10pt, 1.2em), (10pt, 1em), (10pt, 0.85em), (10pt, 0.7em), (9.5pt, 0.65em), (9.5pt, 0.55em), (9pt, 0.55em))
    + (9, 8.5, 8, 7.5, 7, 6.5, 6, 5.5, 5).map(size => (size * 1pt, 0.42em))
)

#let first-that(fits, choices) = {
  let (low, high) = (0, choices.len())
  while low < high {
    let middle = calc.quo(low + high, 2)
    if fits(choices.at(middle)) { high = middle } else { low = middle + 1 }
  }
  choices.at(low, default: none)
}

#for (position, card) in input.cards.enumerate() {
  pagebreak(weak: true)
  layout(room => {
    let fits(setting) = measure(block(width: room.width, sheet(card, ..setting))).height <= room.height
    let setting = first-that(fits, settings)
    assert(setting != none, message: "too full: " + str(position))
    let (size, air) = setting
    if size < 9.5pt { setting = first-that(fits, (0.3em, 0.15em, 0em).map(more => (size, air + more))) }
    block(width: 100%, height: room.height, breakable: false, sheet(card, ..setting, spare: v(1fr)))
  })
}
