// The paper card and the observation chart. A card's words arrive as JSON strings, so none is read as markup.
// Sizes are in em: each page takes the largest type, and then the most air, that fits.
#let input = json(bytes(sys.inputs.document))

// One hue that darkens with the points, so that it survives greyscale and colour blindness.
#let ink = rgb("#14232e")
#let deep = rgb("#0d4a6b")
#let muted = rgb("#4f606c")
#let rule = rgb("#b4c0c8")
#let wash = rgb("#f1f4f6")
#let tint(share) = if share == 0 { white } else {
  color.mix((rgb("#7dbbdb"), share * 100%), (rgb("#ecf5fa"), (1 - share) * 100%), space: rgb)
}
#let shade(card, points) = tint(points / calc.max(card.most, 1))

#set document(title: input.cards.map(card => card.title).join("; "))
#set page(paper: input.paper, margin: (x: 12mm, top: 12mm, bottom: 11mm))
#set text(font: input.fonts, fallback: false, fill: ink, lang: "en", ligatures: false, overhang: false)
#set par(leading: 0.5em, spacing: 0.6em)
#set block(spacing: 0pt)

// The rules are drawn last, so that no colour covers them on a screen.
#let ruled(body) = block(width: 100%, {
  body
  for edge in (top, bottom) { place(edge, line(length: 100%, stroke: 0.7pt + ink)) }
})
#let small(body) = text(0.8em, fill: muted, body)
#let tick = box(width: 1.15em, height: 1.15em, radius: 0.15em, stroke: 0.8pt + ink, fill: white)
#let score(points) = if points == none { text(0.8em, weight: "bold")[no total] } else {
  text(1.3em, weight: "bold", fill: deep, str(points))
}

// A word wider than its cell, such as a column name, breaks after an underscore, or else anywhere.
#let unbroken = regex("^[\p{Latin}\p{Greek}\p{Cyrillic}\p{Common}]{8,}$")
#let wrapped(words) = layout(cell => words.split(" ").map(word => {
  if not word.contains(unbroken) or measure(word).width <= cell.width { return [#word] }
  word.matches(regex("[^_]+_*|_+")).map(piece => box(piece.text.clusters().map(box).join())).join()
}).join(" "))

// A line breaks between the levels of a band, and inside one only if it must: "Head / injury" would mislead.
#let band-words(band) = band.pieces.map(piece => box(if piece.len() > 50 { wrapped(piece) } else { piece })).join(" ")

#let step(number, title, note) = grid(
  columns: (auto, auto, 1fr), column-gutter: 0.6em, align: (horizon, horizon, horizon + right),
  circle(radius: 0.78em, fill: deep, inset: 0pt, align(center + horizon, text(white, weight: "bold", number))),
  text(1.1em, weight: "bold", fill: deep, title),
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
      blank[Patient]
      blank[Number]
      if input.layout == "card" { blank[Date, time] } else { blank[Ward] }
    }),
  )
}

#let name-of(item) = {
  text(weight: "bold", size: 0.95em, wrapped(item.title))
  let notes = (text(0.85em, item.unit), text(0.68em, fill: muted, item.accepted))
  if item.unit + item.accepted != "" {
    v(0.45em)
    block(if item.unit == "" { notes.last() } else [#notes.first()#h(0.3em) #box(notes.last())])
  }
}

// The card: a row of boxes for each item.

#let tile(card, words, points, air) = grid.cell(
  fill: if points == none { white } else { shade(card, points) },
  inset: (x: 0.25em, y: air), align: center + horizon,
  {
    block(text(0.88em, words))
    v(0.25em + air * 0.4)
    grid(columns: 2, column-gutter: 0.45em, align: horizon, tick, score(points))
  },
)

#let stacked(card, item, air) = {
  let amount = item.bands.map(band => band.text.len()).sum()
  let size = if amount > 2500 { 0.7em } else if amount > 400 { 0.8em } else { 0.88em }
  grid(
    columns: (auto, auto, 1fr), align: (horizon, horizon + right, horizon),
    inset: (x, y) => (left: (0.6em, 0.45em, 0.9em).at(x), right: if x == 2 { 0.4em } else { 0em }, y: 0.1em + air * 0.55),
    fill: (x, y) => shade(card, item.bands.at(y).points),
    stroke: (x, y) => if y > 0 { (top: 0.4pt + rule) },
    ..item.bands.map(band => (tick, score(band.points), text(size, band-words(band)))).flatten(),
  )
}

// Bands stand side by side where they fit. Otherwise numbers take more lines, and levels make a list.
#let item-row(card, item, air) = layout(row => {
  let room = row.width * 0.79 - 10.4em.to-absolute()
  let widths = item.bands.map(band => calc.max(
    measure(text(0.88em, band.text)).width + 0.7em.to-absolute(),
    measure(score(band.points)).width + 2.6em.to-absolute(),
  ))
  let (count, widest) = (widths.len(), calc.max(..widths))
  let tiles = item.bands.map(band => tile(card, band.text, band.points, air))
  let (columns, bands) = if widest * count <= room {
    ((1fr,) * count, tiles)
  } else if widths.sum() <= room {
    (widths.map(width => width / 1pt * 1fr), tiles)
  } else if item.numeric {
    let lines = calc.ceil(count / calc.max(1, calc.floor(room / widest)))
    ((1fr,), (grid(columns: (1fr,) * calc.ceil(count / lines), stroke: 0.4pt + rule, ..tiles),))
  } else { ((1fr,), (stacked(card, item, air),)) }
  grid(
    columns: (21%, ..columns, 6.4em, 4em), align: horizon,
    stroke: (x, y) => (left: if x > 0 { 0.4pt + rule }),
    grid.cell(inset: (right: 0.4em, y: 0.4em), name-of(item)),
    ..bands,
    grid.cell(fill: wash, inset: (y: air), align: center + horizon, {
      block(text(0.8em, fill: muted)[Not recorded])
      v(0.3em + air * 0.4)
      grid(columns: 2, column-gutter: 0.45em, align: horizon, tick, score(item.missing))
    }),
    grid.cell(stroke: (x: 0.7pt + ink))[],
  )
})

#let tick-rows(card, air) = {
  grid(
    columns: (1fr, 4em), align: (horizon, center + bottom),
    step("1", [Tick one box in each row], []), text(0.8em, weight: "bold")[Points],
  )
  v(0.55em)
  for item in card.items { ruled(item-row(card, item, air)) }
  v(0.6em)
  grid(
    columns: (1fr, auto, 4em), column-gutter: 0.8em, align: horizon,
    step("2", [Add up the points], []),
    align(right)[#text(1.2em, weight: "bold")[Total] \ #small[0 to #card.max_total]],
    rect(width: 100%, height: 2.2em + air, stroke: 1.8pt + deep, radius: 0.3em),
  )
}

// The chart: a line for each band, and a column for each set of observations.

#let chart-rows(card, air) = layout(room => {
  // Where a line for each band would be too small to read, an item gets one line, and its bands become a key.
  let bands = card.items.map(item => item.bands).flatten()
  let keyed = bands.len() + card.items.len() > 50 or bands.any(band => band.text.len() > 60)
  let times = if keyed { 8 } else { 12 }
  let (name-width, band-width) = (room.width * 19%, room.width * if keyed { 42% } else { 17% })
  let points-width = if card.items.any(item => item.missing == none) { 4.2em } else { 2.6em }
  let upright = 0.4pt + muted
  let written(name, height: 0.3em + air * 0.4, edge: 0.4pt + rule) = grid(
    columns: (name-width + band-width + points-width, ..(1fr,) * times), align: right + horizon,
    inset: (right: 0.5em, y: height), stroke: (x, y) => if x > 0 { (x: upright, y: edge) },
    name, ..([],) * times,
  )
  let line(words, points, fill) = (
    text(0.85em, words),
    align(center, text(weight: "bold", fill: deep, if points == none { text(0.7em)[no total] } else { str(points) })),
    ..([],) * times,
  ).map(body => grid.cell(fill: fill, body))
  let lines(item) = grid(
    columns: (name-width, 1fr), align: horizon,
    pad(right: 0.4em, y: 0.3em, name-of(item)),
    grid(
      columns: (band-width, points-width, ..(1fr,) * times), align: right + horizon,
      inset: (x: 0.4em, y: 0.1em + air * 0.4),
      stroke: (x, y) => (x: if x > 1 { upright } else { 0.4pt + rule }, top: if y > 0 { 0.4pt + rule }),
      ..item.bands.map(band => line(band-words(band), band.points, shade(card, band.points))).flatten(),
      ..line([Not recorded], item.missing, wash),
    ),
  )
  let entry(words, points, fill) = box(stroke: 0.5pt + deep, radius: 0.2em, clip: true, grid(
    columns: 2, align: horizon, inset: (x: 0.3em, y: 0.27em), fill: (fill, deep),
    text(0.85em, words), text(0.85em, weight: "bold", fill: white, if points == none [no total] else [#points]),
  ))
  let gap = text(spacing: 0.8em, " ")
  let key(item) = grid(
    columns: (name-width, band-width + points-width, ..(1fr,) * times), align: horizon,
    inset: (right: 0.4em, y: air * 0.7), stroke: (x, y) => if x > 1 { (x: upright) },
    name-of(item),
    par(leading: 0.25em, {
      item.bands.map(band => entry(band-words(band), band.points, shade(card, band.points)) + gap).join()
      entry([Not recorded], item.missing, wash)
    }),
    ..([],) * times,
  )
  let how = if keyed [Write each item’s points, shown in white on blue.] else [Tick one line of each item, or write the value in it.]
  step("1", [Use one column each time], how)
  v(0.55em)
  written(text(0.85em)[Date])
  written(text(0.85em)[Time])
  card.items.map(if keyed { key } else { lines }).map(ruled).join()
  v(0.3em)
  written(step("2", [Add up the points], [Total, 0 to #card.max_total]), height: 0.2em + air * 0.3, edge: 1.4pt + deep)
  written(text(0.85em)[Initials], edge: none)
  grid(columns: (name-width + band-width + points-width, 1fr), stroke: (x, y) => if x > 0 { (top: upright) }, [], [])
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
    ..only(flags, []), grid.cell(align: bottom + right, text(0.88em, fill: muted)[Total]),
    ..card.headings.map(heading), ..only(bars, []),
    ..only(card.has_actions, grid.cell(align: left + bottom, inset: (x: 0.7em), text(0.88em, fill: muted)[Action])),
    ..sections.map(cells).flatten(),
  )
}

#let meaning(card, air) = {
  let alert = if card.alert != "" { text(1.15em, fill: deep, weight: "bold")[▲ #card.alert] }
  if card.blocks == () { return align(right, small(alert)) }
  let found = if card.headings == () [action] else if card.has_actions [risk and action] else [risk]
  step("3", [Read the #found], alert)
  v(0.4em)
  grid(
    columns: (1fr,) * card.blocks.len(), column-gutter: 1.6em,
    ..card.blocks.map(sections => risk-block(card, sections, air)),
  )
}

#let small-print(card) = block(width: 100%, stroke: (top: 0.4pt + rule), inset: (top: 0.7em), {
  set text(0.74em, fill: muted)
  par[
    Where a value is missing, use “Not recorded”; the total may change once it is known. #card.between
    A value that is not accepted or not listed gives no total: check it.
  ]
  par[#text(fill: ink, weight: "bold", card.caution) This is not the official chart of any published score. #card.provenance]
})

#let sheet(card, size, air, spare: none) = {
  set text(size)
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
