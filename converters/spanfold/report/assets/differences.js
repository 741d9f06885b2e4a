// The page of what changed between two profiles.

const SIDES = ['base', 'new'];
const FACTS_OF_RUN = ['device', 'model', 'build', 'settings'];

// Only the verdict says "slower" and "faster", and only it has their colours.
const WORDS = [['slower', RED], ['faster', GREEN], ['within noise', GREY], ['the same', GREY]]
  .map(([word, color]) => [word, color, (row) => row.word === word && row.change]);

// A sum may differ by chance, or because there were more calls, so it is just larger or smaller.
function changeParts(key, what) {
  const where = (status, holds) => (row) => (row.status ?? 'matched') === status && holds(row[key]) && row[key];
  return [
    [`larger ${what}`, ORANGE, where('matched', (change) => change > 0)],
    [`smaller ${what}`, BLUE, where('matched', (change) => change < 0)],
    ['only in new', YELLOW, where('added', Boolean)], ['only in base', LIGHT_BLUE, where('removed', Boolean)],
  ];
}

const partsOfChange = ({columns}) => (columns.some(({key}) => key === 'share_change')
  ? changeParts('share_change', 'share') : changeParts('change', 'sum'));

function verdictCard({reason, differ, cases}) {
  const rows = rowsOf(cases);
  return element('section', {id: 'verdict', className: 'card'},
    differ.texts.length > 0 && box('differ', 'The runs differ.', element('ul', {}, differ.texts.map((text) => element('li', {}, text)))),
    element('h2', {}, reason),
    rows.length > 0 && dataTable(cases.columns, rows, {extra: barsFor(rows, WORDS)}), pruned(cases.omitted, 'cases'));
}

// One of the tables that a profile opens with, such as tokens a second. Rows of one name stand together.
function bothSidesCard(by, profiles) {
  const answers = profiles.map((profile) => profile.answers.find((each) => each.by === by));
  const [name, ...columns] = new Map(answers.flatMap((each) => each?.table.columns ?? []).map((each) => [each.key, each])).values();
  const rows = answers.flatMap((answer, at) =>
    rowsOf(answer?.table).map((row) => ({...row, text: {...row.text, side: SIDES[at]}})));
  const names = new Map([...new Set(rows.map((row) => row.name))].map((each, at) => [each, at]));
  rows.sort((a, b) => names.get(a.name) - names.get(b.name));
  const {title, bar} = answers.find(Boolean);
  return card(`by-${by}`, title, [], barTable([name, {key: 'side', heading: 'side', names: []}, ...columns], rows, bar),
    pruned(sum(answers.map((each) => each?.table.omitted)), 'of the last rows'));
}

function factsCard(profiles) {
  const lines = FACTS_OF_RUN.flatMap((label) => profiles.flatMap(({facts}, side) =>
    facts.texts.filter((_, at) => facts.labels[at] === label).map((text) => [`${SIDES[side]} ${label}`, text])));
  return lines.length > 0 && card('facts', 'What ran', [], factList(lines));
}

const changeNotes = (table) => [
  table.sums && element('p', {className: 'finding sums'}, `In all: ${table.sums}`),
  table.unmatched && element('p', {className: 'finding unmatched'}, table.unmatched),
  legend(partsIn(rowsOf(table), partsOfChange(table))),
];

function changeCard(id, title, table) {
  const rows = rowsOf(table);
  return rows.length > 0 && card(id, title, [], changeNotes(table),
    dataTable(table.columns, rows, {extra: barsFor(rows, partsOfChange(table))}), pruned(table.omitted, 'rows'));
}

function entriesCard({title, tables: all}) {
  const tables = Object.fromEntries(Object.entries(all).filter(([, table], at) =>
    !at || table.columns[0].names.some((name) => !UNNAMED.includes(name))));
  const notes = box('');
  const [picker, search, holder] = tablePicker(tables, {
    chosen: (table) => fill(notes, changeNotes(table)), extraFor: (rows, table) => barsFor(rows, partsOfChange(table)),
  });
  const what = Object.values(tables)[0].sums ? 'largest changes' : 'largest changes in share, not in amount';
  return card('table', `${title}: ${what}`, [picker, search], notes, holder);
}

function differencesPage({differences, profiles}) {
  const {devices, warnings, sections} = differences;
  const own = profiles.flatMap((profile, at) => profile.warnings.texts.map((line) => `${SIDES[at]}: ${line}`));
  // What a comparison warns of may be the warning of one side.
  const shared = warnings.texts.filter((line) => !profiles.some((each) => each.warnings.texts.includes(line)));
  const opening = new Set(profiles.flatMap(({answers}) => answers.filter((each) => each.opens).map((each) => each.by)));
  return [
    verdictCard(differences), warningList([...shared, ...own]),
    [...opening].map((by) => bothSidesCard(by, profiles)), factsCard(profiles),
    note('Below are sums over each whole recording. They also change with the number of calls, and by chance, ',
      'so only the verdict above says what is slower or faster.'),
    changeCard('devices', devices.title, devices.table),
    !sections.length && note('Neither profile has any time to compare.'),
    sectionPicker(differences, entriesCard),
    differences.answers.map((each) => changeCard(`by-${each.by}`, each.title, each)),
  ];
}
