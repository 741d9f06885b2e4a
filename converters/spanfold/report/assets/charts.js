// Bars, columns, curves and the heat map. All text is laid out by the browser, and so fits any width.

const BARS = 12;
const [BLUE, LIGHT_BLUE, ORANGE, RED, GREEN, YELLOW, PURPLE, GREY] =
  ['#3f74c0', '#a9c4ea', '#e8923a', '#cf5a44', '#3d9970', '#d9bf3f', '#9673bd', '#c3cad4'];

// An entry is [label, colour].
const legend = (entries) => box('legend', entries.map(([label, color]) =>
  element('span', {className: 'swatch', style: `border-color: ${color}`}, label)));

// `parts` are [label, colour, value of a row]. Those that no row has any of are dropped.
const partsIn = (rows, parts) => parts.filter(([, , valueOf]) => rows.some((row) => valueOf(row) > 0));

function partLines(row, parts, unit) {
  const whole = sum(parts.map(([, , valueOf]) => valueOf(row)));
  return parts.filter(([, , valueOf]) => valueOf(row) > 0).map(([label, , valueOf]) =>
    `${label} ${amount(valueOf(row), unit)} (${percent(valueOf(row) / whole)})`);
}

const barRow = (name, track, text, form = MEDIUM) => box('bar', nameOf(name, form), track, span('value', text));

// A bar is {name, text, lines, pieces}, and a piece [value, colour]. Negative ones run left from zero.
function barChart(bars, form) {
  const lengths = bars.map((bar) => sum(bar.pieces.map(([value]) => value)));
  const below = largest(lengths.map((length) => -length));
  const width = (value) => `${100 * value / (below + largest(lengths) || 1)}%`;
  return box('bars', bars.map((bar, at) => {
    const pieces = bar.pieces.filter(([value]) => value).map(([value, color]) =>
      element('div', {style: `width: ${width(Math.abs(value))}; background: ${color}`}));
    const track = box('track', pieces, below > 0 && element('div', {className: 'zero', style: `left: ${width(below)}`}));
    if (pieces.length) pieces[0].style.marginLeft = width(below + Math.min(lengths[at], 0));
    return barRow(bar.name, withTip(track, () => [bar.name, ...bar.lines ?? [bar.text]]), bar.text, form);
  }));
}

// Rows have a `name` and a `text`. The legend may give each part's share of all rows together.
function stackedBars(rows, allParts, unit, withShares = true) {
  const parts = partsIn(rows, allParts);
  const totals = parts.map(([, , valueOf]) => sum(rows.map(valueOf)));
  const entries = parts.map(([label, color], at) =>
    [withShares && parts.length > 1 ? `${label} ${percent(totals[at] / sum(totals))}` : label, color]);
  return [legend(entries), barChart(rows.map((row) => ({
    ...row, lines: partLines(row, parts, unit),
    pieces: parts.map(([, color, valueOf]) => [Math.max(valueOf(row) || 0, 0), color]),
  })))];
}

function drawing(tag, attributes, ...children) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  fill(made, children);
  return made;
}

// Paths in a square from 0 to 1, with y upwards, between the texts of two axes.
function plot(paths, across, up, lines) {
  const picture = drawing('svg', {viewBox: '0 0 1000 1000', preserveAspectRatio: 'none', role: 'img'},
    paths.map((attributes) => drawing('path', attributes)));
  return box('plot', box('up', up.map((text) => span('', text))), withTip(box('area', picture), lines),
    box('across', across.map((text) => span('', text))));
}

const point = (x, y) => `${(1000 * x).toFixed(3)} ${(1000 * (1 - y)).toFixed(1)}`;

// As `stackedBars`, for more rows than there is room to name.
function stackedColumns(rows, allParts, unit) {
  const parts = partsIn(rows, allParts);
  const lengths = rows.map((row) => parts.map(([, , valueOf]) => Math.max(valueOf(row) || 0, 0)));
  const {end, ticks} = axis(largest(lengths.map(sum)), unit);
  const gap = rows.length < 150 ? 0.08 : 0;
  const paths = parts.map(([, color], part) => ({fill: color, d: lengths.map((own, at) => {
    const [left, right] = [(at + gap) / rows.length, (at + 1 - gap) / rows.length];
    const [low, high] = [part, part + 1].map((upTo) => sum(own.slice(0, upTo)) / end);
    return `M${point(left, low)}L${point(left, high)} ${point(right, high)} ${point(right, low)}Z`;
  }).join('')}));
  return [legend(parts), plot(paths, [rows[0].name, rows.at(-1).name], ticks, (across) => {
    const row = rows[Math.floor(across * rows.length)];
    return [row.name, row.text, ...partLines(row, parts, unit)];
  })];
}

// Each of `series` is [label, colour, values]. A value holds until the next of `times`.
function curves(times, series, unit) {
  const x = axis(times.at(-1), 'ns');
  const y = axis(largest(series.flatMap(([, , values]) => values)), unit);
  const paths = series.map(([, stroke, values]) => {
    const known = times.map((time, at) => [time / x.end, values[at]]).filter(([, value]) => value != null);
    const steps = known.map(([left, value], at) =>
      `${point(left, value / y.end)} ${point(known[at + 1]?.[0] ?? left, value / y.end)}`);
    return {class: 'curve', stroke, d: `M${steps.join(' ')}`};
  });
  return [legend(series), plot(paths, x.ticks, y.ticks, (across) => {
    const at = times.findLastIndex((time) => time <= across * x.end);
    return [amount(times[at]), ...series.map(([label, , values]) => `${label} ${amount(values[at], unit)}`)];
  })];
}

const shade = (fraction) => `hsl(216 62% ${95 - 72 * fraction}%)`;

function heatMap(heat, unit, eachRow) {
  const {layers} = heat;
  const most = largest(heat.self.flat());
  const rows = heat.self.map((row, op) => {
    const top = (eachRow ? largest(row) : most) || 1;
    const cells = row.map((value) => element('div', {style: value == null ? '' : `background: ${shade(value / top)}`}));
    const track = withTip(box(`track cells ${layers.length > 64 ? '' : 'apart'}`, cells), (across) => {
      const at = Math.floor(across * layers.length);
      return [heat.name[op], `layer ${layers[at]}`, row[at] == null ? 'none' : `self ${amount(row[at], unit)}`];
    });
    return barRow(heat.name[op], track, amount(sum(row), unit));
  });
  const every = Math.ceil(layers.length / 8);
  const numbers = layers.map((layer, at) => box('', at % every === 0 && String(layer)));
  const ramp = element('span', {className: 'ramp', style: `background: linear-gradient(90deg, ${shade(0)}, ${shade(1)})`});
  return [
    box('legend', span('', 'Self in one layer: 0 ', ramp, eachRow ? ' the op’s largest' : ` ${amount(most, unit)}`)),
    box('bars whole', barRow('layer', box('track cells numbers', numbers), 'sum'), rows),
  ];
}
