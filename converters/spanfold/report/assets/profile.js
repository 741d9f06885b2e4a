// The page of one profile.

const RELATIONS = {overlap: 'not added: overlaps other rows', alternative: 'not added: restates other rows'};
const UNNAMED = ['(no layer)', '(no operator)', 'other', 'others'];
const HEADINGS = {op: 'op', group: 'group', kind: 'kind of operation', block: 'block of the model', layer: 'layer'};

const partsOf = (table) => rowsOf(table).filter((row) => row.relation === 'part' && row.self > 0);
const named = (table) => partsOf(table).filter((row) => !UNNAMED.includes(row.name));
// A table is worth a picture only if it divides the time.
const divides = (table) => named(table).length > 0 && partsOf(table).length > 1;
// Kinds and blocks say nothing where most of the time is in none of them.
const explains = (table) => divides(table) && sum(named(table).map((row) => row.share)) > 0.5;
const selfOf = ({unit}) => (unit === 'ns' ? 'self time' : `self ${unit}`);

function headline(section, title) {
  const {tables, unit} = section;
  const most = (by) => {
    const [row] = named(tables[by]).sort((a, b) => b.self - a.self);
    return divides(tables[by]) && tile(`Largest ${HEADINGS[by]}`, nameOf(row.name, MEDIUM),
      `self ${unit === 'ns' ? 'time ' : ''}${amount(row.self, unit)}, ${percent(row.share)}`);
  };
  const [row] = partsOf(tables.name);
  const summed = section.has_totals ? 'a sum of totals, not a timeline' : 'summed over threads, streams and ranks';
  return box('tiles', row && tile(title, amount(row.self / row.share, unit), summed),
    tables.group ? most('group') : explains(tables.kind) && most('kind'), most('op'), most('layer'));
}

function barCard(section, by) {
  const rows = partsOf(section.tables[by]);
  const bars = rows.slice(0, BARS).map((row) => ({
    name: row.name, pieces: [[row.self, BLUE]], text: `${amount(row.self, section.unit)}, ${percent(row.share)}`,
    lines: [`self ${amount(row.self, section.unit)}`, row.calls && `calls ${count(row.calls)}`, row.members?.slice(0, 300)],
  }));
  const says = by === 'group' ? rows.length > 0 : (by === 'op' ? divides : explains)(section.tables[by]);
  return says && card(`by-${by}`, `By ${HEADINGS[by]}`, [note(selfOf(section))], barChart(bars),
    rows.length > BARS && note(`The ${BARS} largest. The table has more.`));
}

function heatCard({heat, unit}) {
  if (!heat || heat.layers.length < 2) return null;
  const holder = box('');
  const draw = () => fill(holder, heatMap(heat, unit, eachRow.checked));
  const [eachRow, label] = checkbox('Scale each op to its largest layer', false, draw);
  draw();
  return card('heat', 'Layer by op', [label], holder,
    pruned(heat.omitted_ops, 'of the smallest ops'), pruned(heat.omitted_layers, 'of the last layers'));
}

function summaryCard({tables, unit}) {
  const inUnit = (value) => amount(value, unit);
  const saysMore = ([by, table]) => by === 'name' || by === 'group'
    || (by === 'shape' ? table.columns.shape || table.columns.flops : named(table).length);
  const told = Object.fromEntries(Object.entries(tables).filter(saysMore));
  const [picker, search, holder] = tablePicker(told, (rows, by, input) => {
    const totalsDiffer = rows.some((row) => row.total !== row.self);
    const ranked = rows.some((row) => row.slowest_rank != null);
    const repeats = rows.some((row) => row.calls > 1);
    return dataTable(rows.map((row) => ({...row, remark: RELATIONS[row.relation]})), [
      ['name', by === 'shape' ? 'op' : by], ['shape', 'shape'], ['self', 'self', inUnit], ['share', 'share', percent],
      totalsDiffer && ['total', 'total', inUnit], ['calls', 'calls', count],
      ...['mean', !ranked && 'p50', 'p99'].filter(Boolean).map((key) => repeats && [key, key, inUnit]),
      ['per_token', 'per token', inUnit], ['bytes', 'bytes', size], ['params', 'parameters', quantity],
      ['macs', 'MACs', quantity], ['tflop_per_s', 'TFLOP/s', number], ['gb_per_s', 'GB/s', number],
      ['flop_per_cycle', 'FLOP/cycle', number],
      ['rank_median', 'self per rank, median', inUnit], ['rank_max', 'self per rank, max', inUnit],
      ['slowest_rank', 'slowest', (rank, row) => [`rank ${rank}`, remark(row.waited_for && 'waits least')]],
    ].filter(Boolean), input);
  });
  return Object.keys(told).length > 0 && card('table', 'Table', [picker, search], holder);
}

// A button for each section, above what `cards` makes of the chosen one.
function sectionPicker({sections, omitted_sections: omitted}, titles, cards) {
  const holder = box('stack');
  const picker = choices('section', titles, (at) => fill(holder, cards(sections[at], titles[at])));
  const apart = note('Bases, units and parallel lanes are never added together.');
  return [picker && element('div', {id: 'sections'}, picker, apart), pruned(omitted, 'sections'), holder];
}

const textsOf = (lines) => lines.columns.text ?? [];

function profilePage(profile) {
  const {sections, facts, warnings} = profile;
  const titles = sections.map((each) => sectionTitle(each, severalProducers(sections)));
  const lines = rowsOf(facts).flatMap(({label, text}) => [element('dt', {}, label), element('dd', {}, text)]);
  return [
    findingCard(profile), warningList(textsOf(warnings)), pruned(warnings.omitted, 'warnings'),
    pair(deviceCard(profile), idleCard(profile)), stepCard(profile), rankCard(profile), memoryCard(profile),
    !sections.length && note('This profile has no spans or totals to sum.'),
    sectionPicker(profile, titles, (section, title) => {
      const groups = ['group', 'kind', 'block'].map((by) => barCard(section, by));
      return [
        headline(section, title), section.flame?.count && flameCard(section, title),
        pair(barCard(section, 'op'), groups.some(Boolean) && box('stack', groups)),
        heatCard(section), summaryCard(section),
      ];
    }),
    card('facts', 'About this profile', [], element('dl', {}, lines), pruned(facts.omitted, 'lines')),
  ];
}
