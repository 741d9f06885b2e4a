// The page of one profile.

const UNNAMED = ['(no layer)', '(no operator)', 'other', 'others'];
const HEADINGS = {op: 'op', group: 'group', kind: 'kind of operation', block: 'block of the model', layer: 'layer'};

const partsOf = (table) => rowsOf(table).filter((row) => row.relation === 'part' && row.self > 0);
const named = (table) => partsOf(table).filter((row) => !UNNAMED.includes(row.name));
// A table is worth a picture only if it divides the time.
const divides = (table) => named(table).length > 0 && partsOf(table).length > 1;
// Kinds and blocks say nothing where most of the time is in none of them.
const explains = (table) => divides(table) && sum(named(table).map((row) => row.share)) > 0.5;
const selfText = ({text}) => `${text.self}, ${text.share}`;

function headline({title, sum: whole, tables, has_totals: hasTotals}) {
  const most = (by) => {
    const [row] = named(tables[by]).sort((a, b) => b.self - a.self);
    return divides(tables[by]) && tile(`Largest ${HEADINGS[by]}`, nameOf(row.name, MEDIUM), `self ${selfText(row)}`);
  };
  const [figure, ...how] = whole ? whole.split(', ') : [];
  return box('tiles', figure && tile(title, figure, [...how, hasTotals && 'totals, not a timeline'].filter(Boolean).join(', ')),
    tables.group ? most('group') : explains(tables.kind) && most('kind'), most('op'), most('layer'));
}

function barCard({tables}, by) {
  const rows = partsOf(tables[by]);
  const says = by === 'group' ? rows.length > 0 : (by === 'op' ? divides : explains)(tables[by]);
  return says && card(`by-${by}`, `By ${HEADINGS[by]}`, [note('self, and share')],
    barChart(rows.slice(0, BARS), [['', BLUE, (row) => row.self]], selfText),
    rows.length > BARS && note(`The ${BARS} largest. The table has more.`),
    rows.some((row) => row.details.length) && note(`The table by ${by} lists the members of each.`));
}

function heatCard({heat}) {
  if (!heat || heat.layers.length < 2) return null;
  const holder = box('');
  const draw = () => fill(holder, heatMap(heat, eachRow.checked, withValues.checked));
  const [eachRow, scaleLabel] = checkbox('Scale each op to its largest layer', false, draw);
  const [withValues, valuesLabel] = checkbox('Show values', heat.layers.length <= FEW_LAYERS || innerWidth <= 640, draw);
  draw();
  return card('heat', 'Layer by op', [valuesLabel, scaleLabel], note('Self, in each layer. Darker is more.'), holder,
    pruned(heat.omitted_ops, 'of the smallest ops'), pruned(heat.omitted_layers, 'of the last layers'));
}

function summaryCard({tables}) {
  const saysMore = ([by, table]) => by === 'name' || by === 'group' || named(table).length;
  const told = Object.fromEntries(Object.entries(tables).filter(saysMore));
  const [picker, search, holder] = tablePicker(told);
  return Object.keys(told).length > 0 && card('table', 'Table', [picker, search], holder);
}

// A button for each section, above what `cards` makes of the chosen one.
function sectionPicker({sections, omitted_sections: omitted}, cards) {
  const holder = box('stack');
  const picker = choices('section', sections.map((each) => each.title), (at) => fill(holder, cards(sections[at])));
  const apart = note('Bases, units and parallel lanes are never added together.');
  return [picker && element('div', {id: 'sections'}, picker, apart), pruned(omitted, 'sections'), holder];
}

function sectionCards(section) {
  const groups = ['group', 'kind', 'block'].map((by) => barCard(section, by));
  return [
    headline(section), section.flame && flameCard(section),
    pair(barCard(section, 'op'), groups.some(Boolean) && box('stack', groups)), heatCard(section), summaryCard(section),
  ];
}

function profilePage(profile) {
  const {facts, warnings} = profile;
  const severalRuns = rowsOf(profile.answers.find(({by}) => by === 'run')?.table).length > 1;
  const lines = facts.texts.map((text, at) => [facts.labels[at], text]);
  return [
    profile.history && historyCard(profile.history), findingCard(profile),
    warningList(warnings.texts), pruned(warnings.omitted, 'warnings'),
    profile.answers.map(answerCard),
    !profile.sections.length && note('This profile has no spans or totals to sum.'),
    severalRuns && note('What follows is summed over all the runs. --where run=NAME picks one.'),
    sectionPicker(profile, sectionCards),
    card('facts', 'About this profile', [], factList(lines), pruned(facts.omitted, 'lines')),
  ];
}
