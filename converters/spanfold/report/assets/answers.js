// The pictures of why it was slow: devices, steps, idle time, ranks and memory.

const MOST_STEP_BARS = 12;
// The share of a device's time below which its idle time is not worth explaining.
const SLIGHT = 0.01;
const STYLES = {size, share: percent, count, number};

const DEVICE_PARTS = [
  ['compute', BLUE, (row) => row.compute_ns],
  ['exposed communication', ORANGE, (row) => row.exposed_communication_ns],
  ['copies and fills', YELLOW, (row) => row.busy_ns - row.compute_ns - row.exposed_communication_ns || 0],
  ['idle', GREY, (row) => row.idle_ns],
];
const IDLE_PARTS = [
  ['host', 'waiting for the host', RED], ['short gap', 'short gaps between kernels', YELLOW],
  ['other', 'waiting for events or streams', PURPLE], ['unknown', 'launch not recorded', GREY],
].map(([cause, label, color]) => [label, color, (row) => row.causes.get(cause) ?? 0]);

const phaseTime = (row, phase) =>
  (row.phase === phase ? row.total : row[`${phase}_tokens`] * row[`${phase}_per_token`] || 0);
// A step with no device work is divided by phase.
const hostParts = (others) => [
  ['prefill', PURPLE, (row) => phaseTime(row, 'prefill')],
  ['decode', GREEN, (row) => phaseTime(row, 'decode')],
  [others, LIGHT_BLUE, (row) => Math.floor(row.total - phaseTime(row, 'prefill') - phaseTime(row, 'decode'))],
].map(([label, color, valueOf]) => [label, color, (row) => (row.busy_ns == null ? valueOf(row) : 0)]);

// The rows with a `place`: their device, after their rank or input where those differ.
function placed(rows, {sources}) {
  const inputs = new Map(sources);
  const kinds = (keyOf) => new Set(rows.map(keyOf)).size;
  const ranked = kinds((row) => row.rank) > 1;
  const severalRuns = kinds((row) => `${row.source_id} ${row.device}`) > kinds((row) => `${row.rank} ${row.device}`);
  return rows.map((row) => ({...row, place: [
    severalRuns && (inputs.get(row.source_id) ?? row.source_id), ranked && row.rank != null && `rank ${row.rank}`,
    row.device,
  ].filter(Boolean).join(', ')}));
}

const severalPlaces = (rows) => new Set(rows.map((row) => row.place)).size > 1;

// The columns that the terminal shows.
function answerTable(answer, by, rows) {
  const inUnit = (key) => (value, row) => amount(value, key.endsWith('_ns') ? 'ns' : row.unit ?? 'ns');
  const columns = answer.shown.filter(([key, , style]) => style !== 'place' && rows.some((row) => row[key]))
    .map(([key, heading, style]) => [key, heading, style === 'amount' ? inUnit(key) : STYLES[style]]);
  const place = by !== 'device' && severalPlaces(rows) ? [['place', 'where']] : [];
  return [dataTable(rows, [['name', by], ...place, ...columns]), pruned(answer.omitted, 'rows')];
}

const folded = (...children) => element('details', {}, element('summary', {}, 'As a table'), ...children);
const notesOf = (answer) =>
  box('notes', answer.notes.map((line) => box(line.startsWith(' ') ? 'note item' : 'note', line)));

const deviceRows = (profile) => placed(rowsOf(profile.answers.device), profile).map((row) => ({
  ...row, name: row.place || 'device', text: `${percent(row.busy_ns / (row.window_ns || 1))} busy of ${amount(row.window_ns)}`,
}));

function deviceCard(profile) {
  const {device} = profile.answers;
  const rows = deviceRows(profile);
  return device && card('devices', device.title, [],
    stackedBars(rows, DEVICE_PARTS, 'ns'), folded(answerTable(device, 'device', rows)));
}

function idleRows(profile) {
  const devices = groupsOf(placed(rowsOf(profile.answers.idle), profile), (row) => row.place);
  return [...devices].map(([name, rows]) => ({
    name, text: amount(sum(rows.map((row) => row.total))), causes: new Map(rows.map((row) => [row.name, row.total])),
  }));
}

function idleCard(profile) {
  const {idle, device} = profile.answers;
  const rows = idleRows(profile);
  const matters = rowsOf(device).some((row) => row.idle_ns > SLIGHT * row.window_ns);
  return idle && matters && card('idle', 'Idle time by cause', [],
    stackedBars(rows, IDLE_PARTS, 'ns'), notesOf(idle),
    folded(answerTable(idle, 'cause', placed(rowsOf(idle), profile))));
}

function stepText(row) {
  const each = (label, value) => value != null && `${label}${amount(value, row.unit)}/token`;
  const perToken = row.per_token != null ? [each('', row.per_token)]
    : [each('prefill ', row.prefill_per_token), each('decode ', row.decode_per_token)];
  return [amount(row.total, row.unit), ...perToken].filter(Boolean).join(', ');
}

function stepCard(profile) {
  const {step} = profile.answers;
  const all = placed(rowsOf(step), profile);
  // What came before the recording, or lies outside the steps, is only in the table.
  const steps = all.filter((row) => row.name.startsWith('step') && row.total > 0)
    .map((row) => ({...row, text: stepText(row)}));
  if (!steps.length || (steps.length === 1 && !steps[0].text.includes('token'))) return null;
  const few = steps.length <= MOST_STEP_BARS;
  const units = new Set(steps.map((row) => row.unit));
  const views = groupsOf(steps, (row) =>
    [!few && row.place, units.size > 1 && (row.unit === 'ns' ? 'time' : row.unit)].filter(Boolean).join(', ') || 'steps');
  const holder = box('');
  const picker = menu('Whose steps', [...views.keys()], (at) => {
    const rows = [...views.values()][at];
    const phased = rows.some((row) => phaseTime(row, 'prefill') || phaseTime(row, 'decode'));
    const parts = [...DEVICE_PARTS, ...hostParts(phased ? 'the rest' : 'elapsed')];
    const named = severalPlaces(rows) ? rows.map((row) => ({...row, name: `${row.name}, ${row.place}`})) : rows;
    fill(holder, (rows.length <= MOST_STEP_BARS ? stackedBars : stackedColumns)(named, parts, rows[0].unit, false));
  });
  return card('steps', 'Steps', [picker], holder,
    pruned(step.omitted, 'of the last steps'), folded(answerTable({...step, omitted: 0}, 'step', all)));
}

function rankCard({answers: {collective, ranks}}) {
  const rows = rowsOf(ranks).filter((row) => row.waiting != null)
    .map((row) => ({...row, text: `others waited ${amount(row.caused)} for it`}));
  const parts = [
    ['communicating', ORANGE, (row) => row.total - row.waiting], ['waiting for other ranks', GREY, (row) => row.waiting],
  ];
  return collective && card('ranks', rows.length ? 'Each rank’s time in collectives' : 'Collectives', [],
    rows.length > 0 && stackedBars(rows, parts, 'ns'), pruned(ranks.omitted, 'ranks'),
    answerTable(collective, 'collective', rowsOf(collective)), notesOf(collective));
}

function memoryCard(profile) {
  const {memory, curves: drawn, omitted_curves: omitted} = profile.answers;
  if (!drawn.length) return memory && card('memory', 'Memory', [], notesOf(memory));
  const devices = placed(drawn, profile).filter((each) => largest(each.allocated));
  if (!devices.length) return null;
  const holder = box('pair');
  const picker = menu('Whose memory', devices.map((each) => each.place), (at) => {
    const {after_ns: times, allocated, reserved, source_id: source, device, place} = devices[at];
    const series = [['reserved', ORANGE, reserved], ['allocated', BLUE, allocated]].filter((each) => largest(each[2]));
    const held = rowsOf(memory).filter((row) => row.source_id === source && row.device === device && row.total > 0);
    fill(holder,
      box('', element('h3', {}, `${place}, from its first memory event`), curves(times, series, 'bytes')),
      held.length > 0 && box('', element('h3', {}, `What held the peak of ${size(held[0].peak)}`),
        barChart(held.slice(0, BARS).map((row) =>
          ({name: row.name, pieces: [[row.total, BLUE]], text: `${size(row.total)}, ${percent(row.share)}`})))));
  });
  return card('memory', 'Memory', [picker], holder, notesOf(memory), pruned(omitted, 'devices that used least'),
    folded(answerTable(memory, 'operator', placed(rowsOf(memory), profile))));
}

const findingCard = ({findings}) => findings.length > 0 && card('findings', 'Findings', [],
  element('ol', {}, findings.map(([text, command]) => element('li', {}, box('', text), element('code', {}, command)))));
