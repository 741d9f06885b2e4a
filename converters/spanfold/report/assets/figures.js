// Numbers as text. Null is no text.

const TIME_UNITS = [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs'], [1, 'ns']];
const BYTE_UNITS = [[2 ** 30, 'GiB'], [2 ** 20, 'MiB'], [2 ** 10, 'KiB'], [1, 'B']];
const COUNT_UNITS = [[1e12, 'T'], [1e9, 'G'], [1e6, 'M'], [1, '']];

const blankForNull = (format) => (value, ...more) => (value == null ? '' : format(value, ...more));
const scaleFor = (value, units) => units.find(([scale]) => Math.abs(value) >= scale) ?? units.at(-1);
const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);

const count = blankForNull((value) => value.toLocaleString('en-US'));
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
const percent = blankForNull((share) => `${(share * 100).toFixed(1)}%`);
const number = blankForNull((value) => count(Math.abs(value) >= 1000 ? Math.round(value) : +value.toPrecision(4)));

function scaled(value, units) {
  const [scale, name] = scaleFor(value, units);
  const tiny = value && Math.abs(value) < 1;
  return `${scale > 1 ? (value / scale).toFixed(2) : tiny ? value.toPrecision(3) : number(value)} ${name}`.trim();
}

const size = blankForNull((value) => scaled(value, BYTE_UNITS));
const quantity = blankForNull((value) => scaled(value, COUNT_UNITS));
const amount = blankForNull((value, unit = 'ns') =>
  (unit === 'ns' ? scaled(value, TIME_UNITS) : unit === 'bytes' ? size(value) : `${quantity(value)} ${unit}`));

// What rounds to zero has no sign.
const signed = (format) => blankForNull((value, ...more) => {
  const text = format(Math.abs(value), ...more);
  return /^[0.,]+(?![\d.,])/.test(text) ? text : `${value > 0 ? '+' : '-'}${text}`;
});
const difference = signed(amount);
const growth = signed(percent);
const points = signed((change) => `${(change * 100).toFixed(1)} points`);

// A round value for an axis to end at, and the texts of its ticks from 0 to there.
function axis(most, unit) {
  const units = {ns: TIME_UNITS, bytes: BYTE_UNITS}[unit];
  const [scale, name] = scaleFor(most, units ?? COUNT_UNITS);
  const power = 10 ** Math.floor(Math.log10(most / scale || 1));
  const end = power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10, 12].find((each) => each * power * scale >= most);
  const text = (value) => [number(value), name, !units && unit].filter(Boolean).join(' ');
  return {end: end * scale, ticks: ['0', text(end / 2), text(end)]};
}

function sectionTitle({producer, basis, unit, lane}, withProducer) {
  const kind = basis === 'cpu' ? 'CPU' : basis && basis[0].toUpperCase() + basis.slice(1);
  return [withProducer && `${producer}:`, kind, unit === 'ns' ? 'time' : unit, lane && `in ${lane}`]
    .filter(Boolean).join(' ');
}

const severalProducers = (sections) => new Set(sections.map((each) => each.producer)).size > 1;

function rowsOf(table) {
  const columns = Object.entries(table?.columns ?? {});
  return Array.from({length: table?.count ?? 0}, (_, row) =>
    Object.fromEntries(columns.map(([name, values]) => [name, values[row]])));
}

function groupsOf(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  return groups;
}
