// Bars, columns, curves and the heat map. All text is laid out by the browser, and so fits any width.

const BARS = 12;
const [BLUE, LIGHT_BLUE, ORANGE, RED, GREEN, YELLOW, PURPLE, GREY] =
  ['#3f74c0', '#a9c4ea', '#e8923a', '#cf5a44', '#3d9970', '#d9bf3f', '#9673bd', '#c3cad4'];
// Up to this many layers, a heat map's values fit a wide screen.
const FEW_LAYERS = 12;

// An entry is [label, colour].
const legend = (entries) => box('legend', entries.map(([label, color]) =>
  element('span', {className: 'swatch', style: `border-color: ${color}`}, label)));

// `parts` are [label, colour, value of a row]. Those that no row has any of are dropped.
const partsIn = (rows, parts) => parts.filter(([, , valueOf]) => rows.some((row) => valueOf(row)));

// What draws the bar of one of `rows`. Those in one unit share a scale, and negative ones run left from zero.
function barsFor(rows, parts) {
  const length = (row) => sum(parts.map(([, , valueOf]) => valueOf(row) || 0));
  const scales = new Map([...new Set(rows.map((row) => row.unit))].map((unit) => {
    const lengths = rows.filter((row) => row.unit === unit).map(length);
    return [unit, [largest(lengths.map((each) => -each)), largest(lengths)]];
  }));
  return (row) => {
    const [below, above] = scales.get(row.unit);
    const width = (value) => `${100 * value / (below + above || 1)}%`;
    const pieces = partsIn([row], parts).map(([, color, valueOf]) =>
      element('div', {style: `width: ${width(Math.abs(valueOf(row)))}; background: ${color}`}));
    if (pieces.length) pieces[0].style.marginLeft = width(below + Math.min(length(row), 0));
    return box('track', pieces, below > 0 && element('div', {className: 'zero', style: `left: ${width(below)}`}));
  };
}

function barChart(rows, parts, textOf) {
  const bar = barsFor(rows, parts);
  return box('bars', rows.map((row) => box('bar',
    box('label', nameOf(row.name, MEDIUM)), bar(row), span('value', textOf(row)))));
}

function drawing(tag, attributes, ...children) {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  fill(made, children);
  return made;
}

const point = (x, y) => `${(1000 * x).toFixed(3)} ${(1000 * (1 - y)).toFixed(1)}`;

// Paths in a square from 0 to 1, with y upwards, between the texts of two axes. `stops` are [x, text]:
// the pointer, a touch or the arrow keys choose one, at first number `start`, and its text stands below.
function plot(paths, {across, up, stops, start}) {
  const picture = drawing('svg', {viewBox: '0 0 1000 1000', preserveAspectRatio: 'none'},
    paths.map((attributes) => drawing('path', attributes)));
  const [cursor, reading] = [box('cursor'), box('reading')];
  const area = withRole('slider', box('area', picture, cursor));
  let chosen;

  function choose(at) {
    chosen = Math.min(Math.max(at, 0), stops.length - 1);
    const [x, text] = stops[chosen];
    cursor.style.left = `${100 * x}%`;
    reading.textContent = text;
    Object.assign(area, {ariaValueMax: stops.length - 1, ariaValueNow: chosen, ariaValueText: text});
  }

  function onpointermove({clientX}) {
    const {left, width} = area.getBoundingClientRect();
    const away = stops.map(([x]) => Math.abs(x - (clientX - left) / width));
    choose(away.indexOf(Math.min(...away)));
  }

  function onkeydown(event) {
    const page = Math.ceil(stops.length / 10);
    const by = {ArrowLeft: -1, ArrowRight: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity}[event.key];
    if (!by) return;
    event.preventDefault();
    choose(chosen + by);
  }

  Object.assign(area, {tabIndex: 0, ariaLabel: 'Point of the chart', onpointermove, onpointerdown: onpointermove, onkeydown});
  choose(start);
  const axis = (className, texts) => box(className, texts.map((text) => span('', text)));
  return box('plot', axis('up', up), area, axis('across', across), reading);
}

// A column for each row, of height `total`. `lineOf` says a row's figures.
function stackedColumns(rows, parts, lineOf) {
  const totals = rows.map((row) => row.total);
  const top = totals.indexOf(largest(totals));
  const gap = rows.length < 150 ? 0.08 : 0;
  const paths = parts.map(([, fill], part) => ({fill, d: rows.map((row, at) => {
    const [left, right] = [(at + gap) / rows.length, (at + 1 - gap) / rows.length];
    const [low, high] = [part, part + 1].map((upTo) =>
      sum(parts.slice(0, upTo).map(([, , valueOf]) => valueOf(row) || 0)) / totals[top]);
    return `M${point(left, low)}L${point(left, high)} ${point(right, high)} ${point(right, low)}Z`;
  }).join('')}));
  return plot(paths, {
    across: [rows[0].name, rows.at(-1).name], up: ['0', rows[top].text.total],
    stops: rows.map((row, at) => [(at + 0.5) / rows.length, lineOf(row)]), start: top,
  });
}

// `times` and each of `series`, which are [label, colour, points], have `values` and `figures`.
// A value holds until the next time. The reading starts at the peak of the last series.
function curves(times, series) {
  const peakOf = ({values}) => values.indexOf(largest(values));
  const [highest] = series.map(([, , points]) => points).sort((a, b) => largest(b.values) - largest(a.values));
  const [top, xs] = [largest(highest.values), times.values.map((time) => time / (times.values.at(-1) || 1))];
  const paths = series.map(([, stroke, {values}]) => {
    const known = xs.map((x, at) => [x, values[at]]).filter(([, value]) => value != null);
    const steps = known.map(([x, value], at) => `${point(x, value / top)} ${point(known[at + 1]?.[0] ?? 1, value / top)}`);
    return {class: 'curve', stroke, d: `M${steps.join(' ')}`};
  });
  const line = (at) => series.map(([label, , {figures}]) => `${label} ${figures[at] || 'not known'}`).join(', ');
  return [legend(series), plot(paths, {
    across: ['0', times.figures.at(-1)], up: ['0', highest.figures[peakOf(highest)]],
    stops: xs.map((x, at) => [x, `At ${times.figures[at]}: ${line(at)}`]), start: peakOf(series.at(-1)[2]),
  })];
}

// A table of ops and layers. Without values it has only colours, and always fits.
function heatMap({names, sums, layers, values, figures}, eachRow, withValues) {
  const most = largest(values.flat());
  const every = withValues ? 1 : Math.ceil(layers.length / 8);
  const rows = names.map((name, op) => {
    const top = (eachRow ? largest(values[op]) : most) || 1;
    const cells = values[op].map((value, at) => value == null ? element('td') : element('td', {
      className: value > 0.5 * top ? 'dark' : '', title: `layer ${layers[at]}: ${figures[op][at]}`,
      style: `background: hsl(216 62% ${95 - 72 * value / top}%)`,
    }, withValues && figures[op][at]));
    return element('tr', {}, element('th', {scope: 'row'}, nameOf(name, MEDIUM)), element('td', {}, sums[op]), cells);
  });
  const numbers = layers.filter((_, at) => at % every === 0).map((layer, at) =>
    element('th', {scope: 'col', colSpan: Math.min(every, layers.length - at * every)}, String(layer)));
  const head = element('tr', {}, element('th', {}, 'op, and layer →'), element('th', {}, 'all layers'), numbers);
  return scrolling(box(`heat ${withValues ? '' : 'colours'}`,
    element('table', {}, element('thead', {}, head), element('tbody', {}, rows))));
}
