// The page of one profile.

const RELATIONS = {overlap: 'overlaps other rows', alternative: 'restates other rows'};

const partsOf = (table) => rowsOf(table).filter((row) => row.relation === 'part' && row.self > 0);

function deviceName({rank, device}) {
  return [rank != null && `rank ${rank}`, device].filter(Boolean).join(', ') || 'device';
}

function deviceCard(rows, omitted) {
  const shares = rows.map((row) => ({
    ...row, name: [row.side, deviceName(row)].filter(Boolean).join(': '), busy: row.busy_ns / (row.window_ns || 1),
  }));
  return rows.length > 0 && card('devices', 'Devices, from their first work to their last', [], dataTable(shares, [
    ['name', 'device'], ['window_ns', 'window', amount], ['busy_ns', 'busy', amount], ['busy', 'busy share', percent],
    ['idle_ns', 'idle', amount], ['compute_ns', 'compute', amount], ['communication_ns', 'communication', amount],
    ['exposed_communication_ns', 'exposed communication', amount],
  ]), pruned(omitted, 'devices'));
}

function deviceTiles(row) {
  const part = (label, value) => tile(`${deviceName(row)}: ${label}`, percent(value / (row.window_ns || 1)),
    `${amount(value)} of ${amount(row.window_ns)}`);
  return box('tiles', part('busy', row.busy_ns), part('idle', row.idle_ns), part('compute', row.compute_ns),
    part('exposed communication', row.exposed_communication_ns));
}

const UNNAMED = ['(no layer)', '(no operator)'];

function headline(section, title) {
  const largest = (by) => {
    const [row] = partsOf(section.tables[by]).filter((each) => !UNNAMED.includes(each.name))
      .sort((a, b) => b.self - a.self);
    return row && tile(`Largest ${by}`, shorten(row.name, 40),
      `${percent(row.share)}, ${amount(row.self, section.unit)}`);
  };
  const [row] = partsOf(section.tables.name);
  const summed = section.has_totals ? 'a sum of totals, not a timeline' : 'summed over threads, streams and ranks';
  return box('tiles', row && tile(title, amount(row.self / row.share, section.unit), summed),
    largest('group'), largest('op'), section.heat && largest('layer'));
}

function barCard(section, by, title) {
  const rows = partsOf(section.tables[by]);
  const bars = rows.slice(0, BARS).map((row) => ({
    name: row.name, value: row.self, label: percent(row.share),
    lines: [`self ${amount(row.self, section.unit)}`, row.calls && `calls ${count(row.calls)}`],
  }));
  return card(`by-${by}`, `By ${by}`, [],
    bars.length ? barChart(bars, section.unit, `${title}, self`) : note('Nothing here adds up.'),
    rows.length > BARS && note(`The ${BARS} largest. The table has more.`));
}

function heatCard({heat, unit}) {
  if (!heat) {
    return card('heat', 'Layer by op', [], note(
      'No record here has a layer number. Give the text before it with --layer-token, as in DecoderLayer_.'));
  }
  const draw = () => drawHeatMap(target, heat, unit, eachRow.checked);
  const [eachRow, label] = checkbox('Scale each op to its largest layer', false, draw);
  const target = chart(draw);
  return card('heat', 'Layer by op', [label], target,
    pruned(heat.omitted_ops, 'of the smallest ops'), pruned(heat.omitted_layers, 'of the last layers'));
}

function tablePicker(tables, table, chosen = () => {}) {
  const keys = Object.keys(tables);
  const search = searchBox('Search');
  const holder = box('');
  const picker = choices(keys.map((by) => `by ${by}`), (at) => {
    const by = keys[at];
    fill(holder, table(rowsOf(tables[by]), by, search), pruned(tables[by].omitted, by === 'layer' ? 'of the last rows' : 'of the smallest rows'));
    chosen(by);
  });
  return [picker, search, holder];
}

function summaryCard({tables, unit}) {
  const inUnit = (value) => amount(value, unit);
  const [picker, search, holder] = tablePicker(tables, (rows, by, input) => dataTable(
    rows.map((row) => ({...row, aside: RELATIONS[row.relation]})),
    [['name', by], ['shape', 'shape'], ['self', 'self', inUnit], ['share', 'share', percent],
      ['total', 'total', inUnit], ['calls', 'calls', count], ['mean', 'mean', inUnit], ['p50', 'p50', inUnit],
      ['p99', 'p99', inUnit], ['per_token', 'per token', inUnit], ['bytes', 'bytes', size],
      ['rank_median', 'median rank', inUnit], ['rank_max', 'largest rank', inUnit],
      ['slowest_rank', 'slowest rank', count], ['aside', 'not added']],
    input));
  return card('table', 'Table', [picker, search], holder);
}

// A button for each section, above what `cards` makes of the chosen one.
function sectionPicker({sections, omitted_sections: omitted}, titles, cards) {
  const holder = box('stack');
  const picker = choices(titles, (at) => fill(holder, ...cards(sections[at], titles[at])));
  picker.id = 'sections';
  picker.append(note('Bases, units and parallel lanes are never added together.'));
  if (sections.length < 2) picker.style.display = 'none';
  return [picker, pruned(omitted, 'sections'), holder];
}

function profilePage(profile) {
  const {sections, devices, facts, warnings} = profile;
  const titles = sections.map((each) => sectionTitle(each, severalProducers(sections)));
  const lines = rowsOf(facts).flatMap(({label, text}) => [element('dt', {}, label), element('dd', {}, text)]);
  return [
    warningList(warnings.columns.text ?? []), pruned(warnings.omitted, 'warnings'),
    devices.count === 1 ? deviceTiles(rowsOf(devices)[0]) : deviceCard(rowsOf(devices), devices.omitted),
    !sections.length && note('This profile has no spans or totals to sum.'),
    ...sectionPicker(profile, titles, (section, title) => [
      headline(section, title), section.flame?.count && flameCard(section, title),
      box('pair', barCard(section, 'op', title), barCard(section, 'group', title)),
      heatCard(section), summaryCard(section),
    ]),
    card('facts', 'About this profile', [], element('dl', {}, lines), pruned(facts.omitted, 'lines')),
  ];
}
