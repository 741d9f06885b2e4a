// The tables that have columns of their own, such as steps and idle time. Each row has its figures and a bar.

// More steps than this are also drawn side by side.
const FEW_STEPS = 12;
const PLACES = ['its run', 'rank', 'device'];

const phaseTime = (row, phase) => row[`${phase}_tokens`] * row[`${phase}_per_token`] || 0;

// How a row's `total` divides, by the columns that it has.
const DIVISIONS = [
  ['compute', BLUE, (row) => row.compute_ns],
  ['exposed communication', ORANGE, (row) => row.compute_ns != null && row.exposed_communication_ns],
  ['copies and fills', YELLOW, (row) => row.busy_ns - row.compute_ns - row.exposed_communication_ns],
  ['idle', GREY, (row) => row.compute_ns != null && row.idle_ns],
  ['prefill', PURPLE, (row) => row.compute_ns == null && phaseTime(row, 'prefill')],
  ['decode', GREEN, (row) => row.compute_ns == null && phaseTime(row, 'decode')],
  ['communicating', ORANGE, (row) => row.waiting != null && row.total - row.waiting],
  ['waiting for other ranks', GREY, (row) => row.waiting],
];

// The parts of each row's bar. One that does not divide is as long as the column `bar`.
function partsOfTotal(rows, bar) {
  const parts = partsIn(rows, DIVISIONS);
  const rest = (row) => Math.max(Math.floor(row.total - sum(parts.map(([, , valueOf]) => valueOf(row) || 0))), 0);
  return parts.length ? partsIn(rows, [...parts, ['the rest', LIGHT_BLUE, rest]]) : [['', BLUE, (row) => row[bar]]];
}

function barTable(columns, rows, bar) {
  const parts = partsOfTotal(rows, bar);
  const drawn = parts.length > 1 || rows.length > 1;
  return [parts[0][0] && drawn && legend(parts), dataTable(columns, rows, {extra: drawn && barsFor(rows, parts)})];
}

const figuresOf = (columns, row) => columns.filter(({key}) => row.text[key])
  .map(({key, heading}) => `${heading} ${row.text[key]}`.trim()).join(' · ');

// A menu of whose steps to draw, and their picture. Work that is in no step is only in the table.
function stepChart(table) {
  const all = rowsOf(table);
  const places = table.columns.filter(({key}) => PLACES.includes(key));
  const views = new Map();
  for (const row of all.filter((each) => each.step != null && each.total > 0)) {
    const label = [figuresOf(places, row), row.unit !== 'ns' && row.unit].filter(Boolean).join(' · ') || 'time';
    views.set(label, views.get(label) ?? []);
    views.get(label).push(row);
  }
  if (![...views.values()].some((rows) => rows.length > FEW_STEPS)) return [];
  const holder = box('');
  const lineOf = (row) => `${row.name}: ${figuresOf(table.columns.slice(1), row)}`;
  const picker = menu('Whose steps', [...views.keys()], (at) =>
    fill(holder, stackedColumns([...views.values()][at], partsOfTotal(all, 'total'), lineOf)));
  return [picker, holder];
}

function memoryChart({drawn, omitted}) {
  const devices = drawn.filter((each) => largest(each.allocated.values));
  if (!devices.length) return [];
  const holder = box('');
  const picker = menu('Whose memory', devices.map((each) => each.place), (at) => {
    const {place, times, reserved, allocated} = devices[at];
    const series = [['reserved', ORANGE, reserved], ['allocated', BLUE, allocated]];
    fill(holder, element('h3', {}, `${place}, from its first memory event`),
      curves(times, series.filter(([, , {values}]) => largest(values))), pruned(omitted, 'devices that used least'));
  });
  return [picker, holder];
}

// A note that starts with a space is an item of a list: a figure, two spaces, and a name.
function notesOf({texts, omitted}) {
  const item = (line) => /^ +(\S.*?) {2}(.*)$/.exec(line)?.slice(1);
  const lines = texts.map((line) =>
    (item(line) ? box('note item', span('value', item(line)[0]), span('', item(line)[1])) : box('note', line)));
  return [box('notes', lines), pruned(omitted, 'notes')];
}

function answerCard({by, title, bar, table, findings, notes, ranks, curves: memory}) {
  const [picker, picture] = memory ? memoryChart(memory) : by === 'step' ? stepChart(table) : [];
  const rows = (each) => [barTable(each.columns, rowsOf(each), bar), pruned(each.omitted, 'of the last rows')];
  return card(`by-${by}`, title, [picker], findings.texts.map((text) => element('p', {className: 'finding'}, text)),
    picture, rows(table), ranks && box('ranks', rows(ranks)), notesOf(notes));
}

const findingCard = ({findings}) => findings.length > 0 && card('findings', 'Findings', [],
  element('ol', {}, findings.map(([text, command]) => element('li', {}, box('', text), element('code', {}, command)))));
